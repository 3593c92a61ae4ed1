// Counts the calls into a mock by name, and makes chosen ones fail.
#ifndef HYTEST_TALLY_HPP
#define HYTEST_TALLY_HPP

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace hytest {

// Relaxed, so that counting orders nothing and hides no race from ThreadSanitizer.
class Counter {
public:
    int64_t add(int64_t amount) { return value_.fetch_add(amount, std::memory_order_relaxed) + amount; }
    void set(int64_t value) { value_.store(value, std::memory_order_relaxed); }
    int64_t get() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<int64_t> value_{0};
};

// An empty name stands for every call; an unknown one ends the job.
class Tally {
public:
    Tally(std::initializer_list<std::string_view> names);

    int64_t count(std::string_view name = {}) const;

    // Lets `skip` calls of that name pass, then fails the next one, or all that follow.
    void fail_once(std::string_view name = {}, int64_t skip = 0);
    void fail_always(std::string_view name = {}, int64_t skip = 0);
    // Stops failing, and tells whether any call did fail.
    bool restore();

    // For the mock: counts a call that cannot fail, or one that can.
    void note(std::string_view name);
    bool fails(std::string_view name);

private:
    int64_t find(std::string_view name) const;
    void arm(std::string_view name, int64_t skip, int64_t failures);

    std::vector<std::string_view> names_;
    std::vector<Counter> counts_;
    Counter target_, skip_, limit_, seen_;
};

} // namespace hytest

#endif
