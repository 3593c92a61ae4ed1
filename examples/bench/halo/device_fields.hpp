// The arrays of a halo case in device memory, with their index lists.
#ifndef BENCH_DEVICE_FIELDS_HPP
#define BENCH_DEVICE_FIELDS_HPP

#include "device/device.hpp"
#include "halo/messages.hpp"

#include <map>

namespace bench {

class DeviceFields final : public Fields {
public:
    Device &device;
    const int steps; // in a round, each an update and an exchange; or 0 for a lone exchange

    DeviceFields(const Pattern &of, int fields, int rank, Device &on, int in_a_row)
        : Fields(of, fields, rank), device(on), steps(in_a_row), values_(on.array<double>(count * pitch)),
          sent_there_(on.upload(sent_)), ghosts_there_(on.upload(ghosts_)) {
        base_ = values_.get();
        space_ = on.space();
        stream_ = on.stream();
        on.write(base_, nullptr, count * pitch, -1e18);
        on.finish();
    }

    void rewrite(Thread, int64_t step) override {
        for (int f = 0; f < count; ++f)
            device.write(field(f), sent_there_.get(), static_cast<int64_t>(sent_.size()),
                         stamp(rank_, f, step) - steps);
        device.finish();
    }

    void update() { device.increment(base_, count, pitch, sent_there_.get(), static_cast<int64_t>(sent_.size())); }

    // A step leaves its last work queued, for the next step to follow.
    void finish_if_alone() const {
        if (steps == 0)
            device.finish();
    }

    // What a kernel needs to move the messages' parts to or from `buffer`.
    std::vector<Piece> pieces(const std::vector<Message> &messages, double *buffer) {
        std::vector<Piece> all;
        for (const Message &message : messages)
            for (const Part &part : message.parts) {
                const Region &region = *part.region;
                std::shared_ptr<int32_t> &list = lists_[&region];
                if (!list && !region.list.empty())
                    list = device.upload(region.list);
                all.push_back({part.field + region.first, buffer + part.offset, list.get(),
                               static_cast<unsigned>(region.count), static_cast<unsigned>(region.edge),
                               static_cast<unsigned>(region.shape[2]), static_cast<unsigned>(region.shape[1])});
            }
        return all;
    }

private:
    std::vector<double> read_ghosts(int f) override {
        const auto ghosts = static_cast<unsigned>(ghosts_.size());
        if (!ghost_values_)
            ghost_values_ = device.array<double>(ghosts, HY_MEMORY_PINNED);
        device.kernel(Way::pack, {{field(f), ghost_values_.get(), ghosts_there_.get(), ghosts, 0, 0, 0}})();
        device.finish();
        return {ghost_values_.get(), ghost_values_.get() + ghosts};
    }

    std::shared_ptr<double> values_, ghost_values_;
    std::shared_ptr<int32_t> sent_there_, ghosts_there_;
    std::map<const Region *, std::shared_ptr<int32_t>> lists_;
};

} // namespace bench

#endif
