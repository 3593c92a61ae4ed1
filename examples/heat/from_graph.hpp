// halyard-heat --graph: the steps are captured once, exchanges included, and the host only launches them.
#ifndef HALYARD_EXAMPLES_HEAT_FROM_GRAPH_HPP
#define HALYARD_EXAMPLES_HEAT_FROM_GRAPH_HPP

#include "../common/graph.hpp"
#include "../common/loops.hpp"
#include "stencil.hpp"

namespace heat {

inline void evolve_from_graph(const example::Executor &on, hy_halo *halo, const hy_box &box, int64_t steps,
                              example::Array<double> &field) {
    const Frame frame(box);
    const hy_box cells{{0, 0, 0}, {box.count[0], box.count[1], box.count[2]}};
    example::Array<double> spare(on, frame.points);
    const auto step = [&] {
        const hy_field u = field.field(HY_F64);
        HY_CHECK(hy_halo_exchange(halo, hy_solo(), &u, 1));
        example::for_each_cell<diffuse>(on, cells, frame, field.data(), spare.data());
        std::swap(field, spare);
    };

    // A graph has its arrays' addresses in it, so it takes two steps, after which they are back in their places.
    const auto two_steps = example::capture(on, [&] {
        step();
        step();
    });
    for (int64_t pair = 0; pair < steps / 2; pair++)
        two_steps();
    if (steps % 2 == 1)
        step();
}

} // namespace heat

#endif
