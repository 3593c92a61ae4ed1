#include "messages.hpp"

#include "run.hpp"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstring>
#include <deque>

namespace hytest {
namespace {

constexpr size_t lines_remembered = 12;
std::mutex recent_lock;
std::deque<std::string> recent;

void remember(const char *message) {
    const std::lock_guard<std::mutex> hold(recent_lock);
    recent.emplace_back(message);
    if (recent.size() > lines_remembered)
        recent.pop_front();
}

} // namespace

hy_options Messages::listen(hy_options options) {
    options.on_message_user = this;
    options.on_message = [](hy_status status, const char *message, void *user) {
        if (*message == '\0' || std::strchr(message, '\n') != nullptr)
            die(std::string("a message is not one line: ") + message);
        remember(message);
        if (mentions(message, "still waiting")) // the test may never get to look
            (void)std::fprintf(stderr, "%s\n", message);
        auto *self = static_cast<Messages *>(user);
        const std::lock_guard<std::mutex> hold(self->lock_);
        self->lines_.emplace_back(status, message);
    };
    return options;
}

template <typename Choose>
std::string Messages::take_if(Choose choose) {
    const std::lock_guard<std::mutex> hold(lock_);
    const auto chosen = std::stable_partition(lines_.begin(), lines_.end(), [&](auto &l) { return !choose(l.first); });
    std::string text;
    for (auto line = chosen; line != lines_.end(); ++line)
        text += line->second + "\n";
    lines_.erase(chosen, lines_.end());
    return text;
}

std::string Messages::take(hy_status status) {
    return take_if([&](hy_status found) { return found == status; });
}

std::string Messages::take_errors() {
    return take_if([](hy_status found) { return found != HY_OK; });
}

size_t Messages::count(hy_status status) {
    const std::lock_guard<std::mutex> hold(lock_);
    return static_cast<size_t>(std::count_if(lines_.begin(), lines_.end(), [&](auto &l) { return l.first == status; }));
}

std::string recent_messages() {
    const std::lock_guard<std::mutex> hold(recent_lock);
    std::string text;
    for (const std::string &line : recent)
        text += "  said: " + line + "\n";
    return text;
}

void forget_recent_messages() {
    const std::lock_guard<std::mutex> hold(recent_lock);
    recent.clear();
}

bool mentions(const std::string &text, const std::string &words) {
    const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
    return std::search(text.begin(), text.end(), words.begin(), words.end(), same) != text.end();
}

std::string unmentioned(const std::string &text, const std::vector<std::string> &phrases) {
    const auto missing = std::find_if(phrases.begin(), phrases.end(), [&](auto &p) { return !mentions(text, p); });
    return missing == phrases.end() ? "" : "'" + *missing + "' is not in: " + text;
}

} // namespace hytest
