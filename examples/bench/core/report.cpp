#include "core/report.hpp"

#include <array>
#include <cmath>
#include <map>

namespace bench {
namespace {

std::string microseconds(double seconds) {
    const double value = seconds * 1e6;
    return number(value, value < 1 ? "%.3f" : value < 100 ? "%.2f" : "%.0f");
}

const char *stores_name(hy_stores stores) {
    return stores == HY_STORES_PLAIN ? "plain" : stores == HY_STORES_STREAMING ? "streaming" : "";
}

Csv::Cells cells_for_plots(const Row &row, const Result &result) {
    static constexpr std::array<const char *, 3> roles{"halyard", "peer", "reference"}, verdicts{"", "yes", "no"};
    const Result *best = row.best_peer(result);
    const hy_stats &stats = result.choice.stats;
    const bool told = stats.rounds > 0;
    return {{"threads", std::to_string(row.threads)},
            {"case", row.name},
            {"bytes", std::to_string(row.bytes)},
            {"method", result.label.name},
            {"role", roles.at(static_cast<size_t>(result.label.role))},
            {"median_us", number(result.median() * 1e6)},
            {"lower_quartile_us", number(result.quantile(0.25) * 1e6)},
            {"upper_quartile_us", number(result.quantile(0.75) * 1e6)},
            {"samples", std::to_string(result.samples.size())},
            {"warm_rounds", std::to_string(result.warm_rounds)},
            {"verified", verdicts.at(static_cast<size_t>(result.verdict))},
            {"best_peer", best ? best->label.name : ""},
            {"speedup", best ? number(best->median() / result.median()) : ""},
            {"transport", told ? hy_transport_name(result.choice.route.transport) : ""},
            {"pack_threads", told ? std::to_string(stats.threads) : ""},
            {"stores", stores_name(stats.stores)},
            {"tuned", told ? std::to_string(stats.tuned) : ""}};
}

Csv::Cells cells_for_people(const Row &row) {
    Csv::Cells cells{{"case", row.name}};
    for (const Result &result : row.results)
        cells.emplace_back(result.label.name,
                           result.verdict == Verdict::wrong ? "WRONG" : microseconds(result.median()));
    const Result &first = row.results.front();
    for (const Result &result : row.results) {
        if (const Result *best = row.best_peer(result))
            cells.emplace_back("best/" + result.label.name, number(best->median() / result.median(), "%.2f"));
        if (result.label.name == "copy" && first.label.role == Role::halyard)
            cells.emplace_back("copy share", number(100 * result.median() / first.median(), "%.0f%%"));
    }
    return cells;
}

// Ratios over the cases.
struct Ratios {
    double log_sum = 0, least = 0;
    int count = 0;
    std::string least_case;

    void add(double ratio, const std::string &name) {
        log_sum += std::log(ratio);
        if (count++ == 0 || ratio < least) {
            least = ratio;
            least_case = name;
        }
    }
    std::string mean() const { return number(std::exp(log_sum / count), "%.3f"); }
};

} // namespace

std::string size_name(int64_t bytes) {
    if (bytes % (1 << 20) == 0)
        return std::to_string(bytes >> 20) + "MiB";
    return bytes % 1024 == 0 ? std::to_string(bytes / 1024) + "KiB" : std::to_string(bytes) + "B";
}

std::string Report::open(bool prints, const std::string &csv_path, Csv::Cells run) {
    prints_ = prints;
    run_ = std::move(run);
    return prints && !csv_path.empty() ? csv_.create(csv_path) : "";
}

void Report::note(const std::string &text) const {
    if (prints_) {
        std::puts(text.c_str());
        std::fflush(stdout);
    }
}

// Lines appear as they are measured, under a new header whenever the columns change.
void Report::print(const Csv::Cells &cells, const char *unit) {
    const auto append = [](std::string &line, const std::string &text, size_t width) {
        const std::string padding(width - std::min(width, text.size()), ' ');
        line += line.empty() ? text + padding : "  " + padding + text;
    };
    std::string header, line;
    for (const auto &[column, value] : cells) {
        const size_t width = header.empty() ? 22 : std::max<size_t>(column.size(), 7);
        append(header, header.empty() ? column + unit : column, width);
        append(line, value, width);
    }
    note(header == header_ ? line : '\n' + header + '\n' + line);
    header_ = header;
}

void Report::write(Csv::Cells cells) {
    cells.insert(cells.begin(), run_.begin(), run_.end());
    csv_.write(cells);
}

void Report::add(Row row) {
    ++cases_;
    print(cells_for_people(row), " (microseconds)");
    for (const Result &result : row.results) {
        all_right_ = all_right_ && result.verdict != Verdict::wrong;
        write(cells_for_plots(row, result));
    }
    rows_.push_back(std::move(row));
}

void Report::add(const Csv::Cells &cells, bool right) {
    ++cases_;
    all_right_ = all_right_ && right;
    print(cells, "");
    write(cells);
}

void Report::compare_with_best() {
    std::map<std::string, Ratios> variants;
    for (const Row &row : rows_)
        for (const Result &result : row.results)
            if (const Result *best = row.best_peer(result))
                variants[result.label.name].add(best->median() / result.median(), row.name);
    for (const auto &[name, ratios] : variants) {
        add_key(name + "_geomean", ratios.mean());
        add_key(name + "_worst", number(ratios.least, "%.3f"));
        add_key(name + "_worst_case", ratios.least_case);
    }
}

void Report::summarise() {
    std::map<std::string, Ratios> single;
    for (const Row &row : rows_) {
        const Result &first = row.results.front();
        for (const Result &result : row.results) {
            if (const Result *best = row.best_peer(result, false); best && result.label.graph)
                single[result.label.name + "_over_uncaptured"].add(best->median() / result.median(), row.name);
            if (first.label.name != "halyard")
                continue;
            if (result.label.role == Role::peer && !result.label.graph)
                single["speedup_over_" + result.label.name].add(result.median() / first.median(), row.name);
            if (result.label.role == Role::reference)
                single["time_over_" + result.label.name].add(first.median() / result.median(), row.name);
        }
    }
    for (const auto &[key, ratios] : single)
        add_key(key, ratios.mean());
    compare_with_best();
}

void Report::close() {
    keys_.insert(keys_.begin(), {{"cases", std::to_string(cases_)}, {"verified", all_right_ ? "yes" : "no"}});
    summarise();
    std::string lines;
    for (auto [key, value] : keys_) {
        std::replace(key.begin(), key.end(), '-', '_');
        lines.append("\n").append(key).append(": ").append(value);
    }
    note(lines);
}

} // namespace bench
