// A periodic square of cells, cut into strips of columns and stored as an unstructured mesh would be.
#ifndef HALYARD_EXAMPLES_KOKKOS_FV_MESH_HPP
#define HALYARD_EXAMPLES_KOKKOS_FV_MESH_HPP

#include <halyard/kokkos.hpp>

namespace fv {

enum Face { west, east, south, north, faces };

struct Mesh {
    int size = 0, first_column = 0, columns = 0;
    // Across each face of each cell: a cell, or -1 - k for slot k of the boundary array.
    std::vector<int> across;
    // The cells with no processor face, and the rest.
    std::vector<int> inner_cells, outer_cells;
    // Processor patches: the cells behind their faces go out, and slots of the boundary array come in.
    std::vector<halyard::Link> sends, recvs;

    int cells() const { return columns * size; }
    int boundary_slots() const { return 2 * size; }
};

// Each side of a strip is two patches, so a neighbour has two, or four when it is on both sides.
inline void add_patches(Mesh &mesh, int to, int column, int from, int first_slot) {
    const int ends[3] = {0, mesh.size / 2, mesh.size};
    for (int half = 0; half < 2; half++) {
        std::vector<int> face_cells;
        for (int row = ends[half]; row < ends[half + 1]; row++)
            face_cells.push_back(row * mesh.columns + column);
        mesh.sends.push_back({to, face_cells});
        mesh.recvs.push_back({from, halyard::Indices::range(first_slot + ends[half], ends[half + 1] - ends[half])});
    }
}

inline Mesh make_mesh(int size, int rank, int ranks) {
    Mesh mesh;
    mesh.size = size;
    mesh.first_column = size * rank / ranks;
    mesh.columns = size * (rank + 1) / ranks - mesh.first_column;
    const int last = mesh.columns - 1;
    for (int cell = 0; cell < mesh.cells(); cell++) {
        const int row = cell / mesh.columns, column = cell % mesh.columns;
        mesh.across.insert(mesh.across.end(),
                           {column > 0 ? cell - 1 : -1 - row,             // west
                            column < last ? cell + 1 : -1 - (size + row), // east
                            (row + size - 1) % size * mesh.columns + column, (row + 1) % size * mesh.columns + column});
        (column > 0 && column < last ? mesh.inner_cells : mesh.outer_cells).push_back(cell);
    }
    const int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    add_patches(mesh, right, last, left, 0);
    add_patches(mesh, left, 0, right, size);
    return mesh;
}

} // namespace fv

#endif
