// A square picture that all ranks paint and rank 0 writes, as a binary PPM file.
#ifndef HALYARD_EXAMPLES_HEAT_PICTURE_HPP
#define HALYARD_EXAMPLES_HEAT_PICTURE_HPP

#include "../common/text_file.hpp"

namespace heat {

class Picture {
public:
    // Collective. Makes the file at once, so that a bad path is found before the run, and never replaces one.
    Picture(std::string path, int64_t side) : path_(std::move(path)), side_(side), pixels_(3 * side * side) {
        example::on_root(MPI_COMM_WORLD, [this] {
            file_.reset(std::fopen(path_.c_str(), "wbx"));
            if (!file_)
                fail();
        });
    }

    // From blue at -1 through white to red at 1.
    void paint(int64_t row, int64_t column, double value) {
        const auto pale = static_cast<unsigned char>(255 * (1 - std::fmin(std::abs(value), 1.0)));
        unsigned char *pixel = &pixels_[3 * (row * side_ + column)];
        pixel[0] = pixel[1] = pixel[2] = pale;
        pixel[value > 0 ? 0 : 2] = 255;
    }

    // Collective.
    void write() {
        std::vector<unsigned char> all(pixels_.size());
        example::check_mpi(MPI_Reduce(pixels_.data(), all.data(), static_cast<int>(all.size()), MPI_UNSIGNED_CHAR,
                                      MPI_BOR, 0, MPI_COMM_WORLD));
        example::on_root(MPI_COMM_WORLD, [&] {
            const std::string header = "P6\n" + std::to_string(side_) + " " + std::to_string(side_) + "\n255\n";
            if (std::fputs(header.c_str(), file_.get()) < 0 ||
                std::fwrite(all.data(), 1, all.size(), file_.get()) != all.size() || std::fclose(file_.release()) != 0)
                fail();
        });
    }

private:
    [[noreturn]] void fail() const {
        const int cause = errno;
        throw example::Error(path_ + (cause == EEXIST
                                          ? ": the file exists; remove it or choose another name"
                                          : ": cannot write it: " + std::generic_category().message(cause)));
    }

    std::string path_;
    int64_t side_;
    std::vector<unsigned char> pixels_;
    std::unique_ptr<std::FILE, example::CloseFile> file_;
};

} // namespace heat

#endif
