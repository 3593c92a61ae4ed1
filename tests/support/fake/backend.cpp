// The fake device as Halyard drives it.
#include "../run.hpp"
#include "device.hpp"
#include "memory.hpp"
#include "rocm.hpp"

#include <algorithm>
#include <cstring>
#include <future>

namespace hytest::fake {
namespace {

enum Code { success, injected, refused };

thread_local int current = HY_IMPL_NO_DEVICE;
Counter zero_selected;

FakeDevice &device_of(void *self) {
    return *static_cast<FakeDevice *>(self);
}

FakeDevice &selected(void *self, const char *name) {
    if (current != device_of(self).number)
        die(std::string("the fake device's '") + name + "' was called with device " + std::to_string(current) +
            " selected");
    return device_of(self);
}

// Runs a call that needs its device selected, unless it is to fail.
template <typename Body>
int call(void *self, const char *name, Body body) {
    FakeDevice &d = selected(self, name);
    if (d.calls.fails(name))
        return injected;
    body(d);
    return success;
}

template <typename Body>
int give_back(void *self, const char *name, Body body) {
    FakeDevice &d = selected(self, name);
    body(d);
    return d.calls.fails(name) ? injected : success;
}

template <typename Work>
int queue(void *self, const char *name, void *stream, Work work) {
    return call(self, name, [&](FakeDevice &d) {
        d.streams.queue(stream, [work] {
            work();
            return true;
        });
    });
}

template <typename T>
void translate(T *&pointer) {
    if (!device().pageable || locate(pointer).kind != Kind::pageable)
        pointer = static_cast<T *>(in_kernel(pointer));
}

// A copy, unlike a kernel, reaches any host memory.
char *in_copy(const void *pointer, size_t bytes) {
    const Kind kind = locate(pointer).kind;
    const bool host = kind == Kind::pageable || kind == Kind::registered;
    return static_cast<char *>(host ? const_cast<void *>(pointer) : in_kernel(pointer, bytes));
}

uint32_t *flag_at(uint32_t *flag) {
    const Kind kind = locate(flag).kind;
    if (kind != Kind::alias && kind != Kind::pinned && kind != Kind::pinned_in_place)
        die("a stream was given a flag that is not in pinned pages");
    return static_cast<uint32_t *>(in_kernel(flag, sizeof *flag));
}

void run_jobs(const hy_impl_job *jobs, int count) {
    for (int k = count - 1; k >= 0; k--) {
        hy_impl_job job = jobs[k];
        if (job.items == 0)
            continue;
        translate(job.from.base);
        translate(job.to.base);
        translate(job.from.index);
        translate(job.to.index);
        const int64_t middle = job.serial != 0 ? 0 : job.items / 2; // a kernel's threads keep no order
        hy_impl_job_run(&job, middle, job.items);
        if (middle > 0)
            hy_impl_job_run(&job, 0, middle);
    }
}

void fill_identity(hy_impl_backend &table) {
    table.describe = [](void *, int code) { return code == injected ? "injected failure" : "refused by the driver"; };
    table.select = [](void *self, int device, int *previous) -> int {
        // Only the way in can fail: nothing could be done about a failure to restore the caller's device.
        if (device == device_of(self).number && device_of(self).calls.fails("select"))
            return injected;
        if (previous != nullptr)
            *previous = current;
        if (device < 0)
            die("the fake device was asked to select no device");
        zero_selected.add(device == 0 ? 1 : 0);
        current = device;
        return success;
    };
    table.identify = [](void *self, int, hy_impl_card *card) -> int {
        FakeDevice &d = selected(self, "identify");
        rocm::identify(d, card);
        card->pins_in_place = d.pins_in_place ? 1 : 0;
        card->has_shadow = d.has_shadow ? 1 : 0;
        return d.calls.fails("identify") ? injected : success;
    };
    table.classify = [](void *self, const void *pointer, int *memory, int *device) -> int {
        rocm::classify(device_of(self), pointer, memory, device);
        return selected(self, "classify").calls.fails("classify") ? injected : success;
    };
}

void fill_memory(hy_impl_backend &table) {
    table.allocate = [](void *self, int memory, size_t bytes, void **out) -> int {
        if (bytes > size_t{1} << 36)
            return refused;
        return call(self, "allocate", [&](FakeDevice &d) {
            *out = d.allocate(static_cast<hy_memory>(memory), bytes);
            d.held.blocks.add(1);
            d.held.bytes.add(static_cast<int64_t>(bytes));
        });
    };
    table.release = [](void *self, int memory, void *block) {
        return give_back(self, "release", [&](FakeDevice &d) {
            d.streams.drain();
            d.held.blocks.add(-1);
            d.held.bytes.add(-static_cast<int64_t>(release(kind_of(static_cast<hy_memory>(memory)), block)));
        });
    };
    table.pin = [](void *self, void *pages, size_t bytes, void **alias) -> int {
        const int code = call(self, "pin", [&](FakeDevice &d) {
            *alias = pin(d.number, pages, bytes, d.pins_in_place);
            d.held.pins.add(*alias != nullptr ? 1 : 0);
        });
        return code == success && *alias == nullptr ? refused : code;
    };
    table.unpin = [](void *self, void *pages) {
        return give_back(self, "unpin", [&](FakeDevice &d) {
            d.streams.drain();
            unpin(pages);
            d.held.pins.add(-1);
        });
    };
}

void fill_ipc(hy_impl_backend &table) {
    table.ipc_export = [](void *self, void *block, unsigned char *handle) -> int {
        bool exported = false;
        const int code = call(self, "ipc_export", [&](FakeDevice &) { exported = ipc_export(block, handle); });
        return code == success && !exported ? refused : code;
    };
    table.ipc_open = [](void *self, const unsigned char *handle, void **out) -> int {
        const int code = call(self, "ipc_open", [&](FakeDevice &d) {
            *out = d.garbles_ipc ? d.allocate(HY_MEMORY_DEVICE, HY_IMPL_HANDLE_BYTES) : ipc_open(d.number, handle);
            d.held.imports.add(*out != nullptr ? 1 : 0);
        });
        return code == success && *out == nullptr ? refused : code;
    };
    table.ipc_close = [](void *self, void *block) {
        return give_back(self, "ipc_close", [&](FakeDevice &d) {
            if (d.garbles_ipc)
                release(Kind::device, block);
            else
                ipc_close(block);
            d.held.imports.add(-1);
        });
    };
}

void fill_streams(hy_impl_backend &table) {
    table.stream_create = [](void *self, void **out) {
        return call(self, "stream_create", [&](FakeDevice &d) {
            *out = d.streams.create();
            d.held.streams.add(1);
        });
    };
    table.stream_destroy = [](void *self, void *stream) {
        return give_back(self, "stream_destroy", [&](FakeDevice &d) {
            d.streams.destroy(stream);
            d.held.streams.add(-1);
        });
    };
    table.stream_capturing = [](void *self, void *stream, int *capturing) {
        return call(self, "stream_capturing", [&](FakeDevice &d) {
            *capturing = d.streams.capturing(stream) ? HY_IMPL_CAPTURED : HY_IMPL_NOT_CAPTURED;
        });
    };
    table.synchronise = [](void *self, int, void (*meanwhile)(void *), void *subject) {
        return give_back(self, "synchronise", [&](FakeDevice &d) {
            auto drained = std::async(std::launch::async, [&] { d.streams.drain(); });
            while (drained.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
                meanwhile(subject);
        });
    };
    table.stream_follow = [](void *self, void *stream, void *event) {
        return call(self, "stream_follow", [&](FakeDevice &d) { d.streams.follow(stream, event); });
    };
    table.event_create = [](void *self, void **out) {
        return call(self, "event_create", [&](FakeDevice &d) {
            *out = d.streams.event_create();
            d.held.events.add(1);
        });
    };
    table.event_destroy = [](void *self, void *event) {
        return give_back(self, "event_destroy", [&](FakeDevice &d) {
            d.streams.event_destroy(event);
            d.held.events.add(-1);
        });
    };
    table.event_record = [](void *self, void *event, void *stream) {
        return call(self, "event_record", [&](FakeDevice &d) { d.streams.record(event, stream); });
    };
    table.event_done = [](void *self, void *event, int *done) {
        return call(self, "event_done", [&](FakeDevice &d) { *done = rocm::event_done(d, event) ? 1 : 0; });
    };
}

int copy(void *self, void *to, const void *from, size_t bytes, void *stream) {
    const auto *source = static_cast<const char *>(from);
    const bool pageable = locate(from).kind == Kind::pageable;
    const std::vector<char> early(source, source + (pageable ? bytes : 0));
    const FakeDevice &d = device_of(self);
    const bool on_device = locate(to).kind == Kind::device && locate(from).kind == Kind::device;
    const double seconds =
        (on_device ? d.device_copy_seconds : d.host_copy_seconds) + (locate(from).imported ? d.peer_copy_seconds : 0);
    return queue(self, "copy", stream, [=] {
        if (seconds > 0)
            sleep_seconds(seconds);
        if (bytes != 0)
            std::memmove(in_copy(to, bytes), pageable ? early.data() : in_copy(from, bytes), bytes);
    });
}

void fill_work(hy_impl_backend &table) {
    table.copy_pageable = copy;
    table.copy = [](void *self, void *to, const void *from, size_t bytes, void *stream) {
        if (!device().pageable && (locate(to).kind == Kind::pageable || locate(from).kind == Kind::pageable))
            die("'copy' was given pageable memory, which takes 'copy_pageable'");
        return copy(self, to, from, bytes, stream);
    };
    table.zero = [](void *self, void *to, size_t bytes, void *stream) {
        return queue(self, "zero", stream, [=] { std::fill_n(static_cast<char *>(in_kernel(to, bytes)), bytes, 0); });
    };
    table.launch = [](void *self, const hy_impl_job *jobs, const hy_impl_job *on_device, int count,
                      const hy_impl_completion *completion, void *stream) {
        const std::vector<hy_impl_job> batch(jobs, jobs + (count <= HY_IMPL_BATCH_JOBS ? count : 0));
        return queue(self, "launch", stream, [=, done = completion != nullptr ? *completion : hy_impl_completion()] {
            const size_t bytes = sizeof *jobs * static_cast<size_t>(count);
            run_jobs(batch.empty() ? static_cast<hy_impl_job *>(in_kernel(on_device, bytes)) : batch.data(), count);
            if (done.flag == nullptr)
                return;
            if (*static_cast<uint32_t *>(in_kernel(done.blocks, sizeof *done.blocks)) != 0)
                die("a kernel's count of blocks did not start from 0");
            __atomic_store_n(flag_at(done.flag), done.value, __ATOMIC_RELEASE);
        });
    };
    table.exact = [](void *self, const hy_impl_terms *given, int64_t *words, void *stream) {
        return queue(self, "exact", stream, [copy = *given, words] {
            hy_impl_terms terms = copy;
            translate(terms.x);
            translate(terms.y);
            void *sums = in_kernel(words, HY_IMPL_EXACT_WORDS * sizeof *words);
            hy_impl_exact_add(&terms, 0, terms.items, static_cast<int64_t *>(sums));
        });
    };
}

void fill_flags(hy_impl_backend &table) {
    table.signal = [](void *self, void *stream, uint32_t *flag, uint32_t value) {
        return queue(self, "signal", stream, [=] { __atomic_store_n(flag_at(flag), value, __ATOMIC_RELEASE); });
    };
    table.await = [](void *self, void *stream, uint32_t *flag, uint32_t value) {
        return call(self, "await", [&](FakeDevice &d) {
            d.streams.queue(stream, [=] {
                return static_cast<int32_t>(__atomic_load_n(flag_at(flag), __ATOMIC_ACQUIRE) - value) >= 0;
            });
        });
    };
}

} // namespace

int current_device() {
    return current;
}

int64_t selections_of_device_zero() {
    return zero_selected.get();
}

Chosen::Chosen(int device) : before_(current) {
    current = device;
}

Chosen::~Chosen() {
    current = before_;
}

hy_impl_backend backend_of(FakeDevice &device) {
    hy_impl_backend table{};
    table.vendor = device.vendor;
    table.self = &device;
    fill_identity(table);
    fill_memory(table);
    fill_ipc(table);
    fill_streams(table);
    fill_work(table);
    if (device.has_flags)
        fill_flags(table);
    return table;
}

} // namespace hytest::fake

// Unless the fake device's copies have been given lengths, their times are noise.
extern "C" double hytest_staging_handicap() {
    const hytest::fake::FakeDevice &fake = hytest::fake::device();
    return hytest::real_device() || fake.host_copy_seconds + fake.device_copy_seconds + fake.peer_copy_seconds > 0
               ? 0
               : 1e3;
}
