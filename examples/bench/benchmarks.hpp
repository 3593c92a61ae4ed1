// The subcommands of halyard-bench.
#ifndef BENCH_BENCHMARKS_HPP
#define BENCH_BENCHMARKS_HPP

#include "command_line.hpp"

struct hy_context;

namespace bench {

void run_halo(hy_context *ctx, example::CommandLine &line);
void run_grid(hy_context *ctx, example::CommandLine &line);
void run_cluster(hy_context *ctx, example::CommandLine &line);
void run_blocks(hy_context *ctx, example::CommandLine &line);
void run_transpose(hy_context *ctx, example::CommandLine &line);
void run_migrate(hy_context *ctx, example::CommandLine &line);
void run_sizes(hy_context *ctx, example::CommandLine &line);
void run_step(hy_context *ctx, example::CommandLine &line);
void run_contribute(hy_context *ctx, example::CommandLine &line);
void run_collective(hy_context *ctx, example::CommandLine &line);
void run_pool(hy_context *ctx, example::CommandLine &line);
void run_setup(hy_context *ctx, example::CommandLine &line);
void run_cg(hy_context *ctx, example::CommandLine &line);

} // namespace bench

#endif
