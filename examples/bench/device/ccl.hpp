// The part of a Device that calls NCCL or RCCL by hand.
#ifndef BENCH_CCL_HPP
#define BENCH_CCL_HPP

#include "core/check.hpp"
#include "device/device.hpp"
#include "gpu.hpp"
#include "program.hpp"

namespace bench {

#ifdef EXAMPLE_ATTACH_CCL
// Halyard's nccl.h or rccl.h has brought the library's header.
class CclDevice : public Device {
public:
    ~CclDevice() override {
        if (comm_)
            check_ccl(ncclCommDestroy(comm_));
    }

    bool has_ccl() const override { return true; }

    void start_ccl() override {
        if (comm_)
            return;
        ncclUniqueId id{};
        if (example::rank_in() == 0)
            check_ccl(ncclGetUniqueId(&id));
        check(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
        check(MPI_Barrier(MPI_COMM_WORLD));
        ranks_ = example::ranks_in();
        check_ccl(ncclCommInitRank(&comm_, ranks_, id, example::rank_in()));
        on_ = static_cast<EXAMPLE_GPU(Stream_t)>(stream());
    }

    void group(const std::function<void()> &calls) override {
        check_ccl(ncclGroupStart());
        calls();
        check_ccl(ncclGroupEnd());
    }

    void send(const double *data, int count, int peer) override {
        check_ccl(ncclSend(data, count, ncclDouble, peer, comm_, on_));
    }

    void receive(double *data, int count, int peer) override {
        check_ccl(ncclRecv(data, count, ncclDouble, peer, comm_, on_));
    }

    void collective(hy_kind kind, const double *input, double *result, int count) override {
        switch (kind) {
        case HY_ALLREDUCE: check_ccl(ncclAllReduce(input, result, count, ncclDouble, ncclSum, comm_, on_)); break;
        case HY_REDUCE: check_ccl(ncclReduce(input, result, count, ncclDouble, ncclSum, 0, comm_, on_)); break;
        case HY_REDUCE_SCATTER:
            check_ccl(ncclReduceScatter(input, result, count, ncclDouble, ncclSum, comm_, on_));
            break;
        case HY_ALLGATHER: check_ccl(ncclAllGather(input, result, count, ncclDouble, comm_, on_)); break;
        case HY_BROADCAST: check_ccl(ncclBroadcast(input, result, count, ncclDouble, 0, comm_, on_)); break;
        case HY_ALLTOALL: alltoall(input, result, count); break;
        }
    }

private:
    static void check_ccl(ncclResult_t code) {
        if (code != ncclSuccess)
            fail(std::string("the collective library failed: ") + ncclGetErrorString(code));
    }

    void alltoall(const double *input, double *result, int count) {
        group([&] {
            for (int peer = 0; peer < ranks_; ++peer) {
                send(input + int64_t{peer} * count, count, peer);
                receive(result + int64_t{peer} * count, count, peer);
            }
        });
    }

    ncclComm_t comm_ = nullptr;
    int ranks_ = 0;
    EXAMPLE_GPU(Stream_t) on_ = nullptr;
};
#else
class CclDevice : public Device {
public:
    bool has_ccl() const override { return false; }
    void start_ccl() override { missing(); }
    void group(const std::function<void()> &) override { missing(); }
    void send(const double *, int, int) override { missing(); }
    void receive(double *, int, int) override { missing(); }
    void collective(hy_kind, const double *, double *, int) override { missing(); }

private:
    static void missing() { fail("this program was built without NCCL or RCCL"); }
};
#endif

} // namespace bench

#endif
