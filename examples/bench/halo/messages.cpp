#include "halo/messages.hpp"

#include "core/check.hpp"

#include <climits>

namespace bench {
namespace {

// Where the parts lie, if they are one stretch of one field.
double *one_stretch(const std::vector<Part> &parts) {
    const Part &first = parts.front();
    for (const Part &part : parts)
        if (!part.region->is_range() || part.field != first.field ||
            part.region->first - first.region->first != part.offset)
            return nullptr;
    return first.field + first.region->first;
}

} // namespace

Messages::Messages(const std::vector<Link> &links, const Fields &fields, Cut cut, bool allow_in_place) {
    for (const Link &link : links)
        for (int f = 0; f < fields.count; ++f) {
            if (list.empty() || list.back().peer != link.peer || cut == Cut::per_link_and_field ||
                (cut == Cut::per_link && f == 0))
                list.emplace_back().peer = link.peer;
            Message &message = list.back();
            if (link.region.count > INT_MAX - message.count)
                fail("a message has more than 2^31 values, which the peers cannot send; use fewer fields");
            message.parts.push_back({&link.region, fields.field(f), message.count});
            message.count += static_cast<int>(link.region.count);
        }

    for (Message &message : list) {
        message.in_place = allow_in_place ? one_stretch(message.parts) : nullptr;
        if (message.in_place) {
            message.parts.clear();
            continue;
        }
        message.offset = buffered;
        for (Part &part : message.parts)
            part.offset += buffered;
        buffered += message.count;
    }
}

} // namespace bench
