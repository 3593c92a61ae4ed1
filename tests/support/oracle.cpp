#include "oracle.hpp"

#include "run.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace hytest {
namespace {

template <typename T>
struct Complex {
    T real, imaginary;
};

template <typename T>
T real_of(uint64_t number) {
    return static_cast<T>(static_cast<double>(number >> 11) * 0x1p-51 - 2);
}

template <typename T>
void put(void *to, T value) {
    std::memcpy(to, &value, sizeof value);
}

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
        put(into, combined_pair(a, b, op));
    else
        put(into, combined(a, b, op));
}

} // namespace

// SplitMix64's step.
uint64_t mix(uint64_t value) {
    value = (value + 1) * 0x9e3779b97f4a7c15U;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

uint64_t formula(int64_t id, int component, int64_t step) {
    return mix(mix(static_cast<uint64_t>(id)) + static_cast<uint64_t>(step) * 4099 + static_cast<uint64_t>(component));
}

size_t element_size(hy_type type, int opaque_bytes) {
    switch (type) {
    case HY_BYTES: return static_cast<size_t>(std::max(opaque_bytes, 1));
    case HY_I8:
    case HY_U8: return 1;
    case HY_I16:
    case HY_U16: return 2;
    case HY_I32:
    case HY_U32:
    case HY_F32: return 4;
    case HY_I64:
    case HY_U64:
    case HY_F64:
    case HY_C32: return 8;
    default: return 16;
    }
}

void write_element(void *to, hy_type type, size_t size, uint64_t number) {
    const auto location = static_cast<int64_t>(number >> 40);
    switch (type) {
    case HY_F32: put(to, real_of<float>(number)); return;
    case HY_F64: put(to, real_of<double>(number)); return;
    case HY_C32: put(to, Complex<float>{real_of<float>(number), real_of<float>(mix(number))}); return;
    case HY_C64: put(to, Complex<double>{real_of<double>(number), real_of<double>(mix(number))}); return;
    // Few values, so that ties are common.
    case HY_I64_LOC: put(to, hy_i64_loc{static_cast<int64_t>(number % 5) - 2, location}); return;
    case HY_F64_LOC: put(to, hy_f64_loc{static_cast<double>(number % 5) - 2, location}); return;
    default: break;
    }
    for (size_t at = 0; at < size; at += sizeof number, number = mix(number))
        std::memcpy(static_cast<char *>(to) + at, &number, std::min(sizeof number, size - at));
}

void write_elements(void *to, size_t bytes, hy_type type, uint64_t number) {
    // Integers and opaque elements may hold any bits, so they are written eight bytes at a time.
    const size_t size = type < HY_F32 ? sizeof number : element_size(type);
    auto *const start = static_cast<char *>(to);
    size_t at = 0;
    for (; at + size <= bytes; at += size, number++)
        if (type < HY_F32)
            put(start + at, mix(number));
        else if (type == HY_F64)
            put(start + at, real_of<double>(mix(number)));
        else
            write_element(start + at, type, size, mix(number));
    if (at < bytes)
        write_element(start + at, HY_BYTES, bytes - at, mix(number));
}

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
