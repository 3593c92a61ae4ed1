// A context for one test.
#ifndef HYTEST_CONTEXT_HPP
#define HYTEST_CONTEXT_HPP

#include "device.hpp"
#include "messages.hpp"

#include <map>

namespace hytest {

// Where an array lives, and the stream that orders work on it. The default is the host.
struct Place {
    hy_memory memory = HY_MEMORY_HOST;
    Device *device = nullptr;
    hy_space *space = nullptr;
    void *stream = nullptr;
};

// All that Halyard now holds of the system, of MPI and of the fake device, by name.
using Ledger = std::map<std::string, int64_t>;
Ledger ledger();
// The entries that differ from `before`, or "".
std::string changes_since(const Ledger &before);

// Collects the context's messages. It sets no deadline, which would keep Halyard from sending in place, but a hang
// soon prints its explanation. When it goes, the job ends if Halyard kept anything; so destroy its objects first.
class Context {
public:
    explicit Context(hy_options options = hy_options());
    Context(const Context &) = delete;
    Context &operator=(const Context &) = delete;
    ~Context();

    operator hy_context *() const { return ctx_; }

    // Attaches the device if need be, and gives a new stream that lasts as long as this object.
    Place place(hy_memory memory, Device &on);
    Place place(hy_memory memory);

    // Destroys the context early.
    hy_status destroy();

    Messages messages;
    bool may_leak = false;

private:
    Ledger before_;
    hy_context *ctx_ = nullptr;
    std::vector<Place> places_;
};

// For threads and destructors, which cannot assert: ends the job unless the status is HY_OK.
void must(hy_status status, const char *what = "a call");

} // namespace hytest

#endif
