// Command-line parsing. Each call declares an option, documents it for --help and returns its value.
#ifndef HALYARD_EXAMPLES_COMMAND_LINE_HPP
#define HALYARD_EXAMPLES_COMMAND_LINE_HPP

#include "error.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace example {

// Thrown by finish() with the text for --help.
struct Help : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Takes "--name value" and "--name=value"; of repeated options the last counts. Declare the options, then the
// positional arguments, then call finish(), and use no value before it has returned.
class CommandLine {
public:
    CommandLine(int argc, char **argv) : program_(argv[0]), words_(argv + 1, argv + argc) {
        program_.erase(0, program_.find_last_of('/') + 1);
    }

    const std::string &program() const { return program_; }

    bool flag(const std::string &name, const std::string &help) {
        document(name, help);
        return remove(name);
    }

    // Empty unless given.
    std::string text(const std::string &name, const std::string &placeholder, const std::string &help) {
        document(name + " " + placeholder, help);
        return take(name).value_or("");
    }

    // The first choice is the default.
    std::string choice(const std::string &name, const std::vector<std::string> &choices, const std::string &help) {
        std::string list;
        for (const std::string &item : choices)
            list += (list.empty() ? "" : "|") + item;
        document(name + " " + list, help + " (default " + choices.front() + ")");
        std::string value = take(name).value_or(choices.front());
        if (std::find(choices.begin(), choices.end(), value) == choices.end())
            complain(name + " takes " + list + ", not '" + value + "'");
        return value;
    }

    int64_t integer(const std::string &name, int64_t fallback, int64_t least, int64_t most, const std::string &help) {
        document(name + " N", help + " (default " + std::to_string(fallback) + ")");
        const std::string word = take(name).value_or(std::to_string(fallback));
        int64_t value = 0;
        const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
        if (error != std::errc() || *end != '\0' || value < least || value > most)
            complain(name + " takes a whole number from " + std::to_string(least) + " to " + std::to_string(most) +
                     ", not '" + word + "'");
        return value;
    }

    double real(const std::string &name, double fallback, double least, double most, const std::string &help) {
        document(name + " X", help + " (default " + brief(fallback) + ")");
        const std::optional<std::string> word = take(name);
        if (!word)
            return fallback;
        char *end = nullptr;
        const double value = std::strtod(word->c_str(), &end);
        if (*end != '\0' || !(value >= least && value <= most))
            complain(name + " takes a number from " + brief(least) + " to " + brief(most) + ", not '" + *word + "'");
        return value;
    }

    // The next word that is not an option, or empty.
    std::string positional(const std::string &placeholder, const std::string &help) {
        synopsis_ += " [" + placeholder + "]";
        document(placeholder, help);
        const auto word = std::find_if_not(words_.begin(), words_.end(), is_option);
        if (word == words_.end())
            return "";
        std::string value = *word;
        words_.erase(word);
        if (value.empty())
            complain(placeholder + " is empty");
        return value;
    }

    // Throws Help if that was asked for, or else a UsageError for the first fault.
    void finish(const std::string &purpose) {
        if (flag("--help", "show this text") || remove("-h"))
            throw Help("Usage: " + program_ + synopsis_ + " [OPTIONS]\n\n" + purpose + "\n\n" + manual_);
        const auto unknown = std::find_if(words_.begin(), words_.end(), is_option);
        if (unknown != words_.end())
            complain("unknown option '" + *unknown + "'");
        if (!words_.empty())
            complain("unexpected argument '" + words_.front() + "'");
        if (!fault_.empty())
            throw UsageError(fault_ + "; see --help");
    }

private:
    static bool is_option(const std::string &word) { return word.rfind('-', 0) == 0; }

    static std::string brief(double value) {
        std::ostringstream text;
        text << value;
        return text.str();
    }

    void document(std::string form, const std::string &help) {
        form.resize(std::max<size_t>(form.size() + 2, 32), ' ');
        manual_ += "  " + form + help + "\n";
    }

    void complain(const std::string &fault) {
        if (fault_.empty())
            fault_ = fault;
    }

    bool remove(const std::string &word) {
        const size_t before = words_.size();
        words_.erase(std::remove(words_.begin(), words_.end(), word), words_.end());
        return words_.size() < before;
    }

    std::optional<std::string> take(const std::string &name) {
        std::optional<std::string> value;
        for (auto word = words_.begin(); word != words_.end();) {
            if (word->rfind(name + "=", 0) == 0) {
                value = word->substr(name.size() + 1);
                word = words_.erase(word);
            } else if (*word == name) {
                word = words_.erase(word);
                const bool given = word != words_.end() && word->rfind("--", 0) != 0;
                value = given ? *word : "";
                if (given)
                    word = words_.erase(word);
            } else {
                ++word;
            }
        }
        if (value && value->empty())
            complain(name + " needs a value");
        return value;
    }

    std::string program_, synopsis_, manual_, fault_;
    std::vector<std::string> words_;
};

} // namespace example

#endif
