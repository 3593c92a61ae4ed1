/* From an execution space and a memory space to a team, a Halyard space and a stream. */
#ifndef HALYARD_DETAIL_KOKKOS_PLACE_HPP
#define HALYARD_DETAIL_KOKKOS_PLACE_HPP

#include "context.hpp"

/* Tests define this to give any default execution space the back end of Kokkos calls. */
#if defined(HY_IMPL_KOKKOS_CALLS) || defined(KOKKOS_ENABLE_SYCL) || defined(KOKKOS_ENABLE_OPENMPTARGET) ||             \
    defined(KOKKOS_ENABLE_OPENACC)
#undef HY_IMPL_KOKKOS_CALLS
#define HY_IMPL_KOKKOS_CALLS
#include "backend.hpp"
#elif defined(KOKKOS_ENABLE_CUDA)
#include "../../cuda.h"
#elif defined(KOKKOS_ENABLE_HIP)
#include "../../hip.h"
#endif

#include <type_traits>
#include <variant>

namespace halyard::detail {

struct Absent;

#ifdef KOKKOS_ENABLE_SERIAL
using Serial = Kokkos::Serial;
#else
using Serial = Absent;
#endif

#ifdef KOKKOS_ENABLE_OPENMP
using OpenMP = Kokkos::OpenMP;
#else
using OpenMP = Absent;
#endif

#if defined(HY_IMPL_KOKKOS_CALLS)
using Gpu = Kokkos::DefaultExecutionSpace;
using OnGpu = Gpu::memory_space;
/* The back end keeps its pinned space for staging, so a pinned View counts as managed. */
using Pinned = Absent;
#if defined(KOKKOS_ENABLE_SYCL) && defined(KOKKOS_HAS_SHARED_HOST_PINNED_SPACE)
using Staging = Kokkos::SharedHostPinnedSpace;
#else
using Staging = Kokkos::HostSpace;
#endif
#ifdef KOKKOS_HAS_SHARED_SPACE
using Managed = Kokkos::SharedSpace;
#else
using Managed = void;
#endif
inline void *gpu_stream(const Gpu &exec) {
    exec.fence();
    return nullptr;
}
inline hy_status gpu_space(hy_context *context, const Gpu &, hy_memory memory, hy_space **out) {
    static const hy_impl_backend backend = Backend<Gpu, Staging, Managed>::table();
    return hy_impl_device_space(context, &backend, 0, memory, out);
}
#elif defined(KOKKOS_ENABLE_CUDA)
using Gpu = Kokkos::Cuda;
using OnGpu = Kokkos::CudaSpace;
using Pinned = Kokkos::CudaHostPinnedSpace;
inline void *gpu_stream(const Gpu &exec) {
    return exec.cuda_stream();
}
inline hy_status gpu_space(hy_context *context, const Gpu &exec, hy_memory memory, hy_space **out) {
    return hy_cuda_space(context, exec.cuda_device(), memory, out);
}
#elif defined(KOKKOS_ENABLE_HIP)
#if KOKKOS_VERSION >= 40000
namespace hip = Kokkos;
#else
namespace hip = Kokkos::Experimental;
#endif
using Gpu = hip::HIP;
using OnGpu = hip::HIPSpace;
using Pinned = hip::HIPHostPinnedSpace;
inline void *gpu_stream(const Gpu &exec) {
    return exec.hip_stream();
}
inline hy_status gpu_space(hy_context *context, const Gpu &exec, hy_memory memory, hy_space **out) {
    return hy_hip_space(context, exec.hip_device(), memory, out);
}
#else
using Gpu = Absent;
using OnGpu = Absent;
using Pinned = Absent;
/* Only named, in branches that are discarded. */
void *gpu_stream(const Gpu &exec);
hy_status gpu_space(hy_context *context, const Gpu &exec, hy_memory memory, hy_space **out);
#endif

template <class Memory>
constexpr bool on_host = Kokkos::SpaceAccessibility<Kokkos::HostSpace, Memory>::accessible;

/* Ranks agree on device transports when an object is created, for the devices that the context has by then. */
template <class Exec = Kokkos::DefaultExecutionSpace>
hy_context *with_device(State &state) {
    if constexpr (std::is_same_v<Exec, Gpu>) {
        if (Kokkos::is_initialized())
            check(&state, gpu_space(state.context, Exec(), HY_MEMORY_DEVICE, nullptr));
    }
    return state.context;
}

/* Lets the callers treat one execution space and a variant of them alike. */
template <class Exec>
struct Executor {
    using Memory = typename Exec::memory_space;
    template <class Function>
    static auto visit(const Exec &exec, Function function) {
        return function(exec);
    }
};

template <class... Execs>
struct Executor<std::variant<Execs...>> {
    using Memory = Kokkos::AnonymousSpace;
    template <class Function>
    static auto visit(const std::variant<Execs...> &exec, Function function) {
        return std::visit(function, exec);
    }
};

template <class Any>
hy_team team_of(const Any &any) {
    return Executor<Any>::visit(any, [](const auto &exec) {
        return std::is_same_v<std::decay_t<decltype(exec)>, OpenMP> ? hy_solo() : hy_team_of(0, 1);
    });
}

/* Serial and OpenMP kernels are over when their launch returns; those of other host back ends may not be. */
template <class Exec>
void *stream_of([[maybe_unused]] const Exec &exec) {
    void *stream = nullptr;
    if constexpr (std::is_same_v<Exec, Gpu>) {
        stream = gpu_stream(exec);
    } else {
        static_assert(on_host<typename Exec::memory_space>, "A device must be the default execution space");
        if constexpr (!std::is_same_v<Exec, Serial> && !std::is_same_v<Exec, OpenMP>)
            exec.fence();
    }
    return stream;
}

template <class... Execs>
void *stream_of(const std::variant<Execs...> &any) {
    return std::visit([](const auto &exec) { return stream_of(exec); }, any);
}

template <class Memory, class Exec>
void place_one([[maybe_unused]] State &state, const Exec &exec, hy_field &field) {
    if constexpr (std::is_same_v<Memory, Kokkos::AnonymousSpace>) {
        place_one<typename Exec::memory_space>(state, exec, field);
    } else if constexpr (!std::is_same_v<Exec, Gpu>) {
        if (!on_host<Memory>)
            throw Error(HY_ERR_ARGUMENT, std::string("halyard: the execution space ") + Exec::name() +
                                             " cannot reach a View in " + Memory::name() + "; pass the device's");
        field.stream = stream_of(exec);
    } else if constexpr (!Kokkos::SpaceAccessibility<Exec, Memory>::accessible) {
        exec.fence(); /* a copy into this host View may be queued there */
    } else {
        /* On an APU the host reaches device memory too, which does not make it managed. */
        const hy_memory memory = std::is_same_v<Memory, OnGpu> || !on_host<Memory> ? HY_MEMORY_DEVICE
                                 : std::is_same_v<Memory, Pinned>                  ? HY_MEMORY_PINNED
                                                                                   : HY_MEMORY_MANAGED;
        check(&state, gpu_space(state.context, exec, memory, &field.space));
        field.stream = stream_of(exec);
        field.stream_ordered = memory != HY_MEMORY_DEVICE;
    }
}

/* Sets the space and stream of a field in `Memory` that kernels on `any` work on. */
template <class Memory, class Any>
void place(State &state, const Any &any, hy_field &field) {
    Executor<Any>::visit(any, [&](const auto &exec) { place_one<Memory>(state, exec, field); });
}

/* A contiguous View that Halyard may find on the host or on the device. The back end of Kokkos calls cannot tell which
 * it is, and so gets a copy on the host. */
template <class Any, class View>
auto locatable([[maybe_unused]] const Any &any, const View &view) {
#ifdef HY_IMPL_KOKKOS_CALLS
    return Executor<Any>::visit(any, [&](const auto &exec) {
        using Memory =
            std::conditional_t<std::is_same_v<typename View::memory_space, Kokkos::AnonymousSpace>,
                               typename std::decay_t<decltype(exec)>::memory_space, typename View::memory_space>;
        using T = typename View::non_const_value_type;
        Kokkos::View<T *, Kokkos::HostSpace> copy(Kokkos::view_alloc(Kokkos::WithoutInitializing, "halyard"),
                                                  view.size());
        Kokkos::deep_copy(exec, copy,
                          Kokkos::View<const T *, Memory, Kokkos::MemoryUnmanaged>(view.data(), view.size()));
        exec.fence();
        return copy;
    });
#else
    return view;
#endif
}

} // namespace halyard::detail

#endif
