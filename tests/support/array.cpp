#include "array.hpp"

#include "oracle.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hytest {

Array::Array(const Place &place, size_t bytes, bool stream_allocated)
    : place_(place), image_(bytes + 2 * guard_bytes, poison) {
    if (place.device == nullptr && place.space != nullptr) {
        void *block = nullptr;
        must(hy_space_alloc(place.space, image_.size(), HY_NO_STREAM, &block), "hy_space_alloc");
        block_ = static_cast<unsigned char *>(std::memcpy(block, image_.data(), image_.size()));
        return;
    }
    if (place.device == nullptr) {
        on_host_ = image_;
        block_ = on_host_.data();
        return;
    }
    block_ = static_cast<unsigned char *>(stream_allocated ? place.device->allocate_on(place.stream, image_.size())
                                                           : place.device->allocate(place.memory, image_.size()));
    unsigned char *source = staging();
    std::memcpy(source, image_.data(), image_.size());
    place.device->copy(place.stream, block_, source, image_.size());
    place.device->synchronise(place.stream);
    free_staging_.swap(used_staging_);
}

Array::~Array() {
    if (place_.device == nullptr && place_.space != nullptr)
        must(hy_space_free(place_.space, block_, HY_NO_STREAM), "hy_space_free");
    if (place_.device == nullptr)
        return;
    place_.device->release(place_.memory, block_);
    for (const auto *blocks : {&free_staging_, &used_staging_})
        for (unsigned char *block : *blocks)
            place_.device->release(HY_MEMORY_PINNED, block);
}

hy_field Array::field(hy_type type, int components, int element_bytes) const {
    const size_t point_bytes = element_size(type, element_bytes) * static_cast<size_t>(components);
    hy_field field = hy_field_of(data(), type, static_cast<int64_t>(size() / point_bytes));
    field.components = components;
    field.element_bytes = element_bytes;
    field.space = place_.space;
    field.stream = place_.stream;
    return field;
}

unsigned char *Array::staging() {
    const std::lock_guard<std::mutex> hold(staging_lock_);
    if (free_staging_.empty())
        free_staging_.push_back(static_cast<unsigned char *>(place_.device->allocate(HY_MEMORY_PINNED, image_.size())));
    used_staging_.push_back(free_staging_.back());
    free_staging_.pop_back();
    return used_staging_.back();
}

void Array::store() {
    store(0, size(), place_.stream);
}

void Array::store(size_t first, size_t bytes, void *stream) {
    unsigned char *to = place_.device == nullptr ? data() + first : staging();
    std::memcpy(to, image() + first, bytes);
    if (place_.device != nullptr)
        place_.device->copy(stream, data() + first, to, bytes);
}

void Array::snapshot() {
    if (place_.device == nullptr) {
        found_ += compare(block_, image_);
        return;
    }
    unsigned char *to = staging();
    place_.device->copy(place_.stream, to, block_, image_.size());
    snapshots_.emplace_back(to, image_);
}

std::string Array::differences() {
    snapshot();
    if (place_.device != nullptr)
        place_.device->synchronise(place_.stream);
    for (size_t k = 0; k < snapshots_.size() && found_.empty(); k++) {
        found_ = compare(snapshots_[k].first, snapshots_[k].second);
        if (!found_.empty())
            found_ += ", in snapshot " + std::to_string(k + 1) + " of " + std::to_string(snapshots_.size());
    }
    snapshots_.clear();
    free_staging_.insert(free_staging_.end(), used_staging_.begin(), used_staging_.end());
    used_staging_.clear();
    return std::exchange(found_, "");
}

std::string Array::differences_on_host() const {
    return compare(block_, image_);
}

void Array::load() {
    const Bytes found = fetch(place_, data(), size());
    std::copy(found.begin(), found.end(), image());
}

std::string Array::compare(const unsigned char *found, const Bytes &expected) const {
    if (std::memcmp(found, expected.data(), expected.size()) == 0)
        return "";
    size_t first = 0;
    size_t wrong = 0;
    for (size_t at = 0; at < expected.size(); at++)
        if (found[at] != expected[at] && wrong++ == 0)
            first = at;
    const auto show = [](unsigned char byte) { return byte == poison ? "poison" : std::to_string(byte); };
    return std::to_string(wrong) + " wrong bytes; byte " + std::to_string(static_cast<int64_t>(first - guard_bytes)) +
           " of " + std::to_string(size()) + " is " + show(found[first]) + ", not " + show(expected[first]);
}

std::vector<unsigned char> fetch(const Place &place, const void *from, size_t bytes) {
    const auto *source = static_cast<const unsigned char *>(from);
    if (place.device == nullptr || bytes == 0)
        return {source, source + bytes};
    auto *pinned = static_cast<unsigned char *>(place.device->allocate(HY_MEMORY_PINNED, bytes));
    place.device->copy(place.stream, pinned, from, bytes);
    place.device->synchronise(place.stream);
    std::vector<unsigned char> found(pinned, pinned + bytes);
    place.device->release(HY_MEMORY_PINNED, pinned);
    return found;
}

Hold::Hold(const Place &place)
    : device_(*place.device), flag_(static_cast<uint32_t *>(device_.allocate(HY_MEMORY_PINNED, sizeof(uint32_t)))) {
    *flag_ = 0;
    device_.hold(place.stream, flag_);
}

Hold::~Hold() {
    release();
    device_.release(HY_MEMORY_PINNED, flag_);
}

} // namespace hytest
