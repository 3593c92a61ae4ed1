// Ten million mixed operations end with right values and level memory.
#include "halo/testing.hpp"

#include <algorithm>
#include <fstream>

using namespace hytest;

namespace {

constexpr int64_t block = 1000;

int64_t resident_pages() {
    int64_t size = 0;
    int64_t resident = 0;
    std::ifstream("/proc/self/statm") >> size >> resident;
    return resident;
}

// Every rank holds two points of its own, then a ghost of the previous rank and one of the next.
class Soak {
public:
    explicit Soak(Rig &rig) : ctx_(rig.ctx) {
        for (size_t k = 0; k < halos_.size(); k++)
            renew(k);
        must(hy_collective_create(ctx_, MPI_COMM_WORLD, nullptr, &sum_));
    }
    Soak(const Soak &) = delete;
    Soak &operator=(const Soak &) = delete;
    ~Soak() { must(hy_collective_destroy(sum_)); }

    void renew(size_t k) {
        hy_options options{};
        options.shared_memory = k % 2 == 0 ? HY_ON : HY_OFF;
        must(Links(ring(1, true)).create(ctx_, &options, halos_[k % halos_.size()].out()));
    }

    // Returns the number of wrong values that this thread saw.
    int64_t operate(hy_team team, int64_t step) {
        const uint64_t draw = mix(static_cast<uint64_t>(step));
        hy_halo *halo = halos_[draw % halos_.size()];
        // Teammates may still read the previous round's array, but not the one before that.
        int64_t *values = values_[step % 2];
        hy_field field = hy_field_of(values, HY_I64, 4);
        const auto value_of = [&](int owner) { return step * 100 + owner; };
        const uint64_t verb = (draw >> 8) % 5;
        if (verb == 0) {
            int64_t total = step;
            must(hy_allreduce_partials(sum_, team, &total, &total, 1, HY_I64, HY_SUM));
            return total != step * team.size * ranks() ? 1 : 0;
        }
        must(hy_halo_open(halo, team, &field, 1, 2));
        for (int point = team.thread; point < 2; point += team.size) {
            values[point] = value_of(rank());
            must(hy_halo_contribute(halo, point, 1, nullptr));
        }
        must(hy_halo_end(halo, team));
        return values[2] != value_of(previous_rank()) || values[3] != value_of(next_rank()) ? 1 : 0;
    }

    // One caller: the other verbs, on a changing number of components.
    int64_t operate_alone(int64_t step) {
        const uint64_t draw = mix(static_cast<uint64_t>(step));
        hy_halo *halo = halos_[draw % halos_.size()];
        const int components = 1 + static_cast<int>(step / 7 % 3) * 20;
        int64_t values[4 * 41];
        std::fill_n(values, 4 * components, step + rank());
        hy_field field = hy_field_of(values, HY_I64, 4);
        field.components = components;
        if ((draw >> 8) % 3 == 0) {
            must(hy_halo_accumulate(halo, hy_solo(), &field, 1, HY_SUM));
            return values[0] != 2 * step + rank() + previous_rank() ? 1 : 0;
        }
        must(((draw >> 8) % 3 == 1 ? hy_halo_exchange : hy_halo_begin)(halo, hy_solo(), &field, 1));
        if ((draw >> 8) % 3 == 2)
            must(hy_halo_end(halo, hy_solo()));
        return values[4 * components - 1] != step + next_rank() ? 1 : 0;
    }

private:
    hy_context *ctx_;
    std::vector<Halo> halos_{4};
    hy_collective *sum_ = nullptr;
    int64_t values_[2][4] = {};
};

} // namespace

TEST_CASE("ten million mixed operations end with right values and level memory", "[.][long][soak]") {
    Rig rig;
    Soak soak(rig);
    int64_t heap = 0;
    int64_t mapped = 0;
    int64_t resident = 0;
    const int64_t blocks = 10000000 / block;
    for (int64_t k = 0; k < blocks; k++) {
        std::atomic<int64_t> wrong{0};
        REQUIRE_OK(on_team(k % 10 == 0 ? 2 : 1, [&](hy_team team) {
            for (int64_t step = k * block; step < (k + 1) * block; step++)
                wrong += k % 2 == 0 ? soak.operate(team, step) : soak.operate_alone(step);
            return HY_OK;
        }));
        REQUIRE(wrong == 0);
        soak.renew(static_cast<size_t>(k));
        if (k <= blocks / 4) {
            heap = std::max(heap, os::heap_bytes());
            mapped = std::max(mapped, os::mapped_bytes());
            resident = resident_pages();
        }
    }
    REQUIRE(os::heap_bytes() <= 2 * heap);
    REQUIRE(os::mapped_bytes() <= 2 * mapped);
    REQUIRE(resident_pages() <= 2 * resident);
}
