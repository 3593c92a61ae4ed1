// halyard-bench setup: what hy_halo_from_ids costs as the ids and the ranks grow.
#include "benchmarks.hpp"
#include "core/session.hpp"
#include "core/timer.hpp"
#include "program.hpp"

#include <cmath>
#include <fstream>
#include <thread>

#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
#include <malloc.h>
#define BENCH_HAVE_MALLINFO
#endif

namespace bench {
namespace {

constexpr int64_t ids_per_ghost = 10;
constexpr double unknown = -1;

// Bytes that the process holds of malloc. Gives the rest back, so that using it again counts towards the peak.
double heap_bytes() {
#ifdef BENCH_HAVE_MALLINFO
    malloc_trim(0);
    const auto heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
#else
    return unknown;
#endif
}

// Linux can report the most memory that has been resident since it was last told to forget that.
bool forget_peak() {
    return static_cast<bool>(std::ofstream("/proc/self/clear_refs") << "5" << std::flush);
}

double peak_bytes() {
    std::ifstream status("/proc/self/status");
    double kibibytes = 0;
    for (std::string word; status >> word;)
        if (word == "VmHWM:" && status >> kibibytes)
            return kibibytes * 1024;
    return unknown;
}

// Ranks own ranges of ids, or lists that are scattered over 62 bits. Ghosts come from both neighbours in a ring.
struct Ids {
    int64_t count;
    std::vector<int64_t> owned, ghosts;

    Ids(MPI_Comm comm, int64_t each, bool listed) : count(each) {
        const int rank = example::rank_in(comm), ranks = example::ranks_in(comm);
        // Multiplication by an odd number permutes the integers modulo a power of two.
        const auto id = [&](int owner, int64_t point) {
            const uint64_t plain = owner * count + point;
            return static_cast<int64_t>(listed ? plain * 0x9e3779b97f4a7c15U % (uint64_t{1} << 62U) : plain);
        };
        for (int64_t point = 0; point < count; ++point)
            owned.push_back(id(rank, point));
        for (int64_t k = 0; k < count / ids_per_ghost; ++k)
            ghosts.push_back(id((rank + (k % 2 ? 1 : ranks - 1)) % ranks,
                                k * ids_per_ghost + example::random_below(ids_per_ghost, k)));
    }

    // Each point holds its id, so each ghost must get its own.
    bool arrive_by(hy_halo *halo) const {
        std::vector<int64_t> values = owned;
        values.resize(owned.size() + ghosts.size(), -1);
        const hy_field field = hy_field_of(values.data(), HY_I64, static_cast<int64_t>(values.size()));
        HY_CHECK(hy_halo_exchange(halo, hy_team_of(0, 1), &field, 1));
        return std::equal(ghosts.begin(), ghosts.end(), values.begin() + count);
    }
};

struct Cost {
    double seconds = 0, peak = 0, wrong = 0;
    // What creation added to the heap: the part that destruction gives back, and the rest, which MPI keeps.
    double held = 0, left = 0;
};

Cost create_once(hy_context *ctx, MPI_Comm comm, const Ids &ids, bool listed, bool verify) {
    const hy_ids owned = listed ? hy_ids_list(ids.owned.data(), ids.count) : hy_ids_range(ids.owned[0], ids.count);
    const hy_ids ghosts = hy_ids_list(ids.ghosts.data(), static_cast<int64_t>(ids.ghosts.size()));
    const double heap = heap_bytes(), resident = forget_peak() ? peak_bytes() : unknown;
    hy_halo *halo = nullptr;
    check(MPI_Barrier(comm));
    const double begun = example::seconds_now();
    HY_CHECK(hy_halo_from_ids(ctx, comm, owned, ghosts, ids.count, nullptr, &halo));
    Cost cost{example::seconds_now() - begun};
    cost.peak = resident < 0 ? unknown : std::max(0.0, peak_bytes() - resident);
    const double alive = heap_bytes();
    cost.wrong = verify && !ids.arrive_by(halo) ? 1 : 0;
    HY_CHECK(hy_halo_destroy(halo));
    const double after = heap_bytes();
    cost.held = heap <= 0 ? unknown : std::max(0.0, alive - after);
    cost.left = heap <= 0 ? unknown : std::max(0.0, after - heap);
    for (double *figure : {&cost.seconds, &cost.held, &cost.left, &cost.peak, &cost.wrong})
        *figure = largest(comm, *figure);
    return cost;
}

// The median time, and the memory of the last creation, which has had no exchange. A small halo first pays for what
// belongs to the communicator.
Cost measure(hy_context *ctx, MPI_Comm comm, int64_t count, bool listed, double seconds) {
    create_once(ctx, comm, Ids(comm, 100, listed), listed, true);
    const Ids ids(comm, count, listed);
    constexpr size_t min_samples = 3, max_samples = 15;
    Result times;
    Cost cost;
    double spent = 0, wrong = 0;
    while (times.samples.size() < min_samples || (spent < seconds && times.samples.size() < max_samples)) {
        cost = create_once(ctx, comm, ids, listed, times.samples.empty());
        times.samples.push_back(cost.seconds);
        spent += cost.seconds;
        wrong += cost.wrong;
    }
    return {times.median(), cost.peak, wrong, cost.held, cost.left};
}

// The first `ranks` ranks measure. The others sleep, so that they take no CPU from them.
Cost measure_on(Session &session, int ranks, int64_t count, bool listed) {
    MPI_Comm comm = MPI_COMM_NULL;
    check(MPI_Comm_split(session.comm, session.rank < ranks ? 0 : MPI_UNDEFINED, 0, &comm));
    Cost cost;
    if (comm != MPI_COMM_NULL) {
        cost = measure(session.context, comm, count, listed, 0.4 * session.settings.time);
        check(MPI_Comm_free(&comm));
    }
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Ibarrier(session.comm, &request));
    for (int done = 0; !done; std::this_thread::sleep_for(std::chrono::milliseconds(2)))
        check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    check(MPI_Bcast(&cost, sizeof cost, MPI_BYTE, 0, session.comm));
    return cost;
}

std::optional<Cost> run_case(Session &session, const std::string &owned, int ranks, int64_t count) {
    const std::string name = owned + "-" + std::to_string(count) + "-r" + std::to_string(ranks);
    if (!session.wants_case(name) || !session.wants_method("halyard"))
        return std::nullopt;
    const Cost cost = measure_on(session, ranks, count, owned == "list");
    const auto kibibytes = [](double bytes) { return bytes < 0 ? "" : number(bytes / 1024, "%.0f"); };
    session.report.add({{"case", name},
                        {"ids_a_rank", std::to_string(count)},
                        {"ranks_used", std::to_string(ranks)},
                        {"median_ms", number(cost.seconds * 1e3, "%.3f")},
                        {"ns_an_id", number(cost.seconds * 1e9 / static_cast<double>(count), "%.1f")},
                        {"held_kib", kibibytes(cost.held)},
                        {"left_kib", kibibytes(cost.left)},
                        {"peak_kib", kibibytes(cost.peak)},
                        {"verified", cost.wrong > 0 ? "no" : "yes"}},
                       cost.wrong == 0);
    return cost;
}

double n_log_n(int64_t n) {
    return static_cast<double>(n) * std::log(static_cast<double>(n));
}

} // namespace

void run_setup(hy_context *ctx, example::CommandLine &line) {
    const Settings settings(line, Spaces::host_only);
    const int64_t least = line.integer("--ids", 100000, 10, 10000000, "a rank owns, in the smallest case");
    line.finish("Times hy_halo_from_ids and weighs the halo: with 1, 10 and 100 times --ids on up to 4 ranks, then\n"
                "with --ids on 8, 16, ... ranks. In case list-100000-r4 ranks own scattered ids; in range-*, ranges.");

    Session session(ctx, settings);
    const int few = std::min(session.ranks, 4);
    const int64_t most = 100 * least;
    for (const std::string owned : {"range", "list"}) {
        const std::optional<Cost> first = run_case(session, owned, few, least);
        run_case(session, owned, few, 10 * least);
        const std::optional<Cost> longest = run_case(session, owned, few, most);
        std::optional<Cost> widest;
        for (int ranks = few; ranks < session.ranks;) {
            ranks = std::min(2 * ranks, session.ranks);
            widest = run_case(session, owned, ranks, least);
        }
        if (first && longest)
            session.report.add_key(owned + "_time_growth_over_n_log_n",
                                   number(longest->seconds / first->seconds * n_log_n(least) / n_log_n(most), "%.3f"));
        if (first && widest && first->held > 0)
            session.report.add_key(owned + "_held_growth_with_ranks", number(widest->held / first->held, "%.3f"));
    }
    session.close();
}

} // namespace bench
