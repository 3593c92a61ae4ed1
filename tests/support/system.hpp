// Watches what Halyard takes from the system, through the linker's --wrap. Shared libraries, so MPI, OpenMP and
// operator new, are not seen.
#ifndef HYTEST_SYSTEM_HPP
#define HYTEST_SYSTEM_HPP

#include "tally.hpp"

namespace hytest::os {

// malloc, calloc, realloc, aligned_alloc, memfd_create, posix_fallocate, mmap and open.
Tally &calls();

// Makes every allocation and mapping of more bytes fail; 0 lifts the limit.
void refuse_above(int64_t most);

int64_t heap_blocks();
int64_t heap_bytes();
int64_t mapped_bytes();
int64_t descriptors();

// The most heap_bytes() since the previous call.
int64_t take_heap_peak();

// Hides this thread's calls for a scope: those of a mock, or of the test itself.
class Unwatched {
public:
    Unwatched();
    Unwatched(const Unwatched &) = delete;
    Unwatched &operator=(const Unwatched &) = delete;
    ~Unwatched();
};

} // namespace hytest::os

#endif
