// Counts that do not fit an int. Each rank needs about 5 GB.
#include "catch.hpp"
#include "rig.hpp"

#include <algorithm>
#include <cstring>

using namespace hytest;

namespace {

constexpr int64_t past_int = (int64_t{1} << 31) + 13;

// The period is prime, so that data in the wrong place shows.
constexpr int64_t period = 251 * 1000;

class Huge {
public:
    explicit Huge(int64_t points) : bytes_(points, poison), field(hy_field_of(bytes_.data(), HY_U8, points)) {}

    // Point k of the range is factor * (k % 251) + term, modulo 256.
    void write(int64_t first, int64_t count, int factor, int term) {
        const std::vector<unsigned char> tile = tile_of(factor, term);
        for (int64_t at = 0; at < count; at += period)
            std::memcpy(&bytes_[first + at], tile.data(), std::min(period, count - at));
    }

    bool holds(int64_t first, int64_t count, int factor, int term) const {
        const std::vector<unsigned char> tile = tile_of(factor, term);
        for (int64_t at = 0; at < count; at += period)
            if (std::memcmp(&bytes_[first + at], tile.data(), std::min(period, count - at)) != 0)
                return false;
        return true;
    }

private:
    static std::vector<unsigned char> tile_of(int factor, int term) {
        std::vector<unsigned char> tile(period);
        for (size_t k = 0; k < tile.size(); k++)
            tile[k] = static_cast<unsigned char>(factor * (k % 251) + term);
        return tile;
    }

    std::vector<unsigned char> bytes_;

public:
    hy_field field;
};

} // namespace

TEST_CASE("operations on more than 2^31 elements are whole", "[.][long][huge]") {
    REQUIRE(ranks() == 2);
    for (const Way &way : {way::shared, way::mpi}) {
        Rig rig(way);
        const auto run = [&](hy_operation operation, const hy_field &input, const hy_field *result) {
            return hy_collective_exchange(rig.coll, hy_solo(), operation, &input, result, 1);
        };
        Huge array(past_int + 100);
        Huge small(100);
        const int64_t all = array.field.points;
        const int64_t counts[2] = {past_int, 100};

        array.write(0, all, 1, rank());
        REQUIRE_OK(run(hy_allreduce(HY_SUM), array.field, nullptr));
        REQUIRE(array.holds(0, all, 2, 1));

        array.write(0, all, 3, rank());
        REQUIRE_OK(run(hy_broadcast(1), array.field, nullptr));
        REQUIRE(array.holds(0, all, 3, 1));

        array.write(rank() * past_int, counts[rank()], 5, rank());
        REQUIRE_OK(run(hy_allgather(counts), array.field, nullptr));
        REQUIRE((array.holds(0, past_int, 5, 0) && array.holds(past_int, 100, 5, 1)));

        REQUIRE_OK(run(hy_reduce_scatter(HY_SUM, counts), array.field, rank() == 0 ? nullptr : &small.field));
        REQUIRE((rank() == 0 ? array.holds(0, past_int, 10, 0) : small.holds(0, 100, 10, 2)));

        const int64_t sends[2][2] = {{100, past_int}, {0, 100}};
        const int64_t receives[2][2] = {{100, 0}, {past_int, 100}};
        Huge &from = rank() == 0 ? array : small;
        Huge &to = rank() == 0 ? small : array;
        from.write(0, 100, 7, rank());
        from.write(100, from.field.points - 100, 9, 0);
        REQUIRE_OK(run(hy_alltoall(sends[rank()], receives[rank()]), from.field, &to.field));
        REQUIRE(to.holds(rank() * past_int, 100, 7, rank()));
        REQUIRE(to.holds(0, rank() * past_int, 9, 0));
    }
}
