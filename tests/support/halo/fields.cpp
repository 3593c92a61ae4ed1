#include "fields.hpp"

#include "../run.hpp"

#include <algorithm>
#include <cstring>

namespace hytest {
namespace {

Storage storage_of(int64_t points, int components, const Layout &layout) {
    const int64_t along = (layout.planar ? 1 : components) + layout.gap;
    const int64_t plane = (points + layout.origin) * along;
    Storage storage{sequence(layout.origin * along, points, along), 1, plane};
    if (layout.planar) {
        storage.component_stride = plane + layout.gap;
        storage.elements = storage.component_stride * components;
    }
    return storage;
}

// Joins copies that adjoin, since sanitizers make each call of memcpy slow. The last is made when this object goes.
class Copier {
public:
    Copier() = default;
    Copier(const Copier &) = delete;
    Copier &operator=(const Copier &) = delete;
    ~Copier() { flush(); }

    void copy(unsigned char *to, const unsigned char *from, size_t bytes) {
        if (to != to_ + bytes_ || from != from_ + bytes_) {
            flush();
            to_ = to;
            from_ = from;
        }
        bytes_ += bytes;
    }

private:
    void flush() {
        if (bytes_ == 4)
            std::memcpy(to_, from_, 4);
        else if (bytes_ == 8)
            std::memcpy(to_, from_, 8);
        else if (bytes_ > 0)
            std::memcpy(to_, from_, bytes_);
        bytes_ = 0;
    }

    unsigned char *to_ = nullptr;
    const unsigned char *from_ = nullptr;
    size_t bytes_ = 0;
};

} // namespace

Kind random_kind(Random &random) {
    Kind kind;
    kind.type = static_cast<hy_type>(random.between(HY_BYTES, HY_F64_LOC));
    kind.components = random.pick<int>({1, 1, 1, 2, 3, 5, 9});
    kind.element_bytes = kind.type == HY_BYTES ? random.pick<int>({0, 1, 3, 8, 12, 24, 67}) : 0;
    return kind;
}

Layout random_layout(Random &random) {
    return {random.one_in(3), random.pick<int>({0, 0, 0, 1, 3}), random.pick<int>({0, 0, 2}), false};
}

Fields::Fields(const Place &place, const Pattern &pattern, const std::vector<Kind> &kinds, int64_t salt)
    : Fields(place, salt) {
    for (const Kind &kind : kinds)
        add(pattern, kind);
}

void Fields::add(const Pattern &pattern, const Kind &kind, const Layout &layout) {
    const int64_t points = pattern.points[rank()];
    Layout own = layout;
    own.planar = layout.planar && points > 1; // a plane of one point would read as "adjacent"
    std::vector<Storage> storages{storage_of(points, kind.components, own)};
    hy_field shape = hy_field_of(nullptr, kind.type, points + layout.origin);
    shape.origin[0] = layout.origin;
    shape.component_stride = own.planar ? storages[0].component_stride : 0;
    shape.strides[0] = layout.gap == 0 ? 0 : (own.planar ? 1 : kind.components) + layout.gap;
    if ((kind.separate_ghosts >> rank() & 1U) != 0) {
        // Where the array has gaps, the ghosts' has others, and the other order; else it takes the defaults.
        const Layout theirs{own.planar != (layout.gap != 0) && points > 1, 2 * layout.gap, 0, false};
        storages.push_back(storage_of(points, kind.components, theirs));
        shape.ghost_points = points;
        if (layout.gap != 0) {
            shape.ghost_stride = (theirs.planar ? 1 : kind.components) + theirs.gap;
            shape.ghost_component_stride = storages[1].component_stride;
        }
    }
    add(pattern, kind, shape, storages, layout.stream_allocated);
}

void Fields::add(const Pattern &pattern, const Kind &kind, hy_field shape, const std::vector<Storage> &storages,
                 bool stream_allocated) {
    const size_t element = element_size(kind.type, kind.element_bytes);
    Field field{pattern, kind, storages, {}, std::vector<Bytes>(2 * pattern.points.size())};
    for (const Storage &storage : storages)
        field.arrays.push_back(std::make_unique<Array>(place_, storage.elements * element, stream_allocated));
    for (int r = 0; r < ranks(); r++)
        for (const size_t which : {2 * static_cast<size_t>(r), field.ghosts_of(r)})
            field.values[which].resize(pattern.points[r] * kind.components * element);
    shape.data = storages[0].elements > 0 ? field.arrays[0]->data() : nullptr;
    shape.ghosts = storages.size() > 1 ? field.arrays[1]->data() : nullptr;
    shape.type = kind.type;
    shape.components = kind.components;
    shape.element_bytes = kind.element_bytes;
    shape.space = place_.space;
    shape.stream = place_.stream;
    descriptors_.push_back(shape);
    fields_.push_back(std::move(field));
}

void Fields::Field::paint() {
    const size_t element = element_size(kind.type, kind.element_bytes);
    Copier copier;
    for (size_t k = 0; k < arrays.size(); k++) {
        const unsigned char *from = values[2 * static_cast<size_t>(rank()) + k].data();
        unsigned char *image = arrays[k]->image();
        for (const int64_t offset : storages[k].offsets)
            for (int c = 0; c < kind.components; c++, from += element)
                copier.copy(image + (offset + c * storages[k].component_stride) * element, from, element);
    }
}

void Fields::Field::transfer(bool forward, hy_op op) {
    const size_t element = element_size(kind.type, kind.element_bytes);
    const size_t point = element * static_cast<size_t>(kind.components);
    const std::vector<Bytes> before = values;
    for (const Edge &edge : pattern.edges) {
        const size_t owners = 2 * static_cast<size_t>(edge.from);
        const size_t ghosts = ghosts_of(edge.to);
        Copier copier;
        for (size_t k = 0; k < edge.sent.size(); k++) {
            const size_t owner = edge.sent[k] * point;
            const size_t ghost = edge.received[k] * point;
            unsigned char *to = forward ? &values[ghosts][ghost] : &values[owners][owner];
            const unsigned char *from = forward ? &before[owners][owner] : &before[ghosts][ghost];
            if (op == HY_REPLACE)
                copier.copy(to, from, point);
            else
                for (size_t at = 0; at < point; at += element)
                    combine(to + at, from + at, kind.type, element, op);
        }
    }
    paint();
}

void Fields::fill() {
    advance();
    store();
}

void Fields::advance() {
    for (Field &field : fields_) {
        step_++;
        for (size_t which = 0; which < field.values.size(); which++) {
            Bytes &values = field.values[which];
            write_elements(values.data(), values.size(), field.kind.type, formula(0, static_cast<int>(which), step_));
        }
        field.paint();
    }
}

void Fields::store() {
    for (Field &field : fields_)
        for (const auto &array : field.arrays)
            array->store();
}

void Fields::expect_exchange() {
    for (Field &field : fields_)
        field.transfer(true, HY_REPLACE);
}

void Fields::expect_accumulation(hy_op op) {
    for (Field &field : fields_)
        field.transfer(false, op);
}

void Fields::snapshot() {
    for (Field &field : fields_)
        for (const auto &array : field.arrays)
            array->snapshot();
}

std::string Fields::differences() {
    std::string text;
    for (size_t f = 0; f < fields_.size(); f++)
        for (size_t k = 0; k < fields_[f].arrays.size(); k++)
            if (const std::string found = fields_[f].arrays[k]->differences(); !found.empty())
                text += "field " + std::to_string(f) + (k == 0 ? ": " : "'s ghosts: ") + found + "; ";
    return text;
}

std::string Fields::differences_from_old_or_new() {
    for (Field &field : fields_) {
        const size_t element = element_size(field.kind.type, field.kind.element_bytes);
        std::vector<Bytes> old;
        for (const auto &array : field.arrays)
            old.emplace_back(array->image(), array->image() + array->size());
        field.transfer(true, HY_REPLACE);
        for (size_t k = 0; k < old.size(); k++) {
            const Bytes found = fetch(place_, field.arrays[k]->data(), old[k].size());
            unsigned char *image = field.arrays[k]->image();
            Copier copier;
            for (size_t at = 0; at < found.size(); at += element)
                if (std::mismatch(&found[at], &found[at] + element, &old[k][at]).first == &found[at] + element)
                    copier.copy(image + at, &found[at], element);
        }
    }
    return differences();
}

} // namespace hytest
