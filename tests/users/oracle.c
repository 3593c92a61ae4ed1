#define HALYARD_LINKED /* only the types are needed */
#include "oracle.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Programs and verdicts ---- */

enum { MOST_PROGRAMS = 256, MOST_MESSAGES = 5 };

static struct {
    const char *file;
    void (*run)(const world *);
} programs[MOST_PROGRAMS];
static int program_count, current, my_rank;
static _Atomic int checks, failures; /* of the current program */

static void require(int condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "cannot go on: %s\n", what);
    abort();
}

void add_program(const char *file, void (*program)(const world *)) {
    require(program_count < MOST_PROGRAMS, "too many programs");
    programs[program_count].file = file;
    programs[program_count++].run = program;
}

int run_programs(hy_context *ctx, hy_collective *coll) {
    world w = {ctx, coll, 0, 0, 0, 0};
    require(MPI_Comm_rank(MPI_COMM_WORLD, &w.rank) == MPI_SUCCESS, "MPI_Comm_rank failed");
    require(MPI_Comm_size(MPI_COMM_WORLD, &w.ranks) == MPI_SUCCESS, "MPI_Comm_size failed");
    require(w.ranks >= 2 && w.ranks <= MOST_RANKS, "the programs need 2 to 4 ranks");
    require(program_count > 0, "no program is linked");
    w.previous = (w.rank + w.ranks - 1) % w.ranks;
    w.next = (w.rank + 1) % w.ranks;
    my_rank = w.rank;

    int status = 0;
    for (current = 0; current < program_count; current++) {
        checks = failures = 0;
        programs[current].run(&w);
        if (checks > 0 && failures == 0)
            continue;
        fprintf(stderr, "%s, rank %d: %d of %d results are wrong\n", programs[current].file, my_rank, failures, checks);
        status = 1;
    }
    return status;
}

static void expect_bits(uint64_t got, uint64_t right, const char *what) {
    checks++;
    if (got != right && failures++ < MOST_MESSAGES)
        fprintf(stderr, "%s, rank %d: %s is %016" PRIx64 ", not %016" PRIx64 "\n", programs[current].file, my_rank,
                what, got, right);
}

static uint64_t bits_of(double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

double real_of_bits(uint64_t bits) {
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void expect_real(double got, double right, const char *what) {
    expect_bits(bits_of(got), bits_of(right), what);
}

void expect_integer(int64_t got, int64_t right, const char *what) {
    expect_bits((uint64_t)got, (uint64_t)right, what);
}

void expect_elements(const elements *got, const elements *right, hy_type type, hy_op op, int trial) {
    size_t word = 0;
    while (word + 1 < sizeof got->words / sizeof got->words[0] && got->words[word] == right->words[word])
        word++;
    char what[80];
    snprintf(what, sizeof what, "word %zu with hy_type %d and hy_op %d in trial %d", word, type, op, trial);
    expect_integer(got->words[word], right->words[word], what);
}

/* ---- Elements ---- */

elements blank(void) {
    elements array;
    memset(&array, 0x3c, sizeof array); /* a normal number in both formats, so a stray sum changes it */
    return array;
}

static int size_of(hy_type type) {
    static const int sizes[] = {[HY_BYTES] = 1, [HY_I8] = 1,  [HY_U8] = 1,   [HY_I16] = 2,      [HY_U16] = 2,
                                [HY_I32] = 4,   [HY_U32] = 4, [HY_I64] = 8,  [HY_U64] = 8,      [HY_F32] = 4,
                                [HY_F64] = 8,   [HY_C32] = 8, [HY_C64] = 16, [HY_I64_LOC] = 16, [HY_F64_LOC] = 16};
    return sizes[type];
}

/* The bits of an element. `second` is an imaginary part or a location. */
typedef struct value {
    uint64_t first, second;
} value;

static void store_part(char *to, uint64_t bits, int bytes) {
    const int unused = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - bytes : 0;
    memcpy(to, (const char *)&bits + unused, (size_t)bytes);
}

static void store(elements *array, int index, hy_type type, value v) {
    const int size = size_of(type), part = type == HY_C32 || size == 16 ? size / 2 : size;
    char *to = (char *)array + index * size;
    store_part(to, v.first, part);
    if (part < size)
        store_part(to + part, v.second, part);
}

static uint64_t scrambled(int trial, int k) {
    uint64_t bits = (uint64_t)(64 * trial + k + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    return bits ^ bits >> 31;
}

/* ---- Integers ---- */

static uint64_t integer_operand(hy_type type, hy_op op, int trial, int k) {
    const int width = type == HY_I64_LOC ? 64 : 8 * size_of(type);
    if (op == HY_LAND || op == HY_LOR) /* true values that have no bit in common */
        return (uint64_t)(trial >> k % 3 & 1) << (width - 1 - k);
    if (type == HY_I64_LOC && trial % 2 == 1) /* a tie */
        k = 0;
    return scrambled(trial, k) >> (64 - width) | (op == HY_PROD);
}

static int64_t location(int trial, int k) {
    return (5 * k + 3 * trial) % 11 - 4;
}

static value integer_reduction(hy_type type, hy_op op, int trial, int count) {
    const int is_signed = type == HY_I8 || type == HY_I16 || type == HY_I32 || type == HY_I64 || type == HY_I64_LOC;
    const uint64_t sign = (uint64_t)is_signed << (type == HY_I64_LOC ? 63 : 8 * size_of(type) - 1);
    uint64_t x = integer_operand(type, op, trial, 0);
    int64_t where = location(trial, 0);
    for (int k = 1; k < count; k++) {
        const uint64_t y = integer_operand(type, op, trial, k);
        if (op == HY_SUM || op == HY_PROD) {
            x = op == HY_SUM ? x + y : x * y;
        } else if (op == HY_LAND || op == HY_LOR) {
            x = op == HY_LAND ? x && y : x || y;
        } else if (x == y ? location(trial, k) < where : ((y ^ sign) < (x ^ sign)) == (op == HY_MIN)) {
            x = y;
            where = location(trial, k);
        }
    }
    return (value){x, (uint64_t)where};
}

/* ---- Sums and products of reals and complex numbers: small integers, so that no order of operations rounds ---- */

typedef struct gaussian {
    int64_t re, im;
} gaussian;

/* Products of these primes have no part that is zero, whose sign would depend on the order. */
static gaussian small_operand(hy_type type, int trial, int k) {
    static const gaussian primes[] = {{2, 1}, {3, 2}, {4, 1}};
    const gaussian z = primes[(trial + k) % 3];
    const int64_t sign = trial % 2 == 1 ? -1 : 1;
    return (gaussian){sign * z.re, type == HY_C32 || type == HY_C64 ? sign * z.im : 0};
}

static value encode(hy_type type, gaussian z) {
    if (type == HY_F64 || type == HY_C64)
        return (value){bits_of((double)z.re), bits_of((double)z.im)};
    const float parts[2] = {(float)z.re, (float)z.im};
    uint32_t bits[2];
    memcpy(bits, parts, sizeof bits);
    return (value){bits[0], bits[1]};
}

static value small_reduction(hy_type type, hy_op op, int trial, int count) {
    gaussian x = small_operand(type, trial, 0);
    for (int k = 1; k < count; k++) {
        const gaussian y = small_operand(type, trial, k);
        x = op == HY_SUM ? (gaussian){x.re + y.re, x.im + y.im}
                         : (gaussian){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
    }
    return encode(type, x);
}

/* ---- Extremes of reals ---- */

/* Numbers in ascending order, then NaNs in the order of their bits. */
static const struct {
    uint32_t f32;
    uint64_t f64;
} reals[] = {
    {0xff800000, 0xfff0000000000000}, /* -infinity */
    {0xbf800000, 0xbff0000000000000}, /* -1 */
    {0x80000002, 0x8000000000000002}, /* a subnormal */
    {0x80000001, 0x8000000000000001}, /* a subnormal */
    {0x80000000, 0x8000000000000000}, /* -0 */
    {0x00000000, 0x0000000000000000}, /* +0 */
    {0x00000001, 0x0000000000000001}, /* a subnormal */
    {0x00000002, 0x0000000000000002}, /* a subnormal */
    {0x3f800000, 0x3ff0000000000000}, /* 1 */
    {0x7f800000, 0x7ff0000000000000}, /* infinity */
    {0x7f800001, 0x7ff0000000000001}, /* a signalling NaN */
    {0x7fc00005, 0x7ff8000000000005}, /* a quiet NaN with a payload */
    {0xffc00000, 0xfff8000000000000}, /* a negative NaN */
};
enum { FIRST_NAN = 10, REALS = sizeof reals / sizeof reals[0] };

/* Each entry meets the next one in both orders, and then itself. */
static int real_index(int trial, int k) {
    return (trial / 3 + (trial % 3 == 2 ? 0 : (trial + k) % 2)) % REALS;
}

static value real_operand(hy_type type, int trial, int k) {
    const int i = real_index(trial, k);
    return (value){type == HY_F32 ? reals[i].f32 : reals[i].f64, (uint64_t)location(trial, k)};
}

static value real_extreme(hy_type type, hy_op op, int trial, int count) {
    int best = 0;
    for (int k = 1; k < count; k++) {
        const int i = real_index(trial, k), j = real_index(trial, best);
        const int tie = i == j || (type == HY_F64_LOC && i >= FIRST_NAN && j >= FIRST_NAN);
        const int greater_wins = op == HY_MAX || i >= FIRST_NAN || j >= FIRST_NAN;
        if (tie ? location(trial, k) < location(trial, best) : (i > j) == greater_wins)
            best = k;
    }
    return real_operand(type, trial, best);
}

/* ---- Any type ---- */

static int is_real(hy_type type) {
    return type == HY_F32 || type == HY_F64 || type == HY_C32 || type == HY_C64 || type == HY_F64_LOC;
}

int trials(hy_type type, hy_op op) {
    return is_real(type) && (op == HY_MIN || op == HY_MAX) ? 3 * REALS : ROUNDS;
}

/* Every other trial has a signalling NaN, which a copy through a floating-point register may change. */
static value opaque_operand(hy_type type, int trial, int k) {
    value v = {scrambled(trial, k), scrambled(trial, k + 32)};
    if (trial % 2 == 1 && is_real(type))
        v.first = (v.first & 0xffff) | (type == HY_F32 || type == HY_C32 ? reals[FIRST_NAN].f32 : reals[FIRST_NAN].f64);
    return v;
}

void set_operand(elements *array, int index, hy_type type, hy_op op, int trial, int k) {
    if (op == HY_REPLACE)
        store(array, index, type, opaque_operand(type, trial, k));
    else if (!is_real(type))
        store(array, index, type, (value){integer_operand(type, op, trial, k), (uint64_t)location(trial, k)});
    else if (op == HY_SUM || op == HY_PROD)
        store(array, index, type, encode(type, small_operand(type, trial, k)));
    else
        store(array, index, type, real_operand(type, trial, k));
}

void set_reduction(elements *array, int index, hy_type type, hy_op op, int trial, int count) {
    if (op == HY_REPLACE)
        store(array, index, type, opaque_operand(type, trial, count - 1));
    else if (!is_real(type))
        store(array, index, type, integer_reduction(type, op, trial, count));
    else if (op == HY_SUM || op == HY_PROD)
        store(array, index, type, small_reduction(type, op, trial, count));
    else
        store(array, index, type, real_extreme(type, op, trial, count));
}
