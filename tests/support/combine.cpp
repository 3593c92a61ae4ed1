// The oracle's operations. The fake NCCL applies them to Halyard's buffers, so sanitizers watch this file.
#include "oracle.hpp"
#include "run.hpp"

#include <cstring>
#include <type_traits>

namespace hytest {
namespace {

template <typename T>
struct Complex {
    T real, imaginary;
};

template <typename T>
T combined(T a, T b, hy_op op) {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>; // integers wrap
    switch (op) {
    case HY_SUM: return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
    case HY_PROD: return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
    case HY_MIN: return __builtin_isnan(static_cast<double>(b)) || b < a ? b : a;
    case HY_MAX: return __builtin_isnan(static_cast<double>(b)) || b > a ? b : a;
    case HY_LAND: return static_cast<T>(a != 0 && b != 0);
    case HY_LOR: return static_cast<T>(a != 0 || b != 0);
    default: return b;
    }
}

template <typename T>
Complex<T> combined(Complex<T> a, Complex<T> b, hy_op op) {
    if (op == HY_SUM)
        return {a.real + b.real, a.imaginary + b.imaginary};
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

template <typename Pair>
Pair combined_pair(Pair a, Pair b, hy_op op) {
    const bool a_nan = __builtin_isnan(static_cast<double>(a.value));
    const bool b_nan = __builtin_isnan(static_cast<double>(b.value));
    if (a_nan != b_nan)
        return a_nan ? a : b;
    if (a_nan || a.value == b.value)
        return b.location < a.location ? b : a;
    return (b.value < a.value) == (op == HY_MIN) ? b : a;
}

template <typename T>
void combine_as(void *into, const void *from, hy_op op) {
    T a{};
    T b{};
    std::memcpy(&a, into, sizeof a);
    std::memcpy(&b, from, sizeof b);
    if constexpr (std::is_same_v<T, hy_i64_loc> || std::is_same_v<T, hy_f64_loc>)
        a = combined_pair(a, b, op);
    else
        a = combined(a, b, op);
    std::memcpy(into, &a, sizeof a);
}

} // namespace

void combine(void *into, const void *from, hy_type type, size_t size, hy_op op) {
    if (op == HY_REPLACE) {
        std::memcpy(into, from, size);
        return;
    }
    switch (type) {
    case HY_I8: return combine_as<int8_t>(into, from, op);
    case HY_U8: return combine_as<uint8_t>(into, from, op);
    case HY_I16: return combine_as<int16_t>(into, from, op);
    case HY_U16: return combine_as<uint16_t>(into, from, op);
    case HY_I32: return combine_as<int32_t>(into, from, op);
    case HY_U32: return combine_as<uint32_t>(into, from, op);
    case HY_I64: return combine_as<int64_t>(into, from, op);
    case HY_U64: return combine_as<uint64_t>(into, from, op);
    case HY_F32: return combine_as<float>(into, from, op);
    case HY_F64: return combine_as<double>(into, from, op);
    case HY_C32: return combine_as<Complex<float>>(into, from, op);
    case HY_C64: return combine_as<Complex<double>>(into, from, op);
    case HY_I64_LOC: return combine_as<hy_i64_loc>(into, from, op);
    case HY_F64_LOC: return combine_as<hy_f64_loc>(into, from, op);
    default: die("the oracle cannot combine opaque elements");
    }
}

std::vector<hy_op> operations_on(hy_type type) {
    switch (type) {
    case HY_BYTES: return {HY_REPLACE};
    case HY_F32:
    case HY_F64: return {HY_SUM, HY_PROD, HY_MIN, HY_MAX, HY_REPLACE};
    case HY_C32:
    case HY_C64: return {HY_SUM, HY_PROD, HY_REPLACE};
    case HY_I64_LOC:
    case HY_F64_LOC: return {HY_MIN, HY_MAX, HY_REPLACE};
    default: return {HY_SUM, HY_PROD, HY_MIN, HY_MAX, HY_LAND, HY_LOR, HY_REPLACE};
    }
}

} // namespace hytest
