// An array in any memory, between guard bytes, with an image on the host of what it should hold.
//
//     Array array(place, bytes);          all poison
//     write into array.image(); array.store();
//     let Halyard work on array.data(); write what should have changed into array.image();
//     REQUIRE(array.differences() == "");
#ifndef HYTEST_ARRAY_HPP
#define HYTEST_ARRAY_HPP

#include "context.hpp"

namespace hytest {

class Array {
public:
    // `stream_allocated` takes device memory that IPC cannot export.
    Array(const Place &place, size_t bytes, bool stream_allocated = false);
    Array(const Array &) = delete;
    Array &operator=(const Array &) = delete;
    ~Array();

    // Aligned to 16 bytes, and to no more than that.
    unsigned char *data() const { return block_ + guard_bytes; }
    unsigned char *image() { return image_.data() + guard_bytes; }
    size_t size() const { return image_.size() - 2 * guard_bytes; }
    const Place &place() const { return place_; }

    // A dense field of the whole array, with its space and stream.
    hy_field field(hy_type type, int components = 1, int element_bytes = 0) const;

    // Copies the image, or part of it, into the array: at once on the host, else queued on the stream.
    void store();
    void store(size_t first, size_t bytes, void *stream);

    // Queues a comparison of the array, guards included, with the image as it is now.
    void snapshot();
    // Takes one more snapshot, waits for the stream, and describes the first wrong byte of any; or returns "".
    std::string differences();
    // The same for host, pinned or managed memory as the host sees it now, without waiting for the stream.
    std::string differences_on_host() const;

    // Waits for the stream and makes the image what the array holds.
    void load();

private:
    static constexpr size_t guard_bytes = 80;
    using Bytes = std::vector<unsigned char>;

    unsigned char *staging();
    std::string compare(const unsigned char *found, const Bytes &expected) const;

    Place place_;
    Bytes image_, on_host_;
    unsigned char *block_ = nullptr;
    std::vector<unsigned char *> free_staging_, used_staging_; // pinned, each as large as the image
    std::vector<std::pair<const unsigned char *, Bytes>> snapshots_;
    std::string found_;
    std::mutex staging_lock_;
};

// Waits for the place's stream and returns `bytes` from any of its memory, such as a buffer that Halyard lent.
std::vector<unsigned char> fetch(const Place &place, const void *from, size_t bytes);

// Holds a stream from its construction until release() or its end.
class Hold {
public:
    explicit Hold(const Place &place);
    Hold(const Hold &) = delete;
    Hold &operator=(const Hold &) = delete;
    ~Hold();

    void release() { __atomic_store_n(flag_, 1, __ATOMIC_RELEASE); }

private:
    Device &device_;
    uint32_t *flag_;
};

} // namespace hytest

#endif
