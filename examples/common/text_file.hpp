// A text file as lines of words, however an editor or a Fortran program saved it.
#ifndef HALYARD_EXAMPLES_TEXT_FILE_HPP
#define HALYARD_EXAMPLES_TEXT_FILE_HPP

#include "error.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <system_error>
#include <vector>

namespace example {

inline std::string lower_case(std::string_view word) {
    std::string lower(word);
    for (char &letter : lower)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return lower;
}

// For messages: short, and free of control characters.
inline std::string quote(std::string_view word) {
    std::string shown(word.substr(0, 72));
    std::replace_if(
        shown.begin(), shown.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
    return "'" + shown + (word.size() > shown.size() ? "...'" : "'");
}

struct CloseFile {
    void operator()(std::FILE *file) const { static_cast<void>(std::fclose(file)); }
};

class TextFile {
public:
    explicit TextFile(std::string path) : path_(std::move(path)) {
        const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path_.c_str(), "rb"));
        if (!file)
            fail("cannot open it: " + std::generic_category().message(errno));
        std::vector<char> block(size_t{1} << 16U);
        while (std::feof(file.get()) == 0) {
            text_.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
            if (std::ferror(file.get()) != 0)
                fail("cannot read it: " + std::generic_category().message(errno));
        }
        decode();
    }

    // Moves to the next line that has any words; false at the end. Lines end with LF, CRLF or CR.
    bool next_line() {
        words_.clear();
        while (words_.empty() && at_ < text_.size()) {
            line_++;
            size_t start = at_;
            for (bool ended = false; !ended; at_++) {
                const char letter = at_ < text_.size() ? text_[at_] : '\n';
                if (std::isspace(static_cast<unsigned char>(letter)) == 0)
                    continue;
                if (at_ > start)
                    words_.emplace_back(&text_[start], at_ - start);
                start = at_ + 1;
                ended = letter == '\n' || (letter == '\r' && text_[at_ + 1] != '\n');
            }
        }
        return !words_.empty();
    }

    const std::vector<std::string_view> &words() const { return words_; }
    int64_t line() const { return line_; }

    std::string_view whole_line() const {
        return {words_.front().data(),
                static_cast<size_t>(words_.back().data() - words_.front().data()) + words_.back().size()};
    }

    int64_t integer(size_t position) const {
        const std::string_view word = words_[position];
        const char *last = word.data() + word.size();
        int64_t value = 0;
        const auto [end, error] = std::from_chars(word.data() + (word.front() == '+' ? 1 : 0), last, value);
        if (error == std::errc::result_out_of_range)
            fail(quote(word) + " is out of range", line_);
        if (error != std::errc() || end != last)
            fail(quote(word) + " is not a whole number", line_);
        return value;
    }

    // Takes Fortran's D for the exponent too.
    double real(size_t position) const {
        std::string word = lower_case(words_[position]);
        std::replace(word.begin(), word.end(), 'd', 'e');
        char *end = nullptr;
        errno = 0;
        const double value = std::strtod(word.c_str(), &end);
        if (end != word.c_str() + word.size() || word.find('x') != std::string::npos)
            fail(quote(words_[position]) + " is not a number such as -1.5e3", line_);
        if (!std::isfinite(value))
            fail(quote(words_[position]) + " is not a finite number", line_);
        if (value == 0 && errno == ERANGE)
            fail(quote(words_[position]) + " is too small for a double", line_);
        return value;
    }

    // Throws an Error that names the file, and the line unless that is 0.
    [[noreturn]] void fail(const std::string &cause, int64_t line = 0) const {
        throw Error(path_ + (line > 0 ? ": line " + std::to_string(line) : "") + ": " + cause);
    }

private:
    bool starts_with(std::string_view mark) const { return text_.compare(0, mark.size(), mark) == 0; }

    // Drops a byte-order mark, narrows UTF-16, and blanks the no-break spaces of text pasted from a web page. Beyond
    // that, only comments can hold anything but ASCII.
    void decode() {
        if (starts_with("\x1f\x8b"))
            fail("the file is compressed; unpack it first");
        if (starts_with("\xef\xbb\xbf")) {
            text_.erase(0, 3);
        } else if (starts_with("\xff\xfe") || starts_with("\xfe\xff")) {
            const size_t low = starts_with("\xff") ? 0 : 1;
            std::string narrow;
            for (size_t i = 2; i + 1 < text_.size(); i += 2)
                narrow += text_[i + 1 - low] == '\0' ? text_[i + low] : '?';
            text_ = narrow;
        }
        for (size_t at = text_.find("\xc2\xa0"); at != std::string::npos; at = text_.find("\xc2\xa0", at))
            text_.replace(at, 2, "  ");
    }

    std::string path_, text_;
    std::vector<std::string_view> words_;
    size_t at_ = 0;
    int64_t line_ = 0;
};

} // namespace example

#endif
