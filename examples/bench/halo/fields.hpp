// The arrays of a halo case, with the formula that fills and checks them.
#ifndef BENCH_FIELDS_HPP
#define BENCH_FIELDS_HPP

#include "core/method.hpp"
#include "halo/pattern.hpp"

#include <halyard/space.h>

namespace bench {

// Fields of doubles, one after another. Each round rewrites the points that are sent.
class Fields : public Workload {
public:
    const Pattern &pattern;
    const int count;
    const int64_t pitch; // from one field to the next

    double *field(int f) const { return base_ + f * pitch; }

    // The descriptors that Halyard takes.
    std::vector<hy_field> describe() const;

    bool verify(int64_t step) override;

protected:
    Fields(const Pattern &of, int fields, int rank);

    // Field f at ghosts_.
    virtual std::vector<double> read_ghosts(int f) = 0;

    int rank_;
    std::vector<int32_t> sent_;   // ascending, each point once
    std::vector<int32_t> ghosts_; // in the order of the receives
    double *base_ = nullptr;
    hy_space *space_ = nullptr;
    void *stream_ = nullptr;
};

class HostFields : public Fields {
public:
    // From the pool of `space`, if one is given.
    HostFields(const Pattern &of, int fields, int rank, hy_space *space = nullptr);
    HostFields(const HostFields &) = delete;
    HostFields &operator=(const HostFields &) = delete;
    ~HostFields() override;

    void rewrite(Thread me, int64_t step) override;

private:
    std::vector<double> read_ghosts(int f) override;

    std::vector<double> values_;
};

} // namespace bench

#endif
