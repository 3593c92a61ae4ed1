// Sums one device value a rank.
#include <halyard/cuda.h>
#ifdef WITH_NCCL
#include <halyard/nccl.h>
#endif

int main() {
    hy_context *ctx = nullptr;
    hy_collective *world = nullptr;
    hy_field field = hy_field_of(nullptr, HY_I32, 1);
    HY_CHECK(hy_context_create(nullptr, &ctx));
    HY_CHECK(hy_cuda_space(ctx, HY_CURRENT_DEVICE, HY_MEMORY_DEVICE, &field.space));
#ifdef WITH_NCCL
    HY_CHECK(hy_nccl_attach(ctx));
#endif
    HY_CHECK(hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, &world));

    int ranks = 0, value = 1;
    HY_CHECK(hy_space_alloc(field.space, sizeof value, nullptr, &field.data));
    HY_CHECK(hy_space_copy(field.space, field.data, &value, sizeof value, nullptr));
    HY_CHECK(hy_collective_exchange(world, hy_solo(), hy_allreduce(HY_SUM), &field, nullptr, 1));
    HY_CHECK(hy_space_copy(field.space, &value, field.data, sizeof value, nullptr));
    const bool right = MPI_Comm_size(MPI_COMM_WORLD, &ranks) == MPI_SUCCESS && value == ranks;

    HY_CHECK(hy_space_free(field.space, field.data, nullptr));
    HY_CHECK(hy_collective_destroy(world));
    HY_CHECK(hy_context_destroy(ctx));
    return right ? 0 : 1;
}
