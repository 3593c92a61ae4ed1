# The script `run` builds these files. This target is never built: it gives clang-tidy and editors their flags.
add_library(hytest_users OBJECT EXCLUDE_FROM_ALL)
halyard_fill_target(hytest_users
    SOURCES accumulate.c allreduce.c blocks.c buffers.c contribute.c exact.c exchange.c grid.c main.c migrate.c
            oracle.c partials.c phases.c)
target_compile_definitions(hytest_users PRIVATE HALYARD_LINKED=) # the library is linted once, not with each file
