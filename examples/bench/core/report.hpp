// The table, the CSV file and the closing `key: value` lines. Every rank keeps the results; one prints them.
#ifndef BENCH_REPORT_HPP
#define BENCH_REPORT_HPP

#include "core/csv.hpp"
#include "core/result.hpp"

namespace bench {

class Report {
public:
    // Collective. `run` describes the whole run, and starts each line of the file. Returns why that cannot be made.
    std::string open(bool prints, const std::string &csv_path, Csv::Cells run);

    void note(const std::string &text) const;
    void add(Row row);

    // For a benchmark that has columns of its own.
    void add(const Csv::Cells &cells, bool right);
    void add_key(const std::string &key, const std::string &value) { keys_.emplace_back(key, value); }

    // Prints the closing lines.
    void close();

    int cases() const { return cases_; }
    bool all_right() const { return all_right_; }

private:
    void print(const Csv::Cells &cells, const char *unit);
    void write(Csv::Cells cells);
    void compare_with_best();
    void summarise();

    bool prints_ = false, all_right_ = true;
    int cases_ = 0;
    Csv csv_;
    Csv::Cells run_, keys_;
    std::string header_;
    std::vector<Row> rows_;
};

// "8B", "32KiB", "64MiB".
std::string size_name(int64_t bytes);

} // namespace bench

#endif
