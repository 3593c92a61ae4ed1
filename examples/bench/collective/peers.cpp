// Collectives called by hand: MPI on the host; on a device NCCL, GPU-aware MPI, and MPI through pinned memory.
#include "collective/methods.hpp"

#include <cstring>

namespace bench {
namespace {

void call_mpi(const Arrays &arrays, double *input, double *result, MPI_Comm comm) {
    const int block = arrays.block;
    MPI_Op op = arrays.minima ? MPI_MIN : MPI_SUM;
    switch (arrays.kind) {
    case HY_ALLREDUCE: check(MPI_Allreduce(input, result, block, MPI_DOUBLE, op, comm)); break;
    case HY_REDUCE: check(MPI_Reduce(input, result, block, MPI_DOUBLE, MPI_SUM, 0, comm)); break;
    case HY_REDUCE_SCATTER: check(MPI_Reduce_scatter_block(input, result, block, MPI_DOUBLE, MPI_SUM, comm)); break;
    case HY_ALLGATHER: check(MPI_Allgather(input, block, MPI_DOUBLE, result, block, MPI_DOUBLE, comm)); break;
    case HY_BROADCAST: check(MPI_Bcast(input, block, MPI_DOUBLE, 0, comm)); break;
    case HY_ALLTOALL: check(MPI_Alltoall(input, block, MPI_DOUBLE, result, block, MPI_DOUBLE, comm)); break;
    }
}

void call_for_each(const Arrays &arrays, MPI_Comm comm) {
    for (int a = 0; a < arrays.count; ++a)
        call_mpi(arrays, arrays.input(a), arrays.result(a), comm);
}

// The sum of many arrays as one.
void sum_in_place(double *buffer, int count, MPI_Comm comm) {
    check(MPI_Allreduce(MPI_IN_PLACE, buffer, count, MPI_DOUBLE, MPI_SUM, comm));
}

std::unique_ptr<Method> make_packed_on_host(const Arrays &arrays, MPI_Comm comm) {
    const int total = arrays.count * arrays.block;
    return method_of([&arrays, comm, total, buffer = std::vector<double>(total)](Thread me) mutable {
        const Range mine = me.share(arrays.count);
        const size_t bytes = arrays.block * sizeof(double);
        for (auto a = static_cast<int>(mine.begin); a < mine.end; ++a)
            std::memcpy(&buffer[a * arrays.block], arrays.input(a), bytes);
        me.barrier();
        if (me.master())
            sum_in_place(buffer.data(), total, comm);
        me.barrier();
        for (auto a = static_cast<int>(mine.begin); a < mine.end; ++a)
            std::memcpy(arrays.result(a), &buffer[a * arrays.block], bytes);
        me.barrier();
    });
}

// One kernel gathers the arrays, `sum` adds the buffer up over the ranks, and one kernel scatters it.
template <class Sum>
std::unique_ptr<Method> make_packed_on_device(Device &device, const Arrays &arrays, hy_memory memory, Sum sum) {
    const int total = arrays.count * arrays.block;
    const auto buffer = device.array<double>(total, memory);
    std::vector<Piece> inputs, results;
    for (int a = 0; a < arrays.count; ++a) {
        inputs.push_back({arrays.input(a), buffer.get() + a * arrays.block, nullptr, unsigned(arrays.block), 0, 0, 0});
        results.push_back(inputs.back());
        results.back().field = arrays.result(a);
    }
    return method_of([&device, buffer, total, sum, pack = device.kernel(Way::pack, inputs),
                      unpack = device.kernel(Way::unpack, results)](Thread) {
        pack();
        sum(buffer.get(), total);
        unpack();
        device.finish();
    });
}

// Each array is copied down, communicated and copied up. Only the copies down are waited for.
std::unique_ptr<Method> make_staged(Device &device, const Arrays &arrays, MPI_Comm comm) {
    const auto inputs = device.array<double>(arrays.count * arrays.input_points, HY_MEMORY_PINNED);
    const auto results = arrays.kind == HY_BROADCAST
                             ? inputs
                             : device.array<double>(arrays.count * arrays.result_points, HY_MEMORY_PINNED);
    return method_of([&device, &arrays, comm, inputs, results](Thread) {
        for (int a = 0; a < arrays.count; ++a) {
            double *input = inputs.get() + a * arrays.input_points, *result = results.get() + a * arrays.result_points;
            if (arrays.gives()) {
                device.copy(input, arrays.input(a), arrays.input_points * sizeof(double));
                device.finish();
            }
            call_mpi(arrays, input, result, comm);
            if (arrays.gets())
                device.copy(arrays.result(a), result, arrays.result_points * sizeof(double));
        }
        device.finish();
    });
}

std::string name_of(const char *transport, const Arrays &arrays) {
    return transport + std::string(arrays.count > 1 ? "-each" : "");
}

void enter_ccl_peers(Race &race, Device &device, const Arrays &arrays) {
    const std::function<void()> calls = [&device, &arrays] {
        for (int a = 0; a < arrays.count; ++a)
            device.collective(arrays.kind, arrays.input(a), arrays.result(a), arrays.block);
    };
    const auto make = [&](bool grouped) {
        device.start_ccl();
        return method_of([&device, calls, grouped](Thread) {
            grouped ? device.group(calls) : calls();
            device.finish();
        });
    };
    race.enter({name_of("nccl", arrays)}, [&] { return make(false); });
    if (arrays.count == 1)
        return;
    race.enter({"nccl-group"}, [&] { return make(true); });
    race.enter({"nccl-packed"}, [&] {
        device.start_ccl();
        return make_packed_on_device(device, arrays, HY_MEMORY_DEVICE, [&device](double *buffer, int count) {
            device.collective(HY_ALLREDUCE, buffer, buffer, count);
        });
    });
}

} // namespace

void enter_collective_peers(Race &race, Session &session, const Arrays &arrays) {
    MPI_Comm comm = session.comm;
    const bool many = arrays.count > 1;
    const auto make_direct = [&] {
        return method_of([&arrays, comm](Thread me) {
            if (me.master())
                call_for_each(arrays, comm);
            me.barrier();
        });
    };
    if (!session.device) {
        race.enter({name_of("mpi", arrays)}, make_direct);
        if (many)
            race.enter({"mpi-packed"}, [&] { return make_packed_on_host(arrays, comm); });
        return;
    }

    Device &device = *session.device;
    const auto make_packed = [&](hy_memory memory) {
        return make_packed_on_device(device, arrays, memory, [&device, comm](double *buffer, int count) {
            device.finish();
            sum_in_place(buffer, count, comm);
        });
    };
    race.enter({name_of("staged", arrays), Role::peer, true}, [&] { return make_staged(device, arrays, comm); });
    if (many)
        race.enter({"mapped-packed", Role::peer, true}, [&] { return make_packed(HY_MEMORY_PINNED); });
    if (session.gpu_aware)
        race.enter({name_of("aware", arrays)}, make_direct);
    if (session.gpu_aware && many)
        race.enter({"aware-packed"}, [&] { return make_packed(HY_MEMORY_DEVICE); });
    if (session.ccl)
        enter_ccl_peers(race, device, arrays);
}

} // namespace bench
