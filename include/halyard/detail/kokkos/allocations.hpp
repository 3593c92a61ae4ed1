/* The memory of the back end of Kokkos calls. Kokkos cannot tell where a pointer lies, so the blocks are listed. */
#ifndef HALYARD_DETAIL_KOKKOS_ALLOCATIONS_HPP
#define HALYARD_DETAIL_KOKKOS_ALLOCATIONS_HPP

#include "../../space.h"

#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>

namespace halyard::detail {

/* Halyard's pinned blocks lie in `Staging`, where no kernel goes. `Managed` is void if the device has no such memory.
 * One thread at a time. */
template <class Exec, class Staging, class Managed>
class Allocations {
public:
    void *allocate(int memory, size_t bytes) {
        constexpr size_t alignment = 256;
        size_t room = bytes + alignment;
        void *allocation = nullptr;
        in_space(memory, [&](auto space) { allocation = Kokkos::kokkos_malloc<decltype(space)>("halyard", room); });
        void *block = allocation;
        std::align(alignment, bytes, block, room);
        by_address_[reinterpret_cast<uintptr_t>(block)] = {allocation, bytes, memory};
        return block;
    }

    void release(void *block) {
        const Block found = by_address_.at(reinterpret_cast<uintptr_t>(block));
        by_address_.erase(reinterpret_cast<uintptr_t>(block));
        in_space(found.memory, [&](auto space) { Kokkos::kokkos_free<decltype(space)>(found.allocation); });
    }

    /* `otherwise` is for a pointer into no block. */
    int memory_of(const void *pointer, int otherwise) const {
        const auto address = reinterpret_cast<uintptr_t>(pointer);
        auto found = by_address_.upper_bound(address);
        const bool ours = found != by_address_.begin() && (--found, address - found->first < found->second.bytes);
        return ours ? found->second.memory : otherwise;
    }

    bool on_host(const void *pointer, int otherwise = HY_MEMORY_DEVICE) const {
        const int memory = memory_of(pointer, otherwise);
        return memory == HY_MEMORY_HOST || memory == HY_MEMORY_PINNED;
    }

    void copy(void *to, const void *from, int64_t bytes, int otherwise = HY_MEMORY_DEVICE) const {
        using Host = Kokkos::HostSpace;
        const auto size = static_cast<size_t>(bytes);
        if (bytes == 0)
            return;
        if (!on_host(from, otherwise))
            on_host(to, otherwise) ? deep_copy<Host, Device>(to, from, size)
                                   : deep_copy<Device, Device>(to, from, size);
        else if (!on_host(to, otherwise))
            deep_copy<Device, Host>(to, from, size);
        else
            std::memcpy(to, from, size);
    }

    /* A block on the host and one on the device, until the next call. */
    std::pair<char *, char *> image(int64_t bytes) {
        if (!image_is_hooked_)
            Kokkos::push_finalize_hook([this] { release_image(); });
        image_is_hooked_ = true;
        if (bytes > image_bytes_) {
            release_image();
            bytes += bytes / 4;
            image_.first = static_cast<char *>(allocate(HY_MEMORY_PINNED, static_cast<size_t>(bytes)));
            image_.second = static_cast<char *>(allocate(HY_MEMORY_DEVICE, static_cast<size_t>(bytes)));
            image_bytes_ = bytes;
        }
        return image_;
    }

private:
    using Device = typename Exec::memory_space;

    struct Block {
        void *allocation;
        size_t bytes;
        int memory;
    };

    template <class Call>
    static void in_space(int memory, Call call) {
        if (memory == HY_MEMORY_DEVICE)
            call(Device()); /* NOLINT(bugprone-branch-clone): on a host, the three are one. */
        else if (memory == HY_MEMORY_PINNED)
            call(Staging());
        else if constexpr (!std::is_void_v<Managed>)
            call(Managed());
        else
            throw std::runtime_error("this Kokkos has no memory that the host and the device share");
    }

    template <class To, class From>
    static void deep_copy(void *to, const void *from, size_t bytes) {
        const Exec exec;
        Kokkos::deep_copy(
            exec, Kokkos::View<char *, To, Kokkos::MemoryUnmanaged>(static_cast<char *>(to), bytes),
            Kokkos::View<const char *, From, Kokkos::MemoryUnmanaged>(static_cast<const char *>(from), bytes));
        exec.fence();
    }

    void release_image() {
        image_bytes_ = 0;
        for (char **block : {&image_.first, &image_.second})
            if (*block)
                release(std::exchange(*block, nullptr));
    }

    std::map<uintptr_t, Block> by_address_;
    std::pair<char *, char *> image_;
    int64_t image_bytes_ = 0;
    bool image_is_hooked_ = false;
};

} // namespace halyard::detail

#endif
