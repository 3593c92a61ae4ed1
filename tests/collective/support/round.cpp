#include "round.hpp"

#include "run.hpp"

#include <algorithm>
#include <cstring>

namespace hytest {
namespace {

constexpr int all_ranks = -1;

size_t size_of(const hy_field &field) {
    return element_size(field.type, field.element_bytes);
}

// Gives `field` an array with this many points, all poison.
std::unique_ptr<Array> lay_out(hy_field &field, const Place &place, int64_t points, Layout layout) {
    int64_t elements = points * field.components;
    if (layout == Layout::padded) {
        field.strides[0] = field.components + 2;
        elements = points * field.strides[0];
    } else if (layout == Layout::planes) {
        field.component_stride = points + 3;
        elements = field.components * field.component_stride;
    }
    auto array = std::make_unique<Array>(place, static_cast<size_t>(elements) * size_of(field));
    field.data = points > 0 ? array->data() : nullptr;
    field.points = points;
    field.space = place.space;
    field.stream = place.stream;
    return array;
}

int64_t element_at(const hy_field &field, int64_t point, int component) {
    if (field.component_stride > 1)
        return point + component * field.component_stride;
    return point * std::max<int64_t>(field.strides[0], field.components) + component;
}

hy_operation operation_of(const Case &shape, const int64_t *counts, const int64_t *recv_counts, int64_t *found) {
    switch (shape.kind) {
    case HY_ALLREDUCE: return hy_allreduce(shape.op);
    case HY_REDUCE: return hy_reduce(shape.op, shape.root);
    case HY_REDUCE_SCATTER: return hy_reduce_scatter(shape.op, counts);
    case HY_ALLGATHER: return shape.counts == Counts::discovered ? hy_allgather_discover(found) : hy_allgather(counts);
    case HY_BROADCAST: return hy_broadcast(shape.root);
    default: return hy_alltoall(counts, recv_counts);
    }
}

std::string compare_all(const std::vector<std::unique_ptr<Array>> &arrays, const char *role) {
    for (size_t field = 0; field < arrays.size(); field++)
        if (const std::string wrong = arrays[field]->differences(); !wrong.empty())
            return role + std::to_string(field) + ": " + wrong;
    return "";
}

} // namespace

Round::Round(const Case &shape, const Place &from, const Place &to, int64_t step, MPI_Comm comm)
    : case_(shape), step_(step) {
    if (PMPI_Comm_rank(comm, &rank_) != MPI_SUCCESS || PMPI_Comm_size(comm, &ranks_) != MPI_SUCCESS)
        die("a round was given a bad communicator");
    case_.root %= ranks_;
    for (int field = 0; field < shape.fields; field++)
        add_field(field, from, to);
    if (from.device != nullptr && shape.delay > 0)
        from.device->delay(from.stream, shape.delay);
    refill();
    found.assign(counts.size(), -1);
    const bool uneven = shape.counts == Counts::uneven;
    operation =
        operation_of(case_, uneven ? counts.data() : nullptr, uneven ? recv_counts.data() : nullptr, found.data());
}

// The points of the block that goes from one rank to another.
int64_t Round::count(int field, int from, int to) const {
    const int64_t points = case_.points_of(field);
    if (case_.counts == Counts::even)
        return points;
    if (case_.kind == HY_ALLTOALL && case_.in_place && from > to)
        std::swap(from, to);
    const uint64_t draw =
        formula(case_.kind == HY_REDUCE_SCATTER ? 0 : from, case_.kind == HY_ALLGATHER ? 0 : to, step_ * 1000 + field);
    return draw % 5 == 0 ? 0 : static_cast<int64_t>(draw / 5 % static_cast<uint64_t>(2 * points + 1));
}

// Where that block starts in the sender's input.
int64_t Round::offset(int field, int from, int to) const {
    int64_t points = 0;
    for (int r = 0; r < to; r++)
        points += count(field, from, r);
    return points;
}

// Where the block from a rank starts in this rank's result.
int64_t Round::gathered(int field, int from) const {
    int64_t points = 0;
    for (int r = 0; r < from; r++)
        points += count(field, r, rank_);
    return points;
}

void Round::add_field(int field, const Place &from, const Place &to) {
    const bool cut_input = case_.kind == HY_REDUCE_SCATTER || case_.kind == HY_ALLTOALL;
    const bool cut_result = case_.kind == HY_ALLGATHER || case_.kind == HY_ALLTOALL;
    const int64_t given = cut_input ? offset(field, rank_, ranks_) : count(field, rank_, rank_);
    const int64_t taken = cut_result ? gathered(field, ranks_) : count(field, rank_, rank_);
    for (int r = 0; r < ranks_; r++) {
        counts.push_back(cut_input ? count(field, rank_, r) : count(field, r, rank_));
        recv_counts.push_back(count(field, r, rank_));
    }

    hy_field like = hy_field_of(nullptr, case_.type, 0);
    like.components = case_.components_of(field);
    if (case_.mixed_types && !case_.reduces())
        like.type = static_cast<hy_type>(HY_BYTES + (case_.type - HY_BYTES + 7 * field) % HY_F64_LOC);
    like.element_bytes = like.type == HY_BYTES ? case_.element_bytes : 0;

    const bool whole = case_.in_place && case_.kind == HY_ALLGATHER;
    inputs.push_back(like);
    inputs_.push_back(lay_out(inputs.back(), from, whole ? taken : given, case_.input_layout));
    if (!case_.in_place) {
        results.push_back(like);
        results_.push_back(lay_out(results.back(), to, taken + case_.spare, case_.result_layout));
    }
}

void Round::refill() {
    fills_++;
    for (int field = 0; field < case_.fields; field++) {
        Array &array = *inputs_[field];
        const bool whole = case_.in_place && case_.kind == HY_ALLGATHER;
        if (case_.kind != HY_BROADCAST || rank_ == case_.root)
            write(array, inputs[field], whole ? gathered(field, rank_) : 0, field, rank_, 0,
                  whole ? count(field, rank_, rank_) : inputs[field].points);
        array.store();
    }
}

void Round::spoil_inputs() {
    for (const auto &array : inputs_) {
        array->snapshot();
        std::memset(array->image(), poison, array->size());
        array->store();
    }
}

// Writes points of one rank's input, or of the reduction of all, into an array's image from point `at`.
void Round::write(Array &array, const hy_field &view, int64_t at, int field, int from, int64_t first,
                  int64_t points) const {
    const size_t size = size_of(view);
    const bool lone_logical = ranks_ == 1 && (case_.op == HY_LAND || case_.op == HY_LOR);
    const auto give = [&](void *to, int rank, int64_t point, int component) {
        const uint64_t number = formula(point * ranks_ + rank, component, (fills_ << 32) + step_ * 1000 + field);
        if (!case_.reduces() || lone_logical)
            write_element(to, view.type, size, case_.reduces() ? number % 2 : number);
        else
            write_operand(to, view.type, size, case_.op, number);
    };
    for (int64_t point = 0; point < points; point++) {
        for (int component = 0; component < view.components; component++) {
            unsigned char *to = array.image() + static_cast<size_t>(element_at(view, at + point, component)) * size;
            give(to, std::max(from, 0), first + point, component);
            for (int r = 1; from == all_ranks && r < ranks_; r++) {
                hy_f64_loc other{};
                give(&other, r, first + point, component);
                combine(to, &other, view.type, size, case_.op);
            }
        }
    }
}

void Round::expect(int field) {
    Array &array = *(case_.in_place ? inputs_ : results_)[field];
    const hy_field &view = (case_.in_place ? inputs : results)[field];
    const int64_t points = count(field, rank_, rank_);
    if (case_.kind == HY_ALLREDUCE || (case_.kind == HY_REDUCE && rank_ == case_.root)) {
        write(array, view, 0, field, all_ranks, 0, points);
    } else if (case_.kind == HY_REDUCE_SCATTER) {
        const int64_t first = offset(field, rank_, rank_);
        write(array, view, case_.in_place ? first : 0, field, all_ranks, first, points);
    } else if (case_.kind == HY_BROADCAST) {
        write(array, view, 0, field, case_.root, 0, points);
    } else if (case_.kind != HY_REDUCE) {
        for (int r = 0; r < ranks_; r++)
            write(array, view, gathered(field, r), field, r, case_.kind == HY_ALLTOALL ? offset(field, r, rank_) : 0,
                  count(field, r, rank_));
    }
}

Array &Round::expected() {
    expect(0);
    return *(case_.in_place ? inputs_ : results_).front();
}

hy_status Round::exchange(hy_collective *coll, hy_team team) const {
    return hy_collective_exchange(coll, team, operation, inputs.data(), case_.in_place ? nullptr : results.data(),
                                  case_.fields);
}

hy_status Round::begin(hy_collective *coll, hy_team team) const {
    return hy_collective_begin(coll, team, operation, inputs.data(), case_.in_place ? nullptr : results.data(),
                               case_.fields);
}

std::string Round::differences() {
    if (!case_.in_place)
        spoil_inputs();
    for (int field = 0; field < case_.fields; field++) {
        expect(field);
        const Array &array = *(case_.in_place ? inputs_ : results_)[field];
        if (array.place().memory == HY_MEMORY_PINNED && !array.differences_on_host().empty())
            return "the host saw a pinned result before it was complete: " + array.differences_on_host();
    }
    if (case_.counts == Counts::discovered && found != counts)
        return "the counts that were found are wrong";
    return changes();
}

std::string Round::changes() {
    const std::string wrong = compare_all(results_, "result ");
    return wrong.empty() ? compare_all(inputs_, "input ") : wrong;
}

} // namespace hytest
