/* From Views to fields, and from lent buffers to Views. */
#ifndef HALYARD_DETAIL_KOKKOS_FIELDS_HPP
#define HALYARD_DETAIL_KOKKOS_FIELDS_HPP

#include "place.hpp"

#include <algorithm>
#include <complex>

namespace halyard {
namespace detail {

template <class T, class... Others>
constexpr bool one_of = (std::is_same_v<T, Others> || ...);

template <class T>
constexpr hy_type type_of() {
    if (std::is_integral_v<T> && sizeof(T) <= 8) {
        const bool sign = std::is_signed_v<T>;
        switch (sizeof(T)) {
        case 1: return sign ? HY_I8 : HY_U8;
        case 2: return sign ? HY_I16 : HY_U16;
        case 4: return sign ? HY_I32 : HY_U32;
        default: return sign ? HY_I64 : HY_U64;
        }
    }
    return one_of<T, float>                                           ? HY_F32
           : one_of<T, double>                                        ? HY_F64
           : one_of<T, Kokkos::complex<float>, std::complex<float>>   ? HY_C32
           : one_of<T, Kokkos::complex<double>, std::complex<double>> ? HY_C64
           : one_of<T, hy_i64_loc>                                    ? HY_I64_LOC
           : one_of<T, hy_f64_loc>                                    ? HY_F64_LOC
                                                                      : HY_BYTES;
}

} // namespace detail

template <class T>
struct Element : ElementOf<detail::type_of<T>()> {};
template <class T, size_t N>
struct Element<Kokkos::Array<T, N>> : ElementOf<Element<T>::type, static_cast<int>(N) * Element<T>::count> {};

namespace detail {

template <class T>
constexpr int64_t number_bytes = sizeof(T) / Element<T>::count;

/* A dense host array of T. */
template <class T>
hy_field dense_field(const T *data, int64_t points) {
    static_assert(sizeof(T) % Element<T>::count == 0, "halyard::Element does not fit the size of this type");
    hy_field field = hy_field_of(const_cast<T *>(data), Element<T>::type, points);
    field.components = Element<T>::count;
    field.element_bytes = field.type == HY_BYTES ? static_cast<int>(number_bytes<T>) : 0;
    return field;
}

/* A View's dimensions, with strides counted in numbers. An element of several numbers adds one of its own. */
struct Shape {
    char *data = nullptr;
    int rank = 0;
    int64_t extent[9] = {}, stride[9] = {};

    void add(int64_t count, int64_t step) {
        extent[rank] = count;
        stride[rank++] = step;
    }
};

template <class View>
Shape shape_of(const View &view, int axes) {
    static_assert(Kokkos::is_view<View>::value, "Halyard takes a Kokkos::View here");
    using T = typename View::non_const_value_type;
    constexpr int rank = static_cast<int>(View::rank), count = Element<T>::count;
    Shape shape;
    shape.data = reinterpret_cast<char *>(const_cast<T *>(view.data()));
    if constexpr (rank == 0) {
        shape.add(1, count);
    } else {
        for (int d = 0; d < rank; d++)
            shape.add(static_cast<int64_t>(view.extent(d)), static_cast<int64_t>(view.stride(d)) * count);
    }
    if (shape.rank < axes)
        throw Error(HY_ERR_ARGUMENT, "halyard: a View has " + std::to_string(rank) + " dimensions, but the grid has " +
                                         std::to_string(axes) + " axes; give it one for each");
    if (count > 1 || shape.rank == axes)
        shape.add(count, 1);
    return shape;
}

/* The last dimension becomes a field's components, and each index of those between gets a field of its own. Merging
 * dimensions where the strides allow it would make the order in a message depend on the sender's layout. */
inline int64_t slices_of(const Shape &shape, int axes) {
    int64_t slices = 1;
    for (int d = axes; d < shape.rank - 1; d++)
        slices *= shape.extent[d];
    return slices;
}

inline void *slice_data(const Shape &shape, int axes, int64_t slice, int64_t bytes) {
    int64_t offset = 0;
    for (int d = shape.rank - 2; d >= axes; d--) {
        offset += slice % shape.extent[d] * shape.stride[d];
        slice /= shape.extent[d];
    }
    return shape.data ? shape.data + offset * bytes : nullptr;
}

inline void require_same_points(const Shape &a, const Shape &b, const char *pair) {
    bool same = a.rank == b.rank;
    for (int d = 1; same && d < a.rank; d++)
        same = a.extent[d] == b.extent[d];
    if (!same)
        throw Error(HY_ERR_ARGUMENT,
                    std::string("halyard: ") + pair + " differ in shape; only their first extents may differ");
}

/* Appends the fields of a View, or of anything that may stand in its place. The wrappers nest in any order. */
template <Writes writes, class Exec, class Argument>
void append(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
            const Argument &argument);

template <Writes writes, class Exec, class View>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame, const View &view) {
    static_assert(writes == Writes::nothing || !std::is_const_v<typename View::value_type>,
                  "Halyard writes to this View, so its elements cannot be const");
    using T = typename View::non_const_value_type;
    const Shape shape = shape_of(view, frame.axes);
    hy_field field = dense_field<T>(nullptr, 1);
    place<typename View::memory_space>(state, exec, field);
    for (int a = 0; a < frame.axes; a++) {
        const int64_t framed = frame.cells[a] + (frame.staggered >> a & 1);
        if (frame.cells[a] > 0 && shape.extent[a] > framed)
            throw Error(HY_ERR_ARGUMENT, "halyard: a View has " + std::to_string(shape.extent[a]) +
                                             " points along axis " + std::to_string(a) + ", but the halo's frame has " +
                                             std::to_string(framed) + "; pass a subview of exactly the frame");
        field.points *= shape.extent[a];
        field.strides[a] = shape.stride[a];
        field.extents[a] = frame.grid ? shape.extent[a] : 0;
        field.origin[a] = frame.low[a];
    }
    field.staggered = frame.staggered;
    field.components = static_cast<int>(shape.extent[shape.rank - 1]);
    field.component_stride = shape.stride[shape.rank - 1];
    for (int64_t slice = 0, slices = slices_of(shape, frame.axes); slice < slices; slice++) {
        field.data = slice_data(shape, frame.axes, slice, number_bytes<T>);
        fields.push_back(field);
    }
}

template <Writes writes, class Exec, class Owned, class Ghosts>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const WithGhosts<Owned, Ghosts> &pair) {
    using T = typename Ghosts::non_const_value_type;
    static_assert(std::is_same_v<T, typename Owned::non_const_value_type> &&
                      std::is_same_v<typename Owned::memory_space, typename Ghosts::memory_space>,
                  "A View and its ghosts share an element type and a memory space");
    static_assert(!std::is_const_v<typename Ghosts::value_type>, "The elements of ghosts cannot be const");
    const Shape shape = shape_of(pair.ghosts, 1);
    require_same_points(shape_of(pair.owned, 1), shape, "a View and its ghosts");
    const size_t first = fields.size();
    append<writes == Writes::owners ? writes : Writes::nothing>(fields, state, exec, frame, pair.owned);
    for (size_t f = first; f < fields.size(); f++) {
        void *ghosts = slice_data(shape, 1, static_cast<int64_t>(f - first), number_bytes<T>);
        /* NULL would send receives into the owned View; with no points, this address is never written. */
        fields[f].ghosts = ghosts ? ghosts : fields[f].data;
        fields[f].ghost_points = shape.extent[0];
        fields[f].ghost_stride = shape.stride[0];
        fields[f].ghost_component_stride = shape.stride[shape.rank - 1];
    }
}

template <Writes writes, class Exec, class View>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const Staggered<View> &staggered) {
    Frame shifted = frame;
    shifted.staggered = staggered.axes;
    append<writes>(fields, state, exec, shifted, staggered.view);
}

template <Writes writes, class Exec, class View>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const WithOrigin<View> &placed) {
    Frame own = frame;
    std::copy_n(placed.origin.begin(), frame.axes, own.low);
    std::fill_n(own.cells, frame.axes, 0);
    append<writes>(fields, state, exec, own, placed.view);
}

template <Writes writes, class Exec, class View>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const std::vector<View> &views) {
    for (const View &view : views)
        append<writes>(fields, state, exec, frame, view);
}

template <Writes writes, class Exec, class View>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const Blocks<View> &blocks) {
    const size_t count = blocks.views.size();
    std::vector<hy_field> slices;
    blocks.described.clear();
    for (size_t block = 0; block < count; block++) {
        Frame own = frame.blocks && block < frame.blocks->size() ? (*frame.blocks)[block] : frame;
        own.staggered = frame.staggered;
        slices.clear();
        append<writes>(slices, state, exec, own, blocks.views[block]);
        if (block > 0 && slices.size() * count != blocks.described.size())
            throw Error(HY_ERR_ARGUMENT, "halyard: the Views of blocks 0 and " + std::to_string(block) +
                                             " differ in their components; give all the same");
        blocks.described.resize(slices.size() * count);
        for (size_t slice = 0; slice < slices.size(); slice++)
            blocks.described[slice * count + block] = slices[slice];
    }
    for (size_t first = 0; first < blocks.described.size(); first += count)
        fields.push_back(
            hy_field_of_blocks(&blocks.described[first], static_cast<int>(count), blocks.described[first].type));
}

template <Writes writes, class Exec, class View, class Offsets>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const Varying<View, Offsets> &varying) {
    static_assert(std::is_same_v<typename Offsets::non_const_value_type, int64_t> &&
                      on_host<typename Offsets::memory_space>,
                  "Offsets are a View of int64_t in host memory");
    if (varying.offsets.size() == 0 || !varying.offsets.span_is_contiguous())
        throw Error(HY_ERR_ARGUMENT, "halyard: the offsets are empty or strided; give one more than there are points");
    const size_t first = fields.size();
    append<writes>(fields, state, exec, frame, varying.values);
    for (size_t f = first; f < fields.size(); f++) {
        fields[f].values = fields[f].points;
        fields[f].points = static_cast<int64_t>(varying.offsets.size()) - 1;
        fields[f].offsets = varying.offsets.data();
    }
}

template <Writes writes, class Exec, class Inner>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const Selected<Inner> &selected) {
    const size_t first = fields.size();
    append<writes>(fields, state, exec, frame, selected.inner);
    for (size_t f = first; f < fields.size(); f++) {
        fields[f].depth = selected.depth;
        fields[f].sides = selected.sides;
        fields[f].faces_only = selected.faces_only;
    }
}

template <Writes writes, class Exec, class Inner>
void describe(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
              const WithRoles<Inner> &with) {
    const size_t first = fields.size();
    size_t components = 0;
    append<writes>(fields, state, exec, frame, with.inner);
    for (size_t f = first; f < fields.size(); components += fields[f++].components)
        fields[f].roles = components < with.roles.size() ? &with.roles[components] : nullptr;
    if (fields.size() > first && components != with.roles.size())
        throw Error(HY_ERR_ARGUMENT, "halyard: " + std::to_string(with.roles.size()) + " roles for " +
                                         std::to_string(components) + " components; give one for each");
}

template <Writes writes, class Exec, class Argument>
void append(std::vector<hy_field> &fields, State &state, const Exec &exec, const Frame &frame,
            const Argument &argument) {
    describe<writes>(fields, state, exec, frame, argument);
}

/* What a round of lent buffers is opened with. */
template <class T, class Exec>
hy_field field_like(State &state, const Exec &exec, int64_t points) {
    hy_field like = dense_field<T>(nullptr, points);
    place<Kokkos::AnonymousSpace>(state, exec, like);
    return like;
}

template <class T, class Exec>
auto lent_view(const hy_buffer &buffer, int64_t points) {
    if (points > 0 && buffer.point_bytes != static_cast<int64_t>(sizeof(T)))
        throw Error(HY_ERR_ARGUMENT, "halyard: the buffer's points have " + std::to_string(buffer.point_bytes) +
                                         " bytes, not " + std::to_string(sizeof(T)) +
                                         "; ask for the type that the round was opened with");
    using View = Kokkos::View<T *, typename Executor<Exec>::Memory, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;
    return View(static_cast<T *>(buffer.data), static_cast<size_t>(points));
}

/* Takes the next of a migration's fields, which was sent as `like`. */
template <class Exec, class View>
auto arrived_like(const hy_field *&next, const hy_field *end, const View &) {
    using T = typename View::non_const_value_type;
    constexpr int rank = static_cast<int>(View::rank);
    static_assert(rank == 1 || (rank == 2 && Element<T>::count == 1),
                  "An item has at most one dimension of components");
    if (next == end || next->type != Element<T>::type || (rank == 1 && next->components != Element<T>::count))
        throw Error(HY_ERR_ARGUMENT, "halyard: these are not the Views of the last migration; pass those");
    const hy_field &field = *next++;
    const auto points = static_cast<size_t>(field.offsets ? field.values : field.points);
    using Arrived = Kokkos::View<std::conditional_t<rank == 1, T *, T **>, Kokkos::LayoutRight,
                                 typename Executor<Exec>::Memory, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;
    if constexpr (rank == 1)
        return Arrived(static_cast<T *>(field.data), points);
    else
        return Arrived(static_cast<T *>(field.data), points, static_cast<size_t>(field.components));
}

template <class Exec, class View, class Offsets>
auto arrived_like(const hy_field *&next, const hy_field *end, const Varying<View, Offsets> &like) {
    const auto values = arrived_like<Exec>(next, end, like.values);
    using List = Kokkos::View<const int64_t *, Kokkos::HostSpace, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;
    return varying(values, List(next[-1].offsets, next[-1].offsets ? static_cast<size_t>(next[-1].points) + 1 : 0));
}

template <class Exec, class View>
auto arrived_like(const hy_field *&next, const hy_field *end, const std::vector<View> &likes) {
    std::vector<decltype(arrived_like<Exec>(next, end, likes[0]))> views;
    views.reserve(likes.size());
    for (const View &like : likes)
        views.push_back(arrived_like<Exec>(next, end, like));
    return views;
}

} // namespace detail

template <class Data, class... Properties>
Indices::Indices(const Kokkos::View<Data, Properties...> &view) {
    using View = Kokkos::View<Data, Properties...>;
    using Integer = typename View::non_const_value_type;
    static_assert(static_cast<int>(View::rank) == 1 && std::is_integral_v<Integer>, "Indices are a list of integers");
    static_assert(!std::is_same_v<typename View::memory_space, Kokkos::AnonymousSpace>,
                  "A View of indices must name its memory space");
    /* Kokkos copies between memory spaces only what is contiguous. */
    const Kokkos::View<Integer *, typename View::memory_space> dense("halyard indices", view.extent(0));
    Kokkos::deep_copy(dense, view);
    const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), dense);
    list_.assign(host.data(), host.data() + host.extent(0));
}

} // namespace halyard

#endif
