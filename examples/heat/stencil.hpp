// The update of one cell.
#ifndef HALYARD_EXAMPLES_HEAT_STENCIL_HPP
#define HALYARD_EXAMPLES_HEAT_STENCIL_HPP

#include "../common/gpu.hpp"

namespace heat {

constexpr double rate = 0.125; // diffusivity * dt / dx^2; stable up to 1/6

// A rank's box with one layer of ghosts around it, last axis fastest: the layout that a field has by default.
struct Frame {
    int64_t plane, row, points;

    explicit Frame(const hy_box &box)
        : plane((box.count[1] + 2) * (box.count[2] + 2)), row(box.count[2] + 2), points((box.count[0] + 2) * plane) {}

    ANYWHERE int64_t at(int64_t i, int64_t j, int64_t k) const { return (i + 1) * plane + (j + 1) * row + k + 1; }
};

ANYWHERE void diffuse(int64_t i, int64_t j, int64_t k, Frame frame, const double *u, double *next) {
    const int64_t c = frame.at(i, j, k);
    const double around =
        u[c - frame.plane] + u[c + frame.plane] + u[c - frame.row] + u[c + frame.row] + u[c - 1] + u[c + 1];
    next[c] = u[c] + rate * (around - 6 * u[c]);
}

} // namespace heat

#endif
