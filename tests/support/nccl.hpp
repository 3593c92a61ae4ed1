// NCCL for the device under test: the fake one, or with a real device the real one.
#ifndef HYTEST_NCCL_HPP
#define HYTEST_NCCL_HPP

#include <halyard/halyard.h>

#include <functional>

namespace hytest {

// False with a real device in a build without the library.
bool have_nccl();

// The real one refuses ranks that share a GPU unless it takes them for different hosts, which then talk over loopback.
// So each rank poses as a host, unless it is to be `honest`.
void attach_nccl(hy_context *ctx, bool honest = false);

// Runs `work` on all ranks, but on rank `late` only once rank 0 has advanced MPI from inside it.
void with_late_rank(int late, const std::function<void()> &work);

} // namespace hytest

#endif
