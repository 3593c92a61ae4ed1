#include "tally.hpp"

#include "run.hpp"

#include <algorithm>

namespace hytest {

constexpr int64_t every_call = -1;

Tally::Tally(std::initializer_list<std::string_view> names) : names_(names), counts_(names.size()) {}

int64_t Tally::find(std::string_view name) const {
    if (name.empty())
        return every_call;
    const auto found = std::find(names_.begin(), names_.end(), name);
    if (found == names_.end())
        die("no call named '" + std::string(name) + "' is counted");
    return found - names_.begin();
}

int64_t Tally::count(std::string_view name) const {
    if (!name.empty())
        return counts_[static_cast<size_t>(find(name))].get();
    int64_t total = 0;
    for (const Counter &counter : counts_)
        total += counter.get();
    return total;
}

void Tally::arm(std::string_view name, int64_t skip, int64_t failures) {
    target_.set(find(name));
    skip_.set(skip);
    seen_.set(0);
    limit_.set(failures);
}

void Tally::fail_once(std::string_view name, int64_t skip) {
    arm(name, skip, 1);
}

void Tally::fail_always(std::string_view name, int64_t skip) {
    arm(name, skip, INT64_MAX);
}

bool Tally::restore() {
    const bool failed = limit_.get() > 0 && seen_.get() > skip_.get();
    limit_.set(0);
    return failed;
}

void Tally::note(std::string_view name) {
    counts_[static_cast<size_t>(find(name))].add(1);
}

bool Tally::fails(std::string_view name) {
    note(name);
    if (limit_.get() == 0 || (target_.get() != every_call && target_.get() != find(name)))
        return false;
    const int64_t past = seen_.add(1) - skip_.get();
    return past > 0 && past <= limit_.get();
}

} // namespace hytest
