// Shared by the Kokkos tests. Views are filled and checked by kernels on the executor under test, with no fence
// between those and Halyard's calls, so the order on its stream is tested too.
#ifndef HALYARD_TESTS_KOKKOS_HARNESS_HPP
#define HALYARD_TESTS_KOKKOS_HARNESS_HPP

#include <halyard/kokkos.hpp>

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(KOKKOS_ENABLE_SYCL) ||                        \
    defined(KOKKOS_ENABLE_OPENMPTARGET) || defined(KOKKOS_ENABLE_OPENACC)
#define TEST_GPU
#endif

#define EXPECT(...) harness::expect(__VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)

namespace harness {

inline void expect(bool holds, const char *text, const char *file, int line) {
    if (!holds)
        throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": expected " + text);
}

struct Ring {
    Ring() {
        EXPECT(MPI_Comm_rank(MPI_COMM_WORLD, &rank) == MPI_SUCCESS);
        EXPECT(MPI_Comm_size(MPI_COMM_WORLD, &ranks) == MPI_SUCCESS);
        left = (rank + ranks - 1) % ranks;
        right = (rank + 1) % ranks;
    }
    int rank = 0, ranks = 1, left = 0, right = 0;
};

// Points 0 to n - 1 go to points n to 2n - 1 of the next rank.
inline halyard::Halo ring_halo(const halyard::Context &context, int n) {
    const Ring ring;
    return halyard::Halo::from_links(context, MPI_COMM_WORLD, {{ring.right, halyard::Indices::range(0, n)}},
                                     {{ring.left, halyard::Indices::range(n, n)}});
}

KOKKOS_INLINE_FUNCTION int value(int rank, int i, int j, int k) {
    return 1 + k + 10 * j + 100 * i + 100000 * rank;
}

// Oracles map the indices of an element to its value.
struct Own {
    int rank;
    KOKKOS_FUNCTION int operator()(int i, int j, int k) const { return value(rank, i, j, k); }
};

// After one exchange of ring_halo.
struct Exchanged {
    Ring ring;
    int n;
    KOKKOS_FUNCTION int operator()(int i, int j, int k) const {
        return i < n ? value(ring.rank, i, j, k) : value(ring.left, i - n, j, k);
    }
};

// Fills or checks a row of a View with at most three dimensions.
template <class View, class Oracle>
struct Sweep {
    using T = typename View::non_const_value_type;
    View view;
    Oracle oracle;

    static constexpr int rank = View::rank;
    KOKKOS_FUNCTION int length(int d) const { return d < rank ? view.extent_int(d) : 1; }
    KOKKOS_FUNCTION int width() const { return length(1) * length(2); }
    KOKKOS_FUNCTION auto &found(int i, int c) const { return view.access(i, c / length(2), c % length(2)); }
    KOKKOS_FUNCTION T wanted(int i, int c) const { return static_cast<T>(oracle(i, c / length(2), c % length(2))); }
};

template <class View, class Oracle>
struct Fill : Sweep<View, Oracle> {
    KOKKOS_FUNCTION void operator()(int i) const {
        for (int c = 0; c < this->width(); c++)
            this->found(i, c) = this->wanted(i, c);
    }
};

template <class View, class Oracle>
struct CountWrong : Sweep<View, Oracle> {
    KOKKOS_FUNCTION void operator()(int i, int &wrong) const {
        for (int c = 0; c < this->width(); c++)
            wrong += this->found(i, c) == this->wanted(i, c) ? 0 : 1;
    }
};

template <class Exec, class View>
auto rows(const Exec &exec, const View &view) {
    return Kokkos::RangePolicy<Exec, Kokkos::IndexType<int>>(exec, 0, static_cast<int>(view.extent(0)));
}

template <class Exec, class View, class Oracle>
void fill(const Exec &exec, const View &view, const Oracle &oracle) {
    Kokkos::parallel_for(rows(exec, view), Fill<View, Oracle>{{view, oracle}});
}

template <class Exec, class View, class Oracle>
bool holds(const Exec &exec, const View &view, const Oracle &oracle) {
    int wrong = 0;
    Kokkos::parallel_reduce(rows(exec, view), CountWrong<View, Oracle>{{view, oracle}}, wrong);
    return wrong == 0 && view.size() > 0;
}

// True if the call throws that status, with these words in the message.
template <class Call>
bool throws(hy_status status, const std::string &words, Call call) {
    try {
        call();
    } catch (const halyard::Error &error) {
        return error.status() == status && std::string(error.what()).find(words) != std::string::npos;
    }
    return false;
}

// Calls the function with each back end of this Kokkos; on a GPU, with the default stream and with one of its own.
template <class Function>
void for_each_executor(Function function) {
#ifdef KOKKOS_ENABLE_SERIAL
    function(Kokkos::Serial());
#endif
#ifdef KOKKOS_ENABLE_OPENMP
    function(Kokkos::OpenMP());
#endif
#ifdef TEST_GPU
    function(Kokkos::DefaultExecutionSpace());
#if KOKKOS_VERSION >= 40000
    function(Kokkos::Experimental::partition_space(Kokkos::DefaultExecutionSpace(), 1, 1)[1]);
#endif
#endif
}

void test_halos();
void test_blocks_and_items(const halyard::Context &context);
void test_collectives();
void test_staging();

} // namespace harness

#endif
