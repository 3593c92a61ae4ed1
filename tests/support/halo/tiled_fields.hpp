// Fields on a tiling, with a model of what every rank's arrays hold. The values are small integers, so that a sum is
// exact in any type and any order.
#ifndef HYTEST_HALO_TILED_FIELDS_HPP
#define HYTEST_HALO_TILED_FIELDS_HPP

#include "tilings.hpp"

namespace hytest {

class TiledFields {
public:
    TiledFields(const Place &place, const Tiling &tiling) : place_(place), tiling_(tiling) {}

    // Scalars, a vector in one field or in a face field for each axis, or coordinates. `own` draws the layouts.
    void add_random(Random &shared, Random &own);
    // `like` has the type, components, staggering, depth and sides.
    void add(const hy_field &like, const std::vector<hy_component> &roles, Random &own);

    hy_field *data() { return descriptors_.data(); }
    int size() const { return static_cast<int>(descriptors_.size()); }
    bool has_complex() const;

    void fill();
    void expect_exchange() { transfer(true, HY_REPLACE); }
    void expect_accumulation(hy_op op) { transfer(false, op); }
    std::string differences();

private:
    struct Field {
        std::vector<hy_component> roles;
        std::vector<hy_field> blocks;
        std::unique_ptr<Array> array; // all of this rank's blocks
        Indices starts;               // of each tile's values
        std::vector<double> values;
        Indices places; // of each value in the array, or -1
    };

    // ghost = shift + sign * owner
    struct Tie {
        size_t ghost_field, owner_field;
        int64_t ghost, owner;
        double sign, shift;
    };

    hy_box points_of(size_t field, size_t tile) const;
    int64_t lay_out(size_t field, size_t tile, int64_t first_element, Random &own);
    Tie tie(size_t field, int64_t ghost, int component, const Origin &origin) const;
    void tie_all();
    void transfer(bool forward, hy_op op);
    void paint();

    Place place_;
    const Tiling &tiling_;
    int64_t step_ = 0;
    std::vector<Field> fields_;
    std::vector<hy_field> descriptors_;
    std::vector<Tie> ties_;
};

} // namespace hytest

#endif
