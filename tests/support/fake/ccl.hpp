// NCCL for the fake device, behind the table that the real one fills. Ranks talk through shared memory, from their
// streams and without MPI. A process runs its groups in the order in which they were queued, on any communicator.
// The first call that needs a peer or an algorithm blocks until the other ranks make theirs.
//
// It ends the job where NCCL might hang or compute rubbish: on calls that differ between ranks, on buffers that overlap
// without being in place, on memory that a kernel cannot reach, and on a reduction that NCCL lacks or gets wrong.
#ifndef HYTEST_FAKE_CCL_HPP
#define HYTEST_FAKE_CCL_HPP

#include "../tally.hpp"

#include <halyard/detail/transport/ccl_table.h>
#include <halyard/halyard.h>

namespace hytest::fake {

struct Ccl {
    // Any can be made to fail. A rank whose `create` or `run` fails still lets the others return.
    Tally calls{"make_id", "create", "destroy", "run", "health"};
    Counter communicators;    // but for those that have been captured
    Counter algorithms;       // that have been connected
    Counter queued, finished; // groups
};

Ccl &ccl();

hy_impl_ccl_table ccl_table();

} // namespace hytest::fake

#endif
