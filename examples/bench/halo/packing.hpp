// The host loops of the hand-written exchanges.
#ifndef BENCH_PACKING_HPP
#define BENCH_PACKING_HPP

#include "device/device.hpp"
#include "halo/messages.hpp"

#include <cstring>

namespace bench {

template <Way way>
inline void move_run(double *__restrict field, double *__restrict buffer, int64_t count) {
    std::memcpy(way == Way::pack ? buffer : field, way == Way::pack ? field : buffer, count * sizeof(double));
}

// A literal `width` turns the short rows of a thin face into plain moves; 0 stands for any other.
template <Way way, int width>
inline void move_rows(const Region &box, double *field, double *buffer, Range rows) {
    const int64_t run = width ? width : box.shape[2], per_plane = box.shape[1], edge = box.edge;
    buffer += rows.begin * run;
    int64_t plane = rows.begin / per_plane, row = rows.begin % per_plane;
    for (int64_t left = rows.end - rows.begin; left > 0; ++plane, row = 0) {
        const int64_t here = left < per_plane - row ? left : per_plane - row;
        double *first = field + box.first + (plane * edge + row) * edge;
        for (int64_t j = 0; j < here; ++j)
            move_run<way>(first + j * edge, buffer + j * run, run);
        buffer += here * run;
        left -= here;
    }
}

template <Way way>
inline void move_part(const Part &part, double *whole_buffer, Range units) {
    const Region &region = *part.region;
    double *field = part.field, *buffer = whole_buffer + part.offset;
    if (!region.list.empty()) {
        const int32_t *list = region.list.data();
#pragma GCC unroll 4
        for (int64_t k = units.begin; k < units.end; ++k) {
            if constexpr (way == Way::pack)
                buffer[k] = field[list[k]];
            else
                field[list[k]] = buffer[k];
        }
    } else if (region.is_range()) {
        move_run<way>(field + region.first + units.begin, buffer + units.begin, units.end - units.begin);
    } else {
        switch (region.unit()) {
        case 1: move_rows<way, 1>(region, field, buffer, units); break;
        case 3: move_rows<way, 3>(region, field, buffer, units); break;
        case 16: move_rows<way, 16>(region, field, buffer, units); break;
        default: move_rows<way, 0>(region, field, buffer, units);
        }
    }
}

// This thread's share of a message; Thread{} takes all of it.
template <Way way>
inline void move_share(const Message &message, double *buffer, Thread me) {
    for (const Part &part : message.parts)
        move_part<way>(part, buffer, me.share(part.region->units()));
}

template <Way way>
inline void move_share(const Messages &messages, double *buffer, Thread me) {
    for (const Message &message : messages.list)
        move_share<way>(message, buffer, me);
}

} // namespace bench

#endif
