// What a benchmark hands to the timer: a workload, and the methods that compete on it.
#ifndef BENCH_METHOD_HPP
#define BENCH_METHOD_HPP

#include "checksum.hpp"
#include "core/team.hpp"

#include <halyard/report.h>

#include <memory>
#include <string>
#include <utility>

namespace bench {

enum class Role {
    halyard,
    peer,     // does the same job another way
    reference // does less, to give the times a scale
};

struct Label {
    std::string name;
    Role role = Role::peer;
    bool staged = false; // a staged Halyard is compared with staged peers only
    bool graph = false;  // replayed from one; such a peer is compared only with such a Halyard
};

// What Halyard says about the way it took.
struct Choice {
    hy_route route;
    hy_stats stats;
};

class Workload;

class Method {
public:
    virtual ~Method() = default;

    // Every thread, after the rewrite and before the clock starts.
    virtual void prepare(Thread) {}

    // One round, by every thread of the team. On return the result is in place for all of them, or for the host to
    // see if a device computes it.
    virtual void run(Thread me) = 0;

    // False for a method that leaves no result, such as a gather that sends nothing.
    virtual bool has_result() const { return true; }
    virtual Choice choice() { return {}; }
    // The workload that it runs on: the case's, unless it needs arrays of its own.
    virtual Workload &workload(Workload &common) { return common; }
};

class Workload {
public:
    virtual ~Workload() = default;

    // Every thread, before each round: writes the inputs of `step`.
    virtual void rewrite(Thread me, int64_t step) = 0;

    // One thread: do this rank's results follow from the inputs of `step`?
    virtual bool verify(int64_t step) = 0;
};

// A method made of a function of the thread.
template <class Run>
std::unique_ptr<Method> method_of(Run run, bool has_result = true) {
    struct Function final : Method {
        Run function;
        bool result;
        Function(Run f, bool r) : function(std::move(f)), result(r) {}
        void run(Thread me) override { function(me); }
        bool has_result() const override { return result; }
    };
    return std::make_unique<Function>(std::move(run), has_result);
}

// Point i of an array holds stamp + i. Stamps are integers below 2^32, so sums of such values are exact.
inline double stamp(int rank, int array, int64_t step) {
    using example::scramble;
    return static_cast<double>(scramble(scramble(scramble(step) + rank) + array) >> 32U);
}

} // namespace bench

#endif
