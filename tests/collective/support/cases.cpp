// The cases that the tests draw from.
#include "round.hpp"
#include "run.hpp"

#include <cstring>
#include <sstream>
#include <tuple>

namespace hytest {
namespace {

template <typename T>
void write_real(void *to, hy_op op, uint64_t number) {
    const T sign = number % 2 == 0 ? 1 : -1;
    const T value = op == HY_PROD ? sign * static_cast<T>(1 + number / 2 % 4) / 2
                                  : static_cast<T>(static_cast<int>(number % 16001) - 8000) / 8;
    std::memcpy(to, &value, sizeof value);
}

// No product of 2 + i and 3 + 2i has a part that is zero, whose sign would depend on the order.
template <typename T>
void write_complex(void *to, hy_op op, uint64_t number) {
    const T sign = number % 2 == 0 ? 1 : -1;
    const auto larger = static_cast<T>(number / 2 % 2);
    T parts[2] = {sign * (2 + larger), sign * (1 + larger)};
    if (op != HY_PROD) {
        write_real<T>(&parts[0], op, number);
        write_real<T>(&parts[1], op, mix(number));
    }
    std::memcpy(to, parts, sizeof parts);
}

} // namespace

void write_operand(void *to, hy_type type, size_t size, hy_op op, uint64_t number) {
    switch (type) {
    case HY_F32: return write_real<float>(to, op, number);
    case HY_F64: return write_real<double>(to, op, number);
    case HY_C32: return write_complex<float>(to, op, number);
    case HY_C64: return write_complex<double>(to, op, number);
    default: break;
    }
    // One bit, so that neither a bitwise operation nor a look at the low byte passes for a logical one.
    if (op == HY_LAND || op == HY_LOR)
        number = (number % 3 == 0) == (op == HY_LAND) ? 0 : uint64_t{1} << (number / 3 % (8 * size));
    write_element(to, type, size, number);
}

std::string Case::text() const {
    const char *const kinds[] = {"allreduce", "reduce", "reduce-scatter", "allgather", "broadcast", "alltoall"};
    const char *const styles[] = {"even", "uneven", "discovered"};
    const char *const layouts[] = {"dense", "padded", "planes"};
    std::ostringstream out;
    out << styles[static_cast<int>(counts)] << " " << kinds[kind - HY_ALLREDUCE] << ", op " << op << ", type " << type
        << (mixed_types ? " and others, " : ", ") << fields << " x " << points << " x " << components << ", root "
        << root << ", " << layouts[static_cast<int>(input_layout)] << " to "
        << (in_place ? "itself" : layouts[static_cast<int>(result_layout)]) << (phased ? ", phased, " : ", ") << threads
        << " threads";
    return out.str();
}

std::vector<Case> every_operation(const Case &base) {
    std::vector<Case> cases;
    const auto add = [&](hy_kind kind, Counts counts) {
        Case one = base;
        one.kind = kind;
        one.counts = counts;
        one.root = ranks() - 1 - base.root;
        one.in_place = base.in_place && one.may_be_in_place();
        cases.push_back(one);
    };
    for (int kind = HY_ALLREDUCE; kind <= HY_ALLTOALL; kind++)
        add(static_cast<hy_kind>(kind), Counts::even);
    for (const hy_kind kind : {HY_REDUCE_SCATTER, HY_ALLGATHER, HY_ALLTOALL})
        add(kind, Counts::uneven);
    add(HY_ALLGATHER, Counts::discovered);
    return cases;
}

std::vector<std::pair<hy_type, hy_op>> every_reduction() {
    std::vector<std::pair<hy_type, hy_op>> pairs;
    for (int type = HY_BYTES; type <= HY_F64_LOC; type++)
        for (const hy_op op : operations_on(static_cast<hy_type>(type)))
            if (op != HY_REPLACE)
                pairs.emplace_back(static_cast<hy_type>(type), op);
    return pairs;
}

Case random_case(uint64_t seed) {
    Random all(seed);
    Case one = all.pick(every_operation());
    std::tie(one.type, one.op) = all.pick(every_reduction());
    if (!one.reduces() && all.one_in(4)) {
        one.type = HY_BYTES;
        one.element_bytes = all.between(0, 21);
    }
    one.points = all.below(all.pick<int64_t>({2, 10, 10, 300, 3000}));
    one.components = all.pick<int>({1, 1, 2, 3});
    one.fields = all.pick<int>({1, 1, 2, 3});
    one.mixed_types = all.one_in(2);
    one.root = all.between(0, ranks() - 1);
    one.in_place = all.one_in(3) && one.may_be_in_place();
    one.phased = all.one_in(2);

    Random own(mix(seed) + static_cast<uint64_t>(rank()));
    const std::vector<Layout> layouts = {Layout::dense, Layout::dense, Layout::padded, Layout::planes};
    one.input_layout = own.pick(layouts);
    one.result_layout = own.pick(layouts);
    one.spare = own.below(3);
    one.threads = own.pick<int>({1, 1, 2, 3});
    return one;
}

} // namespace hytest
