// Reads square matrices from Matrix Market files, in coordinate or array format.
#ifndef HALYARD_EXAMPLES_MATRIX_MARKET_HPP
#define HALYARD_EXAMPLES_MATRIX_MARKET_HPP

#include "sparse.hpp"
#include "text_file.hpp"

#include <limits>

namespace example {

// What a program demands of a matrix. Conjugate gradients need a real symmetric one with a positive diagonal.
enum class Need { square, symmetric_positive };

namespace matrix_market {

struct Header {
    bool array = false; // values without indices, column by column
    std::string field, symmetry;
    Index rows = 0;
    int64_t entries = 0, line = 0;
};

inline std::string place(Index row, Index column) {
    return "(" + std::to_string(row + 1) + ", " + std::to_string(column + 1) + ")";
}

inline bool next_data(TextFile &file) {
    while (file.next_line())
        if (file.words().front().front() != '%')
            return true;
    return false;
}

inline std::string keyword(const TextFile &file, size_t position, const std::vector<std::string> &allowed) {
    std::string word = lower_case(file.words()[position]);
    if (std::find(allowed.begin(), allowed.end(), word) != allowed.end())
        return word;
    std::string list;
    for (const std::string &item : allowed)
        list += (list.empty() ? "" : " or ") + item;
    file.fail("the banner says " + quote(word) + " where it must say " + list, file.line());
}

// Network Repository's files start with a single %.
inline Header read_banner(TextFile &file) {
    if (!file.next_line())
        file.fail("the file is empty");
    const std::string mark = lower_case(file.words()[0]);
    if (file.words().size() != 5 || (mark != "%%matrixmarket" && mark != "%matrixmarket"))
        file.fail("expected a banner such as '%%MatrixMarket matrix coordinate real symmetric', found " +
                      quote(file.whole_line()),
                  file.line());
    keyword(file, 1, {"matrix"});
    Header header;
    header.array = keyword(file, 2, {"coordinate", "array"}) == "array";
    header.field = keyword(file, 3, {"real", "double", "integer", "complex", "pattern"});
    header.symmetry = keyword(file, 4, {"general", "symmetric", "skew-symmetric", "hermitian"});
    if (header.array && header.field == "pattern")
        file.fail("an array has values, so it cannot be a pattern; should the banner say coordinate?", file.line());
    return header;
}

// An array that has a symmetry holds the lower triangle, without the diagonal if it is skew.
inline Index first_row_in_array(const Header &header, Index column) {
    return header.symmetry == "general" ? 0 : header.symmetry == "skew-symmetric" ? column + 1 : column;
}

inline int64_t entries_in_array(const Header &header) {
    const int64_t first_column = header.rows - first_row_in_array(header, 0);
    return header.symmetry == "general" ? first_column * header.rows : first_column * (first_column + 1) / 2;
}

inline void read_size(TextFile &file, Header &header) {
    if (!next_data(file))
        file.fail("truncated: the file ends before the line with the matrix's size", file.line());
    header.line = file.line();
    const std::string expected =
        header.array ? "two numbers (an array's rows and columns)" : "three numbers (rows, columns, entries)";
    if (file.words().size() != (header.array ? 2U : 3U))
        file.fail("expected " + expected + " separated by spaces, found " + quote(file.whole_line()), header.line);
    const int64_t rows = file.integer(0);
    const int64_t columns = file.integer(1);
    const std::string shape = std::to_string(rows) + " x " + std::to_string(columns);
    if (rows != columns)
        file.fail("the matrix is not square: " + shape, header.line);
    if (rows < 1 || rows >= std::numeric_limits<Index>::max())
        file.fail("the size " + shape + " is out of range: 1 to 2147483646 rows", header.line);
    header.rows = static_cast<Index>(rows);
    header.entries = header.array ? entries_in_array(header) : file.integer(2);
    if (header.entries < 0)
        file.fail("the number of entries is negative", header.line);
}

inline Index read_index(const TextFile &file, size_t position, Index rows) {
    const int64_t index = file.integer(position);
    if (index < 1 || index > rows)
        file.fail((position == 0 ? "row " : "column ") + std::to_string(index) + " is out of range: 1 to " +
                      std::to_string(rows),
                  file.line());
    return static_cast<Index>(index - 1);
}

// The present line. In an array, which has no indices, it is the entry at `row` and `column`.
inline Entry read_entry(const TextFile &file, const Header &header, Index row, Index column) {
    const size_t indices = header.array ? 0 : 2;
    const size_t values = header.field == "pattern" ? 0 : header.field == "complex" ? 2 : 1;
    const size_t words = indices + values;
    if (const size_t found = file.words().size(); found != words)
        file.fail(
            std::string(found < words ? "truncated" : "overlong") + " entry: expected " +
                (words == 1 ? "one number on each line" : std::to_string(words) + " numbers separated by spaces") +
                ", found " + quote(file.whole_line()),
            file.line());
    return {header.array ? row : read_index(file, 0, header.rows),
            header.array ? column : read_index(file, 1, header.rows), values > 0 ? file.real(indices) : 1.0,
            values > 1 ? file.real(indices + 1) : 0.0, file.line()};
}

// Memory follows what the file holds, never what its header claims. An array's zeros off the diagonal are dropped, so
// that they make no ghosts.
inline std::vector<Entry> read_entries(TextFile &file, const Header &header) {
    const std::string claim =
        (header.array ? "a " + header.symmetry + " array of this size has " : "the header claims ") +
        std::to_string(header.entries) + " entries";
    std::vector<Entry> entries;
    Index row = first_row_in_array(header, 0), column = 0;
    for (int64_t read = 0; read < header.entries; read++) {
        if (!next_data(file))
            file.fail("truncated: " + claim + ", but the file ends after " + std::to_string(read), file.line());
        const Entry entry = read_entry(file, header, row, column);
        if (!header.array || row == column || entry.real != 0 || entry.imaginary != 0)
            entries.push_back(entry);
        if (header.array && ++row == header.rows)
            row = first_row_in_array(header, ++column);
    }
    if (next_data(file))
        file.fail(claim + ", but the file holds more", file.line());
    constexpr int64_t most_empty_rows = 1000000;
    if (header.rows > 2 * header.entries + most_empty_rows)
        file.fail("the header claims " + std::to_string(header.rows) + " rows, far more than " +
                      std::to_string(header.entries) + " entries can fill",
                  header.line);
    if (2 * length(entries) + header.rows > std::numeric_limits<Index>::max())
        file.fail("too many entries for 32-bit indices", header.line);
    return entries;
}

// Sorts, and adds up repeated entries, as assembly codes write them.
inline void merge_repeats(std::vector<Entry> &entries) {
    std::stable_sort(entries.begin(), entries.end());
    size_t kept = 0;
    for (const Entry &entry : entries) {
        if (kept > 0 && !(entries[kept - 1] < entry)) {
            entries[kept - 1].real += entry.real;
            entries[kept - 1].imaginary += entry.imaginary;
        } else {
            entries[kept++] = entry;
        }
    }
    entries.resize(kept);
}

inline const Entry *find(const std::vector<Entry> &sorted, Index row, Index column) {
    const auto found = std::lower_bound(sorted.begin(), sorted.end(), Entry{row, column, 0, 0, 0});
    return found != sorted.end() && found->row == row && found->column == column ? &*found : nullptr;
}

// Adds the half that a symmetric file leaves out. Each entry may stand in either triangle, but a value in both could
// be meant once or twice.
inline void mirror(const TextFile &file, const Header &header, std::vector<Entry> &sorted) {
    const double real_sign = header.symmetry == "skew-symmetric" ? -1 : 1;
    const double imaginary_sign = header.symmetry == "symmetric" ? 1 : -1;
    std::vector<Entry> images;
    for (const Entry &entry : sorted) {
        if (entry.row == entry.column)
            continue;
        const Entry *twin = header.field == "pattern" ? nullptr : find(sorted, entry.column, entry.row);
        if (twin != nullptr)
            file.fail("a " + header.symmetry + " file lists both " + place(entry.row, entry.column) + " and " +
                          place(entry.column, entry.row) + "; keep one, or make the banner say general",
                      std::max(entry.line, twin->line));
        images.push_back(
            {entry.column, entry.row, real_sign * entry.real, imaginary_sign * entry.imaginary, entry.line});
    }
    sorted.insert(sorted.end(), images.begin(), images.end());
}

inline void check_symmetric_positive(const TextFile &file, Index rows, const std::vector<Entry> &sorted) {
    constexpr double rounding = 1e-13;
    for (const Entry &entry : sorted) {
        const Entry *twin = find(sorted, entry.column, entry.row);
        if (std::abs(entry.real - (twin != nullptr ? twin->real : 0.0)) > rounding * std::abs(entry.real))
            file.fail("the matrix is not symmetric: entry " + place(entry.row, entry.column) + " differs from " +
                          place(entry.column, entry.row),
                      entry.line);
    }
    for (Index row = 0; row < rows; row++) {
        const Entry *diagonal = find(sorted, row, row);
        if (diagonal == nullptr || diagonal->real <= 0)
            file.fail("the matrix is not positive definite: diagonal entry " + place(row, row) +
                          (diagonal == nullptr ? " is missing" : " is not positive"),
                      diagonal == nullptr ? 0 : diagonal->line);
    }
}

} // namespace matrix_market

// A pattern file is taken as a graph, and gives its shifted Laplacian. Throws an Error on this rank alone.
inline Csr read_matrix_market(const std::string &path, Need need) {
    TextFile file(path);
    matrix_market::Header header = matrix_market::read_banner(file);
    const bool complex = header.field == "complex";
    if (complex && need == Need::symmetric_positive)
        file.fail("the matrix is complex, not real and symmetric", file.line());
    matrix_market::read_size(file, header);
    std::vector<Entry> entries = matrix_market::read_entries(file, header);
    matrix_market::merge_repeats(entries);
    if (header.symmetry != "general")
        matrix_market::mirror(file, header, entries);
    if (header.field == "pattern")
        entries = shifted_laplacian(header.rows, std::move(entries));
    if (need == Need::symmetric_positive) {
        std::stable_sort(entries.begin(), entries.end());
        matrix_market::check_symmetric_positive(file, header.rows, entries);
    }
    return compress(header.rows, std::move(entries), complex);
}

} // namespace example

#endif
