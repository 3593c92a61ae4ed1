#include "nccl.hpp"

#include "context.hpp"
#include "fake/ccl.hpp"
#include "run.hpp"

#if defined(HALYARD_HAVE_NCCL)
#include <halyard/nccl.h>
#define HYTEST_ATTACH_CCL hy_nccl_attach
#elif defined(HALYARD_HAVE_RCCL)
#include <halyard/rccl.h>
#define HYTEST_ATTACH_CCL hy_rccl_attach
#endif

#include <cstdlib>

namespace hytest {

bool have_nccl() {
#ifdef HYTEST_ATTACH_CCL
    return true;
#else
    return !real_device();
#endif
}

void attach_nccl(hy_context *ctx, bool honest) {
    if (!real_device()) {
        const hy_impl_ccl_table table = fake::ccl_table();
        return must(hy_impl_ccl_attach(ctx, &table), "attaching the fake NCCL");
    }
    const std::string name = "halyard-test-" + std::to_string(rank());
    if (!honest && (setenv("NCCL_HOSTID", name.c_str(), 1) != 0 || setenv("NCCL_SOCKET_IFNAME", "lo", 1) != 0 ||
                    setenv("NCCL_IB_DISABLE", "1", 1) != 0))
        die("cannot set NCCL's variables");
#ifdef HYTEST_ATTACH_CCL
    must(HYTEST_ATTACH_CCL(ctx), "attaching NCCL");
#endif
}

void with_late_rank(int late, const std::function<void()> &work) {
    MPI_Request request = MPI_REQUEST_NULL;
    barrier();
    if (rank() == 0 && PMPI_Irecv(nullptr, 0, MPI_BYTE, late, 0, MPI_COMM_WORLD, &request) != MPI_SUCCESS)
        die("cannot receive from the late rank");
    if (rank() == late) {
        sleep_seconds(0.03);
        if (PMPI_Ssend(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD) != MPI_SUCCESS)
            die("the late rank cannot send");
    }
    work();
    if (PMPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        die("cannot wait for the late rank");
}

} // namespace hytest
