#include "halo/fields.hpp"

#include <algorithm>

namespace bench {
namespace {

std::vector<int32_t> points_of(const std::vector<Link> &links) {
    std::vector<int32_t> points;
    for (const Link &link : links)
        for (int64_t k = 0; k < link.region.count; ++k)
            points.push_back(static_cast<int32_t>(link.region.at(k)));
    return points;
}

// Fields start on different cache sets, whatever their length.
int64_t padded(int64_t points) {
    return (points + 511) / 512 * 512 + 96;
}

} // namespace

Fields::Fields(const Pattern &of, int fields, int rank)
    : pattern(of), count(fields), pitch(padded(of.points)), rank_(rank), sent_(points_of(of.sends)),
      ghosts_(points_of(of.recvs)) {
    std::stable_sort(sent_.begin(), sent_.end());
    sent_.erase(std::unique(sent_.begin(), sent_.end()), sent_.end());
}

std::vector<hy_field> Fields::describe() const {
    std::vector<hy_field> fields;
    for (int f = 0; f < count; ++f) {
        fields.push_back(hy_field_of(field(f), HY_F64, pattern.points));
        fields.back().space = space_;
        fields.back().stream = stream_;
    }
    return fields;
}

bool Fields::verify(int64_t step) {
    for (int f = 0; f < count; ++f) {
        const std::vector<double> ghosts = read_ghosts(f);
        auto ghost = ghosts.begin();
        for (const Link &link : pattern.recvs) {
            const double base = stamp(link.peer, f, step);
            for (int64_t k = 0; k < link.source.count; ++k)
                if (*ghost++ != base + static_cast<double>(link.source.at(k)))
                    return false;
        }
    }
    return true;
}

HostFields::HostFields(const Pattern &of, int fields, int rank, hy_space *space)
    : Fields(of, fields, rank), values_(space ? 0 : count * pitch) {
    void *block = values_.data();
    if (space)
        HY_CHECK(hy_space_alloc(space, count * pitch * sizeof(double), HY_NO_STREAM, &block));
    space_ = space;
    base_ = static_cast<double *>(block);
    std::fill_n(base_, count * pitch, 0);
}

HostFields::~HostFields() {
    if (!space_)
        return;
    HY_CHECK(hy_space_free(space_, base_, HY_NO_STREAM));
    HY_CHECK(hy_space_trim(space_));
}

void HostFields::rewrite(Thread me, int64_t step) {
    const Range mine = me.share(static_cast<int64_t>(sent_.size()));
    for (int f = 0; f < count; ++f) {
        double *values = field(f);
        const double base = stamp(rank_, f, step);
        for (int64_t k = mine.begin; k < mine.end; ++k)
            values[sent_[k]] = base + sent_[k];
    }
}

std::vector<double> HostFields::read_ghosts(int f) {
    std::vector<double> values(ghosts_.size());
    std::transform(ghosts_.begin(), ghosts_.end(), values.begin(), [&](int32_t point) { return field(f)[point]; });
    return values;
}

} // namespace bench
