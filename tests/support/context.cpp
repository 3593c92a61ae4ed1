#include "context.hpp"

#include "fake/device.hpp"
#include "mpi_watch.hpp"
#include "run.hpp"
#include "system.hpp"

namespace hytest {
namespace {

constexpr double warn_seconds = 20;
int live_contexts = 0;

} // namespace

Ledger ledger() {
    const fake::Holdings &held = fake::device().held;
    return {{"heap blocks", os::heap_blocks()},     {"mapped bytes", os::mapped_bytes()},
            {"descriptors", os::descriptors()},     {"MPI requests", mpi::live_requests()},
            {"device blocks", held.blocks.get()},   {"communicators", mpi::live_communicators()},
            {"pinned ranges", held.pins.get()},     {"IPC imports", held.imports.get()},
            {"device streams", held.streams.get()}, {"device events", held.events.get()},
            {"datatypes", mpi::live_datatypes()}};
}

std::string changes_since(const Ledger &before) {
    std::string text;
    for (const auto &[name, now] : ledger())
        if (now != before.at(name))
            text += name + ": " + std::to_string(before.at(name)) + " -> " + std::to_string(now) + "; ";
    return text;
}

void must(hy_status status, const char *what) {
    if (status != HY_OK)
        die(std::string(what) + " returned " + hy_status_name(status));
}

Context::Context(hy_options options) : before_(ledger()) {
    if (options.warn_seconds == 0)
        options.warn_seconds = warn_seconds;
    if (options.on_message == nullptr)
        options = messages.listen(options);
    must(hy_context_create(&options, &ctx_), "hy_context_create");
    live_contexts++;
}

Context::~Context() {
    must(destroy(), "hy_context_destroy");
    for (const Place &place : places_)
        place.device->stream_destroy(place.stream);
    const std::string leaks = changes_since(before_);
    if (--live_contexts == 0 && !may_leak && !leaks.empty())
        die("a destroyed context left something behind: " + leaks);
}

Place Context::place(hy_memory memory, Device &on) {
    Place place{memory, &on, nullptr, on.stream_create()};
    must(on.attach(ctx_, memory, &place.space), "attaching the device");
    places_.push_back(place);
    return place;
}

Place Context::place(hy_memory memory) {
    return memory == HY_MEMORY_HOST ? Place() : place(memory, device());
}

hy_status Context::destroy() {
    const hy_status status = hy_context_destroy(ctx_);
    if (status == HY_OK)
        ctx_ = nullptr;
    return status;
}

} // namespace hytest
