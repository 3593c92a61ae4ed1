/* Inputs and their right results. oracle.c never gets the flags under test, so it cannot share a miscompilation. */
#ifndef USERS_ORACLE_H
#define USERS_ORACLE_H

#include "reductions.h"

#include <halyard/halyard.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct world {
    hy_context *ctx;
    hy_collective *coll;
    int rank, ranks, previous, next; /* the ranks form a ring */
} world;

/* Enough for a halo to leave MPI for shared memory, and to use each of its buffers again. */
enum { ROUNDS = 8, MOST_RANKS = 4 };

/* PROGRAM(name, w) { ... } is a file's program. All that are linked run, in the same order on every rank. */
#define PROGRAM(name, w)                                                                                               \
    static void name(const world *(w));                                                                                \
    __attribute__((constructor)) static void add_##name(void) {                                                        \
        add_program(__FILE__, name);                                                                                   \
    }                                                                                                                  \
    static void name(const world *(w))

void add_program(const char *file, void (*program)(const world *));

/* Returns the exit status. A program that checked nothing has failed. */
int run_programs(hy_context *ctx, hy_collective *coll);

/* Room for an element of any type on each rank, and for spare bytes that no call may write. */
typedef struct elements {
    int64_t words[2 * MOST_RANKS + 2];
} elements;

elements blank(void);

/* How many sets of operands there are. For extremes of reals they hold both zeros, subnormals, infinities and NaNs. */
int trials(hy_type type, hy_op op);

/* Sets element `index` to operand `k` of a trial. HY_REPLACE gives bits that arithmetic would not preserve. */
void set_operand(elements *array, int index, hy_type type, hy_op op, int trial, int k);

/* Sets it to the reduction of the first `count` operands. */
void set_reduction(elements *array, int index, hy_type type, hy_op op, int trial, int count);

/* These compare bits, and any thread may call them. */
void expect_elements(const elements *got, const elements *right, hy_type type, hy_op op, int trial);
void expect_real(double got, double right, const char *what);
void expect_integer(int64_t got, int64_t right, const char *what);

double real_of_bits(uint64_t bits);

#ifdef __cplusplus
}
#endif

#endif
