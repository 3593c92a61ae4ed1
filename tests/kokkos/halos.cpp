// halyard::Halo: patterns, kinds of round, executors, errors and tools. views.hpp has the kinds of View.
#include "views.hpp"

#include <set>
#include <variant>

namespace harness {

using halyard::Context;
using halyard::Halo;
using halyard::Indices;

template <class Exec>
void ids(const Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 4;
    const ViewOn<Exec, int64_t *> ghosts("ghosts", n);
    fill(
        exec, ghosts, KOKKOS_LAMBDA(int i, int, int) { return ring.left * n + i; });
    const ViewOn<Exec, double *> u("u", 2 * n);
    fill(exec, u, Own{ring.rank});
    Halo::from_ids(context, MPI_COMM_WORLD, Indices::range(ring.rank * n, n), ghosts, n).exchange(exec, u);
    EXPECT(holds(exec, u, Exchanged{ring, n}));

    fill(exec, u, Own{0});
    Halo::from_shared_ids(context, MPI_COMM_WORLD, std::vector<int>{7, 6, 5, 4, 3, 2, 1, 0}).assemble(exec, HY_SUM, u);
    EXPECT(holds(
        exec, u, KOKKOS_LAMBDA(int i, int j, int k) { return ring.ranks * value(0, i, j, k); }));
}

template <class Exec>
void contributions(const Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 8;
    auto halo = ring_halo(context, n);
    const ViewOn<Exec, double **> u("u", 2 * n, 2);
    halo.open(exec, n, u);
    fill(exec, u, Own{ring.rank});
    halo.contribute(exec, 3, n - 3);
    halo.contribute(exec, 0, 3);
    halo.end();
    EXPECT(holds(exec, u, Exchanged{ring, n}));
}

template <class Exec>
void needs(const Context &context, const Exec &exec) {
    const Ring ring;
    const int n = 8;
    auto halo = ring_halo(context, n);
    const ViewOn<Exec, double **> u("u", 2 * n, 2);
    fill(exec, u, Own{ring.rank});
    Halo &clone = halo.local_clone(2);
    EXPECT(&clone == &halo.local_clone(2) && &halo.local_clone(0) == &halo);
    clone.begin(exec, u);
    clone.need(exec, n, n);
    EXPECT(holds(exec, u, Exchanged{ring, n}));
    // The halo's destructor ends the clone's round.
}

// Each step passes every rank's values on to the next, plus 1.
void inside_a_host_kernel(const Context &context) {
    using Host = Kokkos::DefaultHostExecutionSpace;
    // A host space that acts as the GPU would launch a kernel inside its own, and newer Kokkos deadlocks on that.
    if (KOKKOS_VERSION >= 40000 && std::is_same_v<Host, halyard::detail::Gpu>)
        return;
    const Ring ring;
    const int n = 8, steps = 3;
    auto halo = ring_halo(context, n);
    Halo *reading = &halo, *filling = &halo.local_clone(1);
    ViewOn<Host, double *> u("u", 2 * n), next("next", 2 * n);
    Kokkos::deep_copy(u, 10 * ring.rank);
    reading->begin(Host(), u);
    for (int step = 0; step < steps; step++) {
        filling->open(Host(), n, next);
        const halyard::HostKernelHalo in = reading->for_host_kernels(), out = filling->for_host_kernels();
        Kokkos::parallel_for(Kokkos::RangePolicy<Host>(0, n), [=](int i) {
            next(i) = in.need(n + i, 1) ? u(n + i) + 1 : -1;
            out.contribute(i, 1);
        });
        reading->end();
        std::swap(u, next);
        std::swap(reading, filling);
    }
    reading->end();
    for (int i = 0; i < n; i++)
        EXPECT(u(i) == 10 * ((ring.rank + steps * (ring.ranks - 1)) % ring.ranks) + steps);

    halo.open(Host(), n, u);
    EXPECT(!halo.for_host_kernels().contribute(0, -1));
    EXPECT(throws(HY_ERR_ARGUMENT, "negative", [&] { halo.end(); }));
}

template <class Exec>
void lent_buffers(const Context &context, const Exec &exec) {
    const Ring ring;
    auto halo = ring_halo(context, 0);
    EXPECT(throws(HY_ERR_ARGUMENT, "2 capacities for 1", [&] { halo.template open_buffers<Tag>(exec, {9, 9}, 1); }));
    halo.template open_buffers<Tag>(exec, {20}, 1);
    const auto out = halo.template send_buffer<Tag>(exec, 0);
    EXPECT(out.extent(0) >= 20);
    fill(exec, out, Own{ring.rank});
    halo.set_count(0, 3 + ring.rank);
    halo.contribute(exec, 0, 1);
    halo.end();
    const auto in = halo.template received<Tag>(exec, 0);
    EXPECT(in.extent_int(0) == 3 + ring.left);
    EXPECT(holds(exec, in, Own{ring.left}));
    EXPECT(throws(HY_ERR_ARGUMENT, "bytes", [&] { halo.template received<Vector>(exec, 0); }));
}

// Only the variant knows where the data lies. Host executors share one buffer, and a GPU adds its own.
template <class Exec>
void at_run_time(Halo &halo, const Exec &exec, int n) {
    using Any = std::variant<Kokkos::DefaultHostExecutionSpace, Exec>;
    const Ring ring;
    const ViewOn<Exec, double *> u("u", 2 * n);
    const Kokkos::View<double *, Kokkos::AnonymousSpace> anywhere(u.data(), u.size());
    fill(exec, u, Own{ring.rank});
    halo.exchange(Any(std::in_place_index<1>, exec), anywhere);
    EXPECT(holds(exec, u, Exchanged{ring, n}));
    // With HY_IMPL_KOKKOS_CALLS the default space acts as the GPU, even if it is the only executor.
    using halyard::detail::Absent, halyard::detail::Gpu, halyard::detail::OpenMP, halyard::detail::Serial;
    using First = std::conditional_t<std::is_same_v<Serial, Absent>, OpenMP, Serial>;
    const bool gpu_after_host = std::is_same_v<Exec, Gpu> && !std::is_same_v<Exec, First>;
    EXPECT(halo.stats().spaces == (gpu_after_host ? 2 : 1));
}

template <class Memory, class Exec>
void exchange_in(Halo &halo, const Exec &exec, int n) {
    const Ring ring;
    const Kokkos::View<double *, Memory> u("u", 2 * n);
    fill(exec, u, Own{ring.rank});
    halo.exchange(exec, u);
    EXPECT(holds(exec, u, Exchanged{ring, n}));
}

#ifdef TEST_GPU
void other_memories(const Context &context) {
    const Kokkos::DefaultExecutionSpace gpu;
    const Kokkos::DefaultHostExecutionSpace host;
    using Device = Kokkos::DefaultExecutionSpace::memory_space;
    auto halo = ring_halo(context, 50);
#ifdef KOKKOS_HAS_SHARED_SPACE
    exchange_in<Kokkos::SharedSpace>(halo, gpu, 50);
    exchange_in<Kokkos::SharedSpace>(halo, host, 50);
    exchange_in<Kokkos::SharedHostPinnedSpace>(halo, gpu, 50);
    exchange_in<Kokkos::SharedHostPinnedSpace>(halo, host, 50);
#endif
    if (Ring().rank % 2 == 0)
        exchange_in<Device>(halo, gpu, 50);
    else
        exchange_in<Kokkos::HostSpace>(halo, host, 50);
    const Kokkos::View<double *, Device> u("u", 100);
    EXPECT(throws(HY_ERR_ARGUMENT, "cannot reach", [&] { halo.exchange(host, u); }));
}
#endif

void errors_and_moves() {
    using Host = Kokkos::DefaultHostExecutionSpace;
    std::string said;
    hy_options options = hy_options_default();
    options.on_message_user = &said;
    options.on_message = [](hy_status, const char *message, void *user) {
        *static_cast<std::string *>(user) = message;
    };
    options.chunk_bytes = 1;
    EXPECT(throws(HY_ERR_ARGUMENT, "chunk_bytes", [&] { const Context refused(options); }));
    options.chunk_bytes = 0;

    Context first(options);
    const Context context = std::move(first);
    auto old = ring_halo(context, 4);
    Halo halo = ring_halo(context, 2);
    halo = std::move(old);
    // NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is the mistake under test.
    EXPECT(throws(HY_ERR_ARGUMENT, "moved from", [&] { ring_halo(first, 1); }));
    EXPECT(throws(HY_ERR_ARGUMENT, "moved from", [&] { old.exchange(Host(), ViewOn<Host, double *>("u", 8)); }));
    // NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

    const ViewOn<Host, double *> too_short("u", 7);
    EXPECT(throws(HY_ERR_ARGUMENT, "halyard: rank", [&] { halo.begin(Host(), too_short); }));
    said.clear();
    const bool refused = throws(HY_ERR_STATE, "halyard: rank", [&] { halo.end(); });
    EXPECT(refused && throws(HY_ERR_STATE, said, [&] { halo.end(); }) && !said.empty());

    const ViewOn<Host, double **> two("two", 4, 2), three("three", 8, 3);
    EXPECT(
        throws(HY_ERR_ARGUMENT, "differ in shape", [&] { halo.exchange(Host(), halyard::with_ghosts(two, three)); }));
    const ViewOn<Host, double *> owned("owned", 8), no_ghosts;
    EXPECT(throws(HY_ERR_ARGUMENT, "halyard:", [&] { halo.exchange(Host(), halyard::with_ghosts(owned, no_ghosts)); }));
    exchange_in<Kokkos::HostSpace>(halo, Host(), 4);
}

void tools(const Context &context) {
    namespace hooks = Kokkos::Tools::Experimental;
    static std::set<std::string> ranges;
    static int depth = 0;
    hooks::set_push_region_callback([](const char *name) {
        ranges.insert(name);
        depth++;
    });
    hooks::set_pop_region_callback([]() { depth--; });
    auto halo = ring_halo(context, 4);
    exchange_in<Kokkos::HostSpace>(halo, Kokkos::DefaultHostExecutionSpace(), 4);
    hooks::set_push_region_callback(nullptr);
    hooks::set_pop_region_callback(nullptr);
    /* A rank that is its own only neighbour copies straight into the ghosts. */
    EXPECT(ranges.count("halyard:pack") == (Ring().ranks > 1 ? 1 : 0));
    EXPECT(ranges.count("halyard:unpack") == 1 && depth == 0);
}

void test_halos() {
    errors_and_moves();
    const Context context;
    auto shared = ring_halo(context, 100);
    for_each_executor([&](const auto &exec) {
        layouts(context, exec);
        subviews(context, exec);
        structs(context, exec);
        lists_and_separate_ghosts(context, exec);
        grid<Kokkos::LayoutLeft>(context, exec, 0);
        grid<Kokkos::LayoutRight>(context, exec, 1);
        ids(context, exec);
        contributions(context, exec);
        needs(context, exec);
        lent_buffers(context, exec);
        at_run_time(shared, exec, 100);
    });
#ifdef TEST_GPU
    other_memories(context);
#endif
    inside_a_host_kernel(context);
    tools(context);
    test_blocks_and_items(context);
}

} // namespace harness
