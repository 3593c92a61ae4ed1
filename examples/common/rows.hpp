// A sparse matrix in an executor's space.
#ifndef HALYARD_EXAMPLES_ROWS_HPP
#define HALYARD_EXAMPLES_ROWS_HPP

#include "executor.hpp"
#include "sparse.hpp"

namespace example {
inline namespace EXAMPLE_FLAVOUR {

// What a loop's body gets of the matrix.
template <class Scalar>
struct RowsView {
    const Index *starts, *columns;
    const Scalar *values;

    // Adds in the order of the entries.
    ANYWHERE Scalar times(int64_t row, const Scalar *x) const {
        Scalar sum{};
        for (Index k = starts[row]; k < starts[row + 1]; k++)
            sum = sum + values[k] * x[columns[k]];
        return sum;
    }
};

template <class Scalar>
class Rows {
public:
    Rows(const Executor &on, const Csr &pattern, const std::vector<Scalar> &values)
        : starts_(on, pattern.starts), columns_(on, pattern.columns), values_(on, values) {}

    RowsView<Scalar> view() const { return {starts_.data(), columns_.data(), values_.data()}; }

private:
    Array<Index> starts_, columns_;
    Array<Scalar> values_;
};

} // namespace EXAMPLE_FLAVOUR
} // namespace example

#endif
