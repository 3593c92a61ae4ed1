// Fields with a model of what every rank's copy holds.
//
// fill() gives every point, ghosts too, a new value of the formula; padding stays poison. After a round, one of the
// expect_ functions does the same round in the model, and differences() compares whole arrays with it.
#ifndef HYTEST_HALO_FIELDS_HPP
#define HYTEST_HALO_FIELDS_HPP

#include "../array.hpp"
#include "pattern.hpp"

#include <memory>

namespace hytest {

// What all ranks must know of a field.
struct Kind {
    hy_type type = HY_F64;
    int components = 1;
    int element_bytes = 0;
    unsigned separate_ghosts = 0; // a bit for each rank that keeps its ghosts in a second array
};

Kind random_kind(Random &random);

// Where a rank keeps the elements, counted in elements.
struct Storage {
    Indices offsets; // of each point's first component
    int64_t component_stride = 1;
    int64_t elements = 0;
};

// A layout along one axis. The default is dense.
struct Layout {
    bool planar = false;
    int gap = 0; // between points, and between planes
    int origin = 0;
    bool stream_allocated = false;
};

Layout random_layout(Random &random);

class Fields {
public:
    // Fields with different salts never hold the same values.
    explicit Fields(const Place &place, int64_t salt = 0) : place_(place), step_(salt << 32) {}
    Fields(const Place &place, const Pattern &pattern, const std::vector<Kind> &kinds = {Kind()}, int64_t salt = 0);

    void add(const Pattern &pattern, const Kind &kind, const Layout &layout = Layout());
    // `shape` has the members that describe the layout; the rest are filled in.
    void add(const Pattern &pattern, const Kind &kind, hy_field shape, const std::vector<Storage> &storages,
             bool stream_allocated = false);

    hy_field *data() { return descriptors_.data(); }
    int size() const { return static_cast<int>(descriptors_.size()); }
    hy_field &operator[](int field) { return descriptors_[field]; }
    Array &array(int field = 0) { return *fields_[field].arrays[0]; }

    // fill() is advance(), which changes only the model and the images, and then store().
    void fill();
    void advance();
    void store();

    void expect_exchange();
    void expect_accumulation(hy_op op);

    void snapshot();
    std::string differences();
    // In place of expect_exchange() and differences(), after an exchange that failed: each ghost may be old or new.
    std::string differences_from_old_or_new();

private:
    using Bytes = std::vector<unsigned char>;

    struct Field {
        Pattern pattern;
        Kind kind;
        std::vector<Storage> storages; // this rank's array, and perhaps its ghosts'
        std::vector<std::unique_ptr<Array>> arrays;
        std::vector<Bytes> values; // dense, for each rank's array and then its ghosts'

        size_t ghosts_of(int owner) const {
            return 2 * static_cast<size_t>(owner) + (kind.separate_ghosts >> owner & 1U);
        }
        void paint();
        void transfer(bool forward, hy_op op);
    };

    Place place_;
    int64_t step_;
    std::vector<Field> fields_;
    std::vector<hy_field> descriptors_;
};

} // namespace hytest

#endif
