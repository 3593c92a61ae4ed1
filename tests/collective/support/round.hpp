// One collective round as collective.h defines it: the arguments, and what every array must hold afterwards.
#ifndef HYTEST_COLLECTIVE_ROUND_HPP
#define HYTEST_COLLECTIVE_ROUND_HPP

#include "array.hpp"
#include "oracle.hpp"

#include <memory>

namespace hytest {

enum class Counts { even, uneven, discovered };
enum class Layout { dense, padded, planes };

struct Case {
    hy_kind kind = HY_ALLREDUCE;
    Counts counts = Counts::even;
    hy_op op = HY_SUM;
    hy_type type = HY_F64;
    int64_t points = 5; // of a block; uneven blocks have 0 to twice as many, and further fields other numbers
    int components = 1;
    int element_bytes = 0;
    int fields = 1;
    bool mixed_types = false; // further fields of a move have other types and components
    int root = 0;
    bool in_place = false;
    Layout input_layout = Layout::dense, result_layout = Layout::dense;
    int64_t spare = 0; // points by which results are longer than needed
    double delay = 0;  // seconds for which a stream stalls before it writes the inputs

    bool phased = false;
    int threads = 1;

    bool reduces() const { return kind == HY_ALLREDUCE || kind == HY_REDUCE || kind == HY_REDUCE_SCATTER; }
    bool may_be_in_place() const { return counts != Counts::discovered; }
    int64_t points_of(int field) const { return field == 0 ? points : (points * (field % 4) + field % 3) / 2; }
    int components_of(int field) const { return components + (mixed_types ? field % 2 : 0); }
    std::string text() const;
};

// Each operation with each way to give its counts, and otherwise like `base`.
std::vector<Case> every_operation(const Case &base = Case());
// Each type with each operation defined on it.
std::vector<std::pair<hy_type, hy_op>> every_reduction();
// Equal seeds give cases that match; what ranks may choose for themselves differs with the rank.
Case random_case(uint64_t seed);

// Writes an element such that up to twelve of them reduce without rounding, and so alike in any order.
void write_operand(void *to, hy_type type, size_t size, hy_op op, uint64_t number);

struct Arguments {
    hy_operation operation{};
    std::vector<hy_field> inputs, results;
    std::vector<int64_t> counts, recv_counts;
};

class Round : public Arguments {
public:
    // Fills the inputs. `step` tells rounds apart, and is the same on all ranks of `comm`.
    Round(const Case &shape, const Place &from, const Place &to, int64_t step, MPI_Comm comm = MPI_COMM_WORLD);

    hy_status exchange(hy_collective *coll, hy_team team = hy_solo()) const;
    hy_status begin(hy_collective *coll, hy_team team = hy_solo()) const;

    // Gives the inputs other values, for a round with the same arguments; or poison.
    void refill();
    void spoil_inputs();

    // After end. Overwrites the inputs, as a caller now may, and describes the first wrong byte or count; or "".
    std::string differences();
    // After a round that failed: the same for arrays that must be as they were.
    std::string changes();

    // What the first field gives, and what it should get.
    Array &input() { return *inputs_.front(); }
    Array &expected();

    std::vector<int64_t> found;

private:
    int64_t count(int field, int from, int to) const;
    int64_t offset(int field, int from, int to) const;
    int64_t gathered(int field, int from) const;
    void add_field(int field, const Place &from, const Place &to);
    void write(Array &array, const hy_field &view, int64_t at, int field, int from, int64_t first,
               int64_t points) const;
    void expect(int field);

    Case case_;
    int64_t step_, fills_ = 0;
    int rank_ = 0, ranks_ = 1;
    std::vector<std::unique_ptr<Array>> inputs_, results_;
};

} // namespace hytest

#endif
