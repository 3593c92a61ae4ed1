/* Makes what the programs share, so that each of their files holds little but its one kind of call. */
#include "oracle.h"

int main(void) {
    hy_context *ctx;
    hy_collective *coll;
    HY_CHECK(hy_context_create(NULL, &ctx));
    HY_CHECK(hy_collective_create(ctx, MPI_COMM_WORLD, NULL, &coll));
    const int status = run_programs(ctx, coll);
    HY_CHECK(hy_collective_destroy(coll));
    HY_CHECK(hy_context_destroy(ctx));
    return status;
}
