#include "oracle.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace hytest {
namespace {

template <typename T>
T real_of(uint64_t number) {
    return static_cast<T>(static_cast<double>(number >> 11) * 0x1p-51 - 2);
}

template <typename T>
void put(void *to, T value) {
    std::memcpy(to, &value, sizeof value);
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
    case HY_C32: put(to, std::array<float, 2>{real_of<float>(number), real_of<float>(mix(number))}); return;
    case HY_C64: put(to, std::array<double, 2>{real_of<double>(number), real_of<double>(mix(number))}); return;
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

} // namespace hytest
