// A CSV file that is new, and complete up to its latest line.
#ifndef BENCH_CSV_HPP
#define BENCH_CSV_HPP

#include <cstdio>
#include <string>
#include <utility>
#include <vector>

namespace bench {

class Csv {
public:
    using Cells = std::vector<std::pair<std::string, std::string>>; // column, value

    Csv() = default;
    Csv(const Csv &) = delete;
    Csv &operator=(const Csv &) = delete;
    ~Csv();

    // Returns why the file cannot be made, or "". It never replaces one.
    std::string create(const std::string &path);

    // The first line also gives the header. Without a file, nothing happens.
    void write(const Cells &cells);

private:
    std::string path_;
    std::FILE *file_ = nullptr;
    bool has_header_ = false;
};

std::string number(double value, const char *format = "%.6g");

} // namespace bench

#endif
