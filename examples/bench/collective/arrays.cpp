#include "collective/arrays.hpp"

#include <new>

namespace bench {
namespace {

bool cuts_input(hy_kind kind) {
    return kind == HY_REDUCE_SCATTER || kind == HY_ALLTOALL;
}
bool cuts_result(hy_kind kind) {
    return kind == HY_ALLGATHER || kind == HY_ALLTOALL;
}

int block_of(hy_kind kind, int64_t bytes, int ranks) {
    const int64_t blocks = cuts_input(kind) || cuts_result(kind) ? ranks : 1;
    return static_cast<int>(std::max<int64_t>(1, bytes / int64_t{sizeof(double)} / blocks));
}

// Is values[i] equal to first + i * slope throughout?
bool is_line(const double *values, int count, double first, double slope) {
    for (int i = 0; i < count; ++i)
        if (values[i] != first + i * slope)
            return false;
    return true;
}

} // namespace

std::shared_ptr<double> allocate_doubles(Session &session, int64_t count) {
    if (session.device)
        return session.device->array<double>(count);
    static constexpr std::align_val_t alignment{128};
    return {static_cast<double *>(operator new(count * sizeof(double), alignment)),
            [](double *block) { operator delete(block, alignment); }};
}

hy_field field_in(const Session &session, double *data, int64_t points) {
    hy_field field = hy_field_of(data, HY_F64, points);
    if (session.device) {
        field.space = session.device->space();
        field.stream = session.device->stream();
    }
    return field;
}

Arrays::Arrays(Session &session, const hy_operation &operation, int64_t bytes, int arrays)
    : kind(operation.kind), minima(kind == HY_ALLREDUCE && operation.op == HY_MIN), count(arrays),
      block(block_of(kind, bytes, session.ranks)),
      input_points(int64_t{block} * (cuts_input(kind) ? session.ranks : 1)),
      result_points(int64_t{block} * (cuts_result(kind) ? session.ranks : 1)), session_(session),
      inputs_(allocate_doubles(session, arrays * (input_points + gap))),
      results_(allocate_doubles(session, arrays * (result_points + gap))) {}

// All arrays, gaps included, are one ramp.
void Arrays::rewrite(Thread me, int64_t step) {
    const double base = stamp(session_.rank, 0, step);
    const int64_t points = count * (input_points + gap) - gap;
    double *values = inputs_.get();
    if (session_.device) {
        session_.device->write(values, nullptr, points, base);
        session_.device->finish();
        return;
    }
    const Range mine = me.share(points);
    for (auto i = static_cast<int>(mine.begin); i < mine.end; ++i)
        values[i] = base + i;
}

bool Arrays::holds_expected(int a, const double *values, int64_t step) const {
    const int ranks = session_.ranks;
    const int64_t start = input(a) - input(0) + (cuts_input(kind) ? int64_t{session_.rank} * block : 0);
    const auto first_from = [&](int rank) { return stamp(rank, 0, step) + static_cast<double>(start); };
    if (kind == HY_BROADCAST)
        return is_line(values, block, first_from(0), 1);
    double sum = 0, least = first_from(0);
    for (int rank = 0; rank < ranks; ++rank) {
        sum += first_from(rank);
        least = std::min(least, first_from(rank));
        if (cuts_result(kind) && !is_line(values + int64_t{rank} * block, block, first_from(rank), 1))
            return false;
    }
    return cuts_result(kind) || is_line(values, block, minima ? least : sum, minima ? 1 : ranks);
}

bool Arrays::verify(int64_t step) {
    if (kind == HY_REDUCE && session_.rank != 0)
        return true;
    const double *values = result(0);
    std::vector<double> copy;
    if (session_.device) {
        copy.resize(result(count - 1) - result(0) + result_points);
        session_.device->copy(copy.data(), values, copy.size() * sizeof(double));
        session_.device->finish();
        values = copy.data();
    }
    for (int a = 0; a < count; ++a)
        if (!holds_expected(a, values + (result(a) - result(0)), step))
            return false;
    return true;
}

} // namespace bench
