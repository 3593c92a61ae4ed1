// The hash behind signatures and the identities of contexts.
#include "catch.hpp"

#include <halyard/detail/base/platform.h>

#include <set>

// Two ranks with one identity would be taken for one peer, and the ghosts of one delivered for the other's.
TEST_CASE("ranks with neighbouring process ids hash apart") {
    std::set<uint64_t> hashes;
    for (uint64_t rank = 0; rank < 128; rank++)
        for (uint64_t process = 24200; process < 24456; process++)
            hashes.insert(hy_impl_hash(rank, process));
    REQUIRE(hashes.size() == size_t{128} * 256);
}
