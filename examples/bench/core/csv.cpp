#include "core/csv.hpp"

#include "core/check.hpp"

#include <array>
#include <cerrno>
#include <cstring>

namespace bench {
namespace {

std::string quoted(const std::string &text) {
    if (text.find_first_of(",\"\r\n") == std::string::npos)
        return text;
    std::string out = "\"";
    for (const char c : text)
        out.append(c == '"' ? 2 : 1, c);
    return out + '"';
}

} // namespace

Csv::~Csv() {
    if (!file_)
        return;
    std::fclose(file_);
    // An empty file would only stand in the way of the next attempt.
    if (!has_header_)
        std::remove(path_.c_str());
}

std::string Csv::create(const std::string &path) {
    path_ = path;
    file_ = std::fopen(path.c_str(), "wx");
    if (file_)
        return "";
    if (errno == EEXIST)
        return path + " exists; remove it, or give --csv another name";
    return "cannot create " + path + ": " + std::strerror(errno);
}

void Csv::write(const Cells &cells) {
    if (!file_)
        return;
    std::string header, line;
    for (const auto &[column, value] : cells) {
        header += column + ',';
        line += quoted(value) + ',';
    }
    header.back() = line.back() = '\n';
    if (std::fputs((has_header_ ? line : header + line).c_str(), file_) < 0 || std::fflush(file_) != 0)
        fail("cannot write " + path_ + ": " + std::strerror(errno));
    has_header_ = true;
}

std::string number(double value, const char *format) {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), format, value);
    return text.data();
}

} // namespace bench
