// How a hand-written exchange cuts its links into messages and lays them out in a buffer.
#ifndef BENCH_MESSAGES_HPP
#define BENCH_MESSAGES_HPP

#include "halo/fields.hpp"

namespace bench {

enum class Cut {
    per_rank,          // all fields and links to one rank in one message
    per_link,          // all fields of a link in one message
    per_link_and_field // more messages, but every range can travel in place
};

// One field of one link.
struct Part {
    const Region *region;
    double *field;
    int64_t offset; // in the buffer
};

struct Message {
    int peer = 0;
    int count = 0;
    int64_t offset = 0;         // in the buffer
    double *in_place = nullptr; // where in the fields it lies, if it needs no packing
    std::vector<Part> parts;    // none if it is in place

    double *data(double *buffer) const { return in_place ? in_place : buffer + offset; }
};

// The sends, or the receives.
struct Messages {
    std::vector<Message> list;
    int64_t buffered = 0; // doubles in the buffer

    Messages(const std::vector<Link> &links, const Fields &fields, Cut cut, bool allow_in_place = true);

    int size() const { return static_cast<int>(list.size()); }
    const Message &operator[](int m) const { return list[m]; }
};

// Would the two cuts give different messages on any rank?
inline bool cuts_differ(const Fields &fields, int ranks) {
    return fields.count > 1 || ranks <= 2;
}

} // namespace bench

#endif
