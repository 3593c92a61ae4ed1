/* Sends a device value to itself. */
#include HEADER

int main(void) {
    hy_context *ctx;
    hy_halo *halo;
    hy_field field = hy_field_of(NULL, HY_I32, 2);
    const hy_link send = hy_link_range(0, 0, 1), recv = hy_link_range(0, 1, 1);
    HY_CHECK(hy_context_create(NULL, &ctx));
    HY_CHECK(DEVICE_SPACE(ctx, HY_CURRENT_DEVICE, HY_MEMORY_DEVICE, &field.space));
    HY_CHECK(hy_halo_from_links(ctx, MPI_COMM_SELF, &send, 1, &recv, 1, NULL, &halo));

    int values[2] = {7, 0};
    HY_CHECK(hy_space_alloc(field.space, sizeof values, NULL, &field.data));
    HY_CHECK(hy_space_copy(field.space, field.data, values, sizeof values, NULL));
    HY_CHECK(hy_halo_exchange(halo, hy_solo(), &field, 1));
    HY_CHECK(hy_space_copy(field.space, values, field.data, sizeof values, NULL));

    HY_CHECK(hy_space_free(field.space, field.data, NULL));
    HY_CHECK(hy_halo_destroy(halo));
    HY_CHECK(hy_context_destroy(ctx));
    return values[1] == 7 ? 0 : 1;
}
