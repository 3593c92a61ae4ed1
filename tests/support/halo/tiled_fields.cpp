#include "tiled_fields.hpp"

#include "../run.hpp"

#include <algorithm>
#include <cstring>

namespace hytest {
namespace {

template <typename T>
void put(unsigned char *to, T value) {
    std::memcpy(to, &value, sizeof value);
}

void write_value(unsigned char *to, hy_type type, double value) {
    if (type == HY_I16)
        put(to, static_cast<int16_t>(value));
    else if (type == HY_I64)
        put(to, static_cast<int64_t>(value));
    else if (type == HY_F32)
        put(to, static_cast<float>(value));
    else if (type == HY_C32)
        put(to, std::array<float, 2>{static_cast<float>(value), static_cast<float>(2 * value)});
    else
        put(to, value);
}

int determinant(const Origin &origin) {
    std::array<int, HY_MAX_DIMS> axis = origin.axis;
    int product = 1;
    for (int a = 0; a < HY_MAX_DIMS; a++)
        for (product *= origin.sign[a]; axis[a] != a; product = -product)
            std::swap(axis[a], axis[axis[a]]);
    return product;
}

} // namespace

hy_box TiledFields::points_of(size_t field, size_t tile) const {
    hy_box box = tiling_.tiles[tile].frame;
    for (int axis = 0; axis < tiling_.grid.dims && box.count[0] > 0; axis++)
        box.count[axis] += descriptors_[field].staggered >> axis & 1;
    return box;
}

// Returns the elements of the block. Until the array exists, its `data` is an offset.
int64_t TiledFields::lay_out(size_t field, size_t tile, int64_t first_element, Random &own) {
    const int dims = tiling_.grid.dims, components = descriptors_[field].components;
    const hy_box box = points_of(field, tile);
    const int margin = box.count[0] > 0 && own.one_in(3) ? 1 : 0;
    hy_field block = hy_field_of(nullptr, descriptors_[field].type, 1);
    block.components = components;
    block.staggered = descriptors_[field].staggered;
    block.space = place_.space;
    block.stream = place_.stream;
    block.column_major = own.between(0, 1);
    Spot strides{};
    for (int k = 0; k < dims; k++) {
        const int axis = block.column_major != 0 ? k : dims - 1 - k;
        strides[axis] = block.points;
        block.points *= box.count[axis] + 2 * margin;
        block.extents[axis] = margin * (box.count[axis] + 2);
        block.origin[axis] = margin * (1 - box.first[axis]);
    }
    block.component_stride = block.points > 1 && own.one_in(3) ? block.points : 0;
    for (int64_t k = 0; k < cells_of(box, dims) * components; k++) {
        int64_t point = 0;
        for (int64_t axis = 0, rest = k / components; axis < dims; rest /= box.count[axis++])
            point += (rest % box.count[axis] + margin) * strides[axis];
        fields_[field].places[fields_[field].starts[tile] + k] =
            first_element +
            (block.component_stride > 0 ? k % components * block.points + point : point * components + k % components);
    }
    fields_[field].blocks.push_back(block);
    return block.points * components;
}

void TiledFields::add(const hy_field &like, const std::vector<hy_component> &roles, Random &own) {
    const size_t number = fields_.size(), element = element_size(like.type);
    descriptors_.push_back(like);
    Field &field = fields_.emplace_back();
    field.roles = roles;
    Indices firsts{0};
    const uint64_t usual_layout = own.next();
    for (size_t tile = 0; tile < tiling_.tiles.size(); tile++) {
        field.starts.push_back(static_cast<int64_t>(field.values.size()));
        field.values.resize(field.values.size() +
                            cells_of(points_of(number, tile), tiling_.grid.dims) * like.components);
        field.places.resize(field.values.size(), -1);
        Random layout(own.one_in(2) ? usual_layout : own.next());
        if (tiling_.tiles[tile].rank == rank())
            firsts.push_back(firsts.back() + lay_out(number, tile, firsts.back(), layout) + 1);
    }
    field.array = std::make_unique<Array>(place_, firsts.back() * element);
    for (size_t block = 0; block < field.blocks.size(); block++)
        field.blocks[block].data = field.array->data() + firsts[block] * element;

    hy_field whole = hy_field_of_blocks(field.blocks.data(), static_cast<int>(field.blocks.size()), like.type);
    if (field.blocks.size() == 1 && own.one_in(2))
        whole = field.blocks[0];
    whole.components = like.components;
    whole.staggered = like.staggered;
    whole.depth = like.depth;
    whole.sides = like.sides;
    whole.faces_only = like.faces_only;
    whole.roles = roles.empty() ? nullptr : field.roles.data();
    descriptors_.back() = whole;
    ties_.clear();
}

void TiledFields::add_random(Random &shared, Random &own) {
    const hy_grid &grid = tiling_.grid;
    const int all_axes = (1 << grid.dims) - 1, all_sides = (1 << 2 * grid.dims) - 1;
    const int deepest = tiling_.patches ? 2
                                        : std::max(*std::max_element(grid.low, grid.low + grid.dims),
                                                   *std::max_element(grid.high, grid.high + grid.dims));
    hy_field like = hy_field_of(nullptr, shared.pick<hy_type>({HY_I16, HY_I64, HY_F32, HY_F64, HY_F64, HY_C32}), 0);
    like.depth = shared.one_in(3) ? shared.between(0, deepest) : 0;
    like.sides = shared.one_in(4) ? shared.between(0, all_sides) : 0;
    like.faces_only = shared.one_in(4) ? 1 : 0;
    like.staggered = tiling_.patches ? shared.between(0, 1) * all_axes : shared.between(0, all_axes);
    hy_component role{shared.pick<hy_role>({HY_VECTOR, HY_VECTOR, HY_PSEUDOVECTOR, HY_AXIS_SCALAR}), 0,
                      shared.one_in(2) ? 0 : shared.between(0, all_sides), 0, 0};
    std::vector<hy_component> roles;
    const int form = shared.between(0, 3), levels = shared.pick<int>({1, 1, 2, 9});
    if (form == 0) {
        like.components = shared.between(1, 3);
    } else if (form == 1) {
        like.type = shared.one_in(2) ? HY_F32 : HY_F64;
        like.components = grid.dims;
        for (int axis = 0; axis < grid.dims; axis++)
            roles.push_back({HY_COORDINATE, axis, 0, -3.0 - axis, 4.5});
    } else if (form == 2) {
        roles.push_back({HY_SCALAR, 0, role.odd_walls, 0, 0});
        for (role.axis = 0; role.axis < std::max(grid.dims, 3); role.axis++)
            roles.push_back(role);
        like.components = static_cast<int>(roles.size());
    }
    for (role.axis = 0; role.axis < grid.dims && form == 3; role.axis++) {
        like.components = levels;
        like.staggered = 1 << role.axis;
        add(like, std::vector<hy_component>(levels, role), own);
    }
    if (form != 3)
        add(like, roles, own);
}

bool TiledFields::has_complex() const {
    return std::any_of(descriptors_.begin(), descriptors_.end(), [](const hy_field &f) { return f.type == HY_C32; });
}

TiledFields::Tie TiledFields::tie(size_t field, int64_t ghost, int component, const Origin &origin) const {
    const std::vector<hy_component> &roles = fields_[field].roles;
    const hy_component role = roles.empty() ? hy_component{} : roles[component];
    Tie result{field, field, ghost, 0, 1, 0};
    if (role.role != HY_SCALAR && role.role != HY_COORDINATE) { // add_random lists partners in the order of their axes
        const int further = origin.axis[role.axis] - role.axis;
        if (roles[0].role == HY_SCALAR)
            component += further;
        else
            result.owner_field += further;
        result.sign = role.role == HY_AXIS_SCALAR ? 1 : origin.sign[role.axis];
        result.sign *= role.role == HY_PSEUDOVECTOR ? determinant(origin) : 1;
    }
    for (const int side : origin.crossed) {
        const bool periodic = tiling_.grid.periodic[side / 2] != 0, high = side % 2 != 0;
        const bool moves = role.role == HY_COORDINATE && role.axis == side / 2;
        if (moves)
            result.shift +=
                result.sign * (periodic ? (high ? 1 : -1) * (role.high - role.low) : 2 * (high ? role.high : role.low));
        if (!periodic && (moves || (role.odd_walls >> side & 1) != 0))
            result.sign = -result.sign;
    }
    const hy_box box = points_of(result.owner_field, origin.tile);
    for (int axis = tiling_.grid.dims - 1; axis >= 0; axis--)
        result.owner = result.owner * box.count[axis] + (origin.spot[axis] >> 1) - box.first[axis];
    result.owner =
        fields_[result.owner_field].starts[origin.tile] + result.owner * descriptors_[field].components + component;
    return result;
}

void TiledFields::tie_all() {
    for (size_t field = 0; field < fields_.size(); field++) {
        const hy_field &described = descriptors_[field];
        for (size_t tile = 0; tile < tiling_.tiles.size(); tile++) {
            const hy_box box = points_of(field, tile);
            for (int64_t point = 0; point < cells_of(box, tiling_.grid.dims); point++) {
                Spot spot{};
                for (int64_t axis = 0, rest = point; axis < tiling_.grid.dims; rest /= box.count[axis++])
                    spot[axis] = 2 * (box.first[axis] + rest % box.count[axis]) + 1 - (described.staggered >> axis & 1);
                const std::optional<Origin> origin = tiling_.origin_of(tile, spot, described);
                for (int c = 0; c < described.components && origin; c++)
                    ties_.push_back(
                        tie(field, fields_[field].starts[tile] + point * described.components + c, c, *origin));
            }
        }
    }
}

void TiledFields::transfer(bool forward, hy_op op) {
    if (ties_.empty())
        tie_all();
    for (const Tie &tied : ties_) {
        double &ghost = fields_[tied.ghost_field].values[tied.ghost],
               &owner = fields_[tied.owner_field].values[tied.owner];
        const double from = forward ? owner : ghost, shift = forward ? tied.shift : -tied.sign * tied.shift;
        const double value = shift == 0 ? tied.sign * from : shift + tied.sign * from;
        if (forward)
            ghost = value;
        else
            owner = op == HY_SUM ? owner + value : std::max(owner, value);
    }
    paint();
}

void TiledFields::paint() {
    for (size_t f = 0; f < fields_.size(); f++) {
        const Field &field = fields_[f];
        const size_t element = element_size(descriptors_[f].type);
        unsigned char *image = field.array->image();
        for (size_t k = 0; k < field.values.size(); k++)
            if (field.places[k] >= 0)
                write_value(image + field.places[k] * element, descriptors_[f].type, field.values[k]);
    }
}

void TiledFields::fill() {
    for (Field &field : fields_) {
        Random random(++step_);
        for (double &value : field.values)
            value = 16 * random.between(1, 15) + 1;
    }
    paint();
    for (const Field &field : fields_)
        field.array->store();
}

std::string TiledFields::differences() {
    std::string text;
    for (size_t f = 0; f < fields_.size(); f++)
        if (const std::string found = fields_[f].array->differences(); !found.empty())
            text += "field " + std::to_string(f) + ": " + found + "; ";
    return text;
}

} // namespace hytest
