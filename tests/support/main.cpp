// Runs Catch2 on every rank. All ranks take the same cases in the same order, and the first failure ends the job.
#if HYTEST_CATCH_MAJOR >= 3
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using ListenerBase = Catch::EventListenerBase;
using AssertionVerdict = void;
#else
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include <catch2/catch.hpp>
using ListenerBase = Catch::TestEventListenerBase;
using AssertionVerdict = bool;
#endif

#include "run.hpp"

#include <mpi.h>

#include <sstream>

namespace {

class StopOnFailure : public ListenerBase {
public:
    using ListenerBase::ListenerBase;

    void testCaseStarting(const Catch::TestCaseInfo &test) override { hytest::set_test_name(test.name); }

    void testCaseEnded(const Catch::TestCaseStats & /*stats*/) override { hytest::barrier(); }

    AssertionVerdict assertionEnded(const Catch::AssertionStats &stats) override {
        const Catch::AssertionResult &result = stats.assertionResult;
        if (result.isOk())
            return AssertionVerdict(true);
        std::ostringstream text;
        text << result.getSourceInfo() << "\n  " << result.getExpressionInMacro() << "\n  "
             << result.getExpandedExpression() << " " << result.getMessage();
        for (const Catch::MessageInfo &info : stats.infoMessages)
            text << "\n  with: " << info.message;
        hytest::die(text.str());
    }
};

} // namespace

CATCH_REGISTER_LISTENER(StopOnFailure)

// The linker puts this around Catch2's own main().
extern "C" int __real_main(int argc, const char **argv);
extern "C" int __wrap_main(int argc, char **argv) {
    hytest::start_mpi();
    std::vector<const char *> arguments(argv, argv + argc);
    arguments.insert(arguments.end(), {"--order", "decl", "--rng-seed", "1"});
    if (HYTEST_CATCH_MAJOR < 3)
        arguments.insert(arguments.end(), {"--warn", "NoTests"}); // an error by default in Catch2 3
    if (hytest::rank() != 0)
        arguments.insert(arguments.end(), {"--out", "/dev/null"});
    const int failures = __real_main(static_cast<int>(arguments.size()), arguments.data());
#ifdef MPICH_VERSION
    // Over TCP, MPICH 4.0 hangs in MPI_Finalize if a rank gets there while another still polls in the last barrier.
    hytest::sleep_seconds(0.05);
#endif
    return PMPI_Finalize() != MPI_SUCCESS || failures != 0 ? 1 : 0;
}
