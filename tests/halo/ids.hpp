// Halos from global ids, beside the patterns that they should come to.
#ifndef HYTEST_HALO_IDS_HPP
#define HYTEST_HALO_IDS_HPP

#include "halo/pattern.hpp"

namespace hytest {

// Each creates a halo for ids drawn at random, and returns the pattern that it should have.
Pattern random_ghost_ids(Random &random, hy_context *ctx, Halo &halo);
Pattern random_shared_ids(Random &random, hy_context *ctx, Halo &halo);

} // namespace hytest

#endif
