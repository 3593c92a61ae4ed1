// What a finite-volume framework puts under its solvers: an executor chosen at run time, with arrays and loops on it.
#ifndef HALYARD_EXAMPLES_KOKKOS_FV_EXECUTOR_HPP
#define HALYARD_EXAMPLES_KOKKOS_FV_EXECUTOR_HPP

#include "error.hpp"

#include <Kokkos_Core.hpp>

#include <memory>
#include <variant>
#include <vector>

namespace fv {

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(KOKKOS_ENABLE_SYCL) ||                        \
    defined(KOKKOS_ENABLE_OPENMPTARGET) || defined(KOKKOS_ENABLE_OPENACC)
#define FV_HAVE_GPU
#endif

using Executor = std::variant<Kokkos::Serial
#ifdef KOKKOS_ENABLE_OPENMP
                              ,
                              Kokkos::OpenMP
#endif
#ifdef FV_HAVE_GPU
                              ,
                              Kokkos::DefaultExecutionSpace
#endif
                              >;

inline Executor executor_named(const std::string &name) {
    if (name == "serial")
        return Kokkos::Serial();
#ifdef KOKKOS_ENABLE_OPENMP
    if (name == "openmp")
        return Kokkos::OpenMP();
#endif
#ifdef FV_HAVE_GPU
    if (name == "gpu")
        return Kokkos::DefaultExecutionSpace();
#endif
    throw example::Error("this Kokkos has no back end for the executor '" + name +
                         "'; configure with Kokkos_ROOT set to one that has");
}

// Its type does not say where it lies; the executor does.
template <class T>
using Span = Kokkos::View<T *, Kokkos::AnonymousSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

// A copy of host values in the executor's memory.
template <class T>
class Array {
public:
    Array(const Executor &executor, const std::vector<T> &values) {
        std::visit([&](const auto &exec) { upload(exec, values); }, executor);
    }
    Span<T> span() const { return span_; }

private:
    template <class Exec>
    void upload(const Exec &, const std::vector<T> &values) {
        const auto view = std::make_shared<Kokkos::View<T *, typename Exec::memory_space>>("array", values.size());
        Kokkos::deep_copy(*view, Kokkos::View<const T *, Kokkos::HostSpace>(values.data(), values.size()));
        span_ = Span<T>(view->data(), view->size());
        owner_ = view;
    }

    std::shared_ptr<void> owner_;
    Span<T> span_;
};

template <class Kernel>
void for_each(const Executor &executor, size_t count, const Kernel &kernel) {
    std::visit(
        [&](const auto &exec) {
            using Policy = Kokkos::RangePolicy<std::decay_t<decltype(exec)>, Kokkos::IndexType<int>>;
            Kokkos::parallel_for("fv", Policy(exec, 0, static_cast<int>(count)), kernel);
        },
        executor);
}

} // namespace fv

#endif
