// The kernels of the hand-written peers.
#ifndef BENCH_KERNELS_HPP
#define BENCH_KERNELS_HPP

#include "device/device.hpp"
#include "loops.hpp"

namespace bench {

// A table that travels with the launch, which saves the kernel a dependent load.
template <int capacity>
struct Pieces {
    Piece at[capacity];
};

struct PiecesInMemory {
    const Piece *at;
};

template <Way way>
ANYWHERE void move_point(const Piece &piece, unsigned k) {
    if (k >= piece.count)
        return;
    unsigned point = k;
    if (piece.list) {
        point = piece.list[k];
    } else if (piece.edge) {
        const unsigned row = k / piece.row;
        point = (row / piece.rows_per_plane * piece.edge + row % piece.rows_per_plane) * piece.edge + k % piece.row;
    }
    if (way == Way::pack)
        piece.buffer[k] = piece.field[point];
    else
        piece.field[point] = piece.buffer[k];
}

ANYWHERE void write_point(int64_t k, double *field, const int32_t *list, double base) {
    const int64_t point = list ? list[k] : k;
    field[point] = base + static_cast<double>(point);
}

ANYWHERE void increment_point(int64_t k, double *first, int fields, int64_t pitch, const int32_t *list) {
    for (int f = 0; f < fields; ++f)
        first[f * pitch + list[k]] += 1;
}

ANYWHERE double product(int64_t k, const double *x, const double *y) {
    return x[k] * y[k];
}

#ifdef EXAMPLE_GPU
// One row of blocks for each piece.
template <Way way, class Table>
__global__ void move_pieces(const Table table) {
    const Piece piece = table.at[blockIdx.y];
    move_point<way>(piece, blockIdx.x * blockDim.x + threadIdx.x);
}
#endif

} // namespace bench

#endif
