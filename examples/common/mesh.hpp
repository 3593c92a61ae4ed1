// A generated unstructured mesh, for runs without a file. It depends on nothing but its size.
#ifndef HALYARD_EXAMPLES_MESH_HPP
#define HALYARD_EXAMPLES_MESH_HPP

#include "checksum.hpp"
#include "sparse.hpp"

namespace example {

// The shifted Laplacian of a triangulated square with `side` vertices along each edge. At random, each cell is cut by
// one diagonal, by the other, or into four triangles around a new vertex, so degrees run from 2 to 8.
inline Csr generate_mesh(Index side) {
    std::vector<Entry> edges;
    const auto join = [&edges](Index a, Index b) {
        edges.push_back({a, b, 0, 0, 0});
        edges.push_back({b, a, 0, 0, 0});
    };
    Index vertices = 0;
    std::vector<Index> above(side), here(side);
    for (Index y = 0; y < side; y++) {
        for (Index x = 0; x < side; x++) {
            here[x] = vertices++;
            if (x > 0)
                join(here[x], here[x - 1]);
            if (y > 0)
                join(here[x], above[x]);
            if (x == 0 || y == 0)
                continue;
            const int64_t cut = random_below(3, int64_t{y} * side + x);
            if (cut == 0) {
                join(here[x], above[x - 1]);
            } else if (cut == 1) {
                join(here[x - 1], above[x]);
            } else {
                for (const Index corner : {above[x - 1], above[x], here[x - 1], here[x]})
                    join(vertices, corner);
                vertices++;
            }
        }
        above.swap(here);
    }
    return compress(vertices, shifted_laplacian(vertices, std::move(edges)), false);
}

} // namespace example

#endif
