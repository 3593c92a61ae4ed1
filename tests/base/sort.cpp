// The sort that set-up uses.
#include "catch.hpp"
#include "oracle.hpp"

#include <halyard/detail/base/sort.h>

#include <algorithm>
#include <array>

using namespace hytest;

TEST_CASE("sorting orders by both keys and loses nothing, whatever their spread") {
    using Item = std::array<int64_t, 3>;
    const int count = GENERATE(0, 1, 24, 25, 3000);
    Random random(count);
    // Constant, narrow, just past one digit, in clusters, and of either sign.
    const auto key = [&](int spread) {
        const uint64_t masks[] = {0, 3, 0x1ff, 0x4000000100000003, UINT64_MAX};
        return static_cast<int64_t>(random.next() & masks[spread]);
    };
    for (int spreads = 0; spreads < 25; spreads++) {
        std::vector<Item> items(count);
        for (int k = 0; k < count; k++)
            items[k] = {key(spreads / 5), key(spreads % 5), k};
        std::vector<Item> expected = items;
        std::sort(expected.begin(), expected.end());

        hy_impl_sort(items.data(), count, sizeof(Item));
        REQUIRE(std::is_sorted(items.begin(), items.end(), [](const Item &a, const Item &b) {
            return std::pair(a[0], a[1]) < std::pair(b[0], b[1]);
        }));
        std::sort(items.begin(), items.end());
        REQUIRE(items == expected);
    }
}
