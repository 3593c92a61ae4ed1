// Collects what Halyard would print.
#ifndef HYTEST_MESSAGES_HPP
#define HYTEST_MESSAGES_HPP

#include <halyard/options.h>

#include <mutex>
#include <string>
#include <vector>

namespace hytest {

class Messages {
public:
    // The options with this as their handler.
    hy_options listen(hy_options options = hy_options());

    // Removes and returns the lines with this status, HY_OK being warnings; each ends with a newline.
    std::string take(hy_status status);
    // The same for all errors.
    std::string take_errors();
    size_t count(hy_status status);

private:
    template <typename Choose>
    std::string take_if(Choose choose);

    std::mutex lock_;
    std::vector<std::pair<hy_status, std::string>> lines_;
};

// The latest lines that any Messages heard, for the report of a failure.
std::string recent_messages();
void forget_recent_messages();

// Whether the text holds the words, in upper or lower case.
bool mentions(const std::string &text, const std::string &words);
// A complaint about the first of the phrases that the text does not hold, or "".
std::string unmentioned(const std::string &text, const std::vector<std::string> &phrases);

} // namespace hytest

#endif
