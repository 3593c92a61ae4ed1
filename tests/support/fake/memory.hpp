// The fake device's address space, shared by all fake devices of the process.
//
// Device memory is a range that the host cannot touch, with its contents in a file that other processes can map. As
// with CUDA, mprotect on the range opens a shadow that has nothing to do with the contents.
#ifndef HYTEST_FAKE_MEMORY_HPP
#define HYTEST_FAKE_MEMORY_HPP

#include <halyard/space.h>

#include <cstddef>
#include <cstdint>

namespace hytest::fake {

enum class Kind {
    pageable,
    device,
    pinned,
    managed,
    registered, // host pages that were pinned afterwards; kernels must use their alias
    alias,
    pinned_in_place // like `registered`, on a device that needs no alias
};

Kind kind_of(hy_memory memory);
hy_memory memory_of(Kind kind);

struct Address {
    Kind kind = Kind::pageable;
    int device = -1;
    char *contents = nullptr;
    size_t room = 0; // bytes from here to the end of the block
    bool imported = false;
};

Address locate(const void *pointer);

// What a kernel finds at `pointer`, which may be null. Ends the job if a kernel could not reach `bytes` there.
void *in_kernel(const void *pointer, size_t bytes = 0);

// New memory holds rubbish. Each call that frees returns the block's size, and ends the job on a pointer that is not a
// block of that kind, or if anything was written past the block's end.
void *allocate(Kind kind, int device, size_t bytes, bool exportable);
size_t release(Kind kind, void *block);

// Null if some of the pages are pinned already.
void *pin(int device, void *pages, size_t bytes, bool in_place);
void unpin(void *pages);

// Releasing a block that another process still has open ends the job.
bool ipc_export(void *block, unsigned char *handle);
void *ipc_open(int device, const unsigned char *handle);
void ipc_close(void *block);

} // namespace hytest::fake

#endif
