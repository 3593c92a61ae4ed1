// The line-up of a halo case on the host.
#include "halo/methods.hpp"
#include "halo/packing.hpp"

#include <algorithm>

namespace bench {
namespace {

// Gathers into a private buffer and scatters out of it. Each thread reads what it wrote, so one barrier will do.
std::unique_ptr<Method> make_local_copy(const Fields &fields) {
    Messages out(fields.pattern.sends, fields, Cut::per_rank, false);
    Messages in(fields.pattern.recvs, fields, Cut::per_rank, false);
    const size_t size = std::max(out.buffered, in.buffered);
    struct alignas(128) Private {
        std::vector<double> buffer;
    };
    return method_of(
        [out, in, size, buffers = std::vector<Private>(HY_MAX_THREADS)](Thread me) mutable {
            std::vector<double> &buffer = buffers[me.index].buffer;
            buffer.resize(size);
            move_share<Way::pack>(out, buffer.data(), me);
            move_share<Way::unpack>(in, buffer.data(), me);
            me.barrier();
        },
        false);
}

// Halyard on a copy of the fields in the shared space. The peers keep theirs in ordinary memory.
class SharedFields final : public Method {
public:
    SharedFields(Session &session, const Pattern &pattern, int count)
        : fields_(pattern, count, session.rank, hy_space_shared(session.context)),
          halo_(session, fields_, hy_options_default()) {}

    void run(Thread me) override { halo_.run(me); }
    Choice choice() override { return halo_.choice(); }
    Workload &workload(Workload &) override { return fields_; }

private:
    HostFields fields_;
    HalyardHalo halo_;
};

} // namespace

void race_on_host(Session &session, const Case &what, const Pattern &pattern, int count, const Pattern *planes) {
    HostFields fields(pattern, count, session.rank);
    const Exchange exchange{session, fields, planes, what.threads};
    Race race(session, what, fields);
    for (const Variant &variant : session.variants())
        race.enter(variant.label, [&] { return std::make_unique<HalyardHalo>(session, fields, variant.options); });
    if (pattern.grid) // the other cases send lists, which are packed wherever they lie
        race.enter({"halyard-shared", Role::halyard},
                   [&] { return std::make_unique<SharedFields>(session, pattern, count); });
    enter_mpi_peers(race, exchange);
    enter_subarray_peer(race, exchange);
    enter_petsc_peers(race, exchange);
    race.enter({"local-copy", Role::reference}, [&] { return make_local_copy(fields); });
    race.run();
}

} // namespace bench
