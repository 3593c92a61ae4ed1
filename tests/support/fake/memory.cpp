#include "memory.hpp"

#include "../run.hpp"
#include "../system.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <new>

namespace hytest::fake {
namespace {

constexpr char rubbish = 0x5b;
constexpr size_t rubbish_bytes = size_t{1} << 20; // the rest of a large block stays untouched, and so costs nothing
constexpr size_t guard_bytes = 256;
constexpr std::align_val_t alignment{256};

// The page before a device block's contents.
struct Header {
    int32_t alive, importers;
};

struct Handle {
    int process, descriptor;
    off_t offset;
    size_t bytes;
};

struct Block {
    Kind kind;
    int device;
    size_t bytes;
    char *contents;
    off_t offset = 0;
    bool exportable = false, imported = false;
    char *alias = nullptr;
};

struct Table {
    std::mutex lock;
    std::map<const char *, Block, std::less<>> blocks;
    int file = -1;
    off_t file_bytes = 0; // offsets are never used twice, so a stale mapping shows stale data
};

Table &table() {
    static auto *instance = new Table; // never destroyed: calls may come from exit handlers
    return *instance;
}

size_t page() {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

// A header page, the contents and their guard.
size_t span(size_t bytes) {
    return ((bytes + guard_bytes) / page() + 2) * page();
}

Header *header(const Block &block) {
    return static_cast<Header *>(static_cast<void *>(block.contents - page()));
}

char *map(size_t bytes, int protection, int flags, int file, off_t offset) {
    const os::Unwatched unwatched;
    void *pages = mmap(nullptr, span(bytes), protection, flags | MAP_NORESERVE, file, offset);
    if (pages == MAP_FAILED)
        die("the fake device cannot map " + std::to_string(bytes) + " bytes");
    return static_cast<char *>(pages);
}

void unmap(void *pages, size_t bytes) {
    const os::Unwatched unwatched;
    if (munmap(pages, span(bytes)) != 0)
        die("the fake device cannot unmap a block");
}

char *reserve(size_t bytes) {
    return map(bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

char *map_contents(int file, off_t offset, size_t bytes) {
    return map(bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset) + page();
}

off_t extend_file(size_t bytes) {
    Table &t = table();
    const std::lock_guard<std::mutex> hold(t.lock);
    if (t.file < 0)
        t.file = memfd_create("fake-device", MFD_CLOEXEC);
    const off_t offset = t.file_bytes;
    t.file_bytes += static_cast<off_t>(span(bytes));
    if (t.file < 0 || ftruncate(t.file, t.file_bytes) != 0)
        die("the fake device cannot grow its memory");
    return offset;
}

void *enter(char *address, const Block &block) {
    const std::lock_guard<std::mutex> hold(table().lock);
    table().blocks.emplace(address, block);
    return address;
}

Block remove(void *address, Kind kind, bool imported) {
    const std::lock_guard<std::mutex> hold(table().lock);
    const auto node = table().blocks.extract(static_cast<const char *>(address));
    if (node.empty() || node.mapped().kind != kind || node.mapped().imported != imported)
        die("the fake device was asked to free something that is not a block of that kind");
    return node.mapped();
}

} // namespace

Kind kind_of(hy_memory memory) {
    switch (memory) {
    case HY_MEMORY_DEVICE: return Kind::device;
    case HY_MEMORY_PINNED: return Kind::pinned;
    case HY_MEMORY_MANAGED: return Kind::managed;
    default: die("the fake device has no plain host memory");
    }
}

hy_memory memory_of(Kind kind) {
    switch (kind) {
    case Kind::pageable: return HY_MEMORY_HOST;
    case Kind::device: return HY_MEMORY_DEVICE;
    case Kind::managed: return HY_MEMORY_MANAGED;
    default: return HY_MEMORY_PINNED;
    }
}

Address locate(const void *pointer) {
    const auto *address = static_cast<const char *>(pointer);
    const std::lock_guard<std::mutex> hold(table().lock);
    auto after = table().blocks.upper_bound(address);
    if (after == table().blocks.begin())
        return {};
    const auto &[start, block] = *--after;
    const auto offset = static_cast<size_t>(address - start);
    if (offset > block.bytes ||
        (offset == block.bytes && (block.kind == Kind::registered || block.kind == Kind::pinned_in_place)))
        return {};
    return {block.kind, block.device, block.contents + offset, block.bytes - offset, block.imported};
}

void *in_kernel(const void *pointer, size_t bytes) {
    if (pointer == nullptr && bytes == 0)
        return nullptr;
    const Address address = locate(pointer);
    if (address.kind == Kind::pageable || address.kind == Kind::registered)
        die("the fake device was given a host pointer, or one to freed memory");
    if (bytes > address.room)
        die("the fake device was told to go past the end of a block");
    return address.contents;
}

void *allocate(Kind kind, int device, size_t bytes, bool exportable) {
    Block block{kind, device, bytes, nullptr};
    if (kind == Kind::device) {
        block.offset = extend_file(bytes);
        block.contents = map_contents(table().file, block.offset, bytes);
        block.exportable = exportable;
        __atomic_store_n(&header(block)->alive, 1, __ATOMIC_RELAXED);
    } else {
        block.contents = static_cast<char *>(operator new(bytes + guard_bytes, alignment));
    }
    std::memset(block.contents, rubbish, std::min(bytes, rubbish_bytes));
    std::memset(block.contents + bytes, rubbish, guard_bytes);
    return enter(kind == Kind::device ? reserve(bytes) : block.contents, block);
}

size_t release(Kind kind, void *block) {
    const Block gone = remove(block, kind, false);
    const char *guard = gone.contents + gone.bytes;
    if (std::any_of(guard, guard + guard_bytes, [](char byte) { return byte != rubbish; }))
        die("something wrote past the end of a block of the fake device");
    if (kind != Kind::device) {
        operator delete(block, alignment);
        return gone.bytes;
    }
    if (__atomic_load_n(&header(gone)->importers, __ATOMIC_RELAXED) != 0)
        die("a device block was freed while another process had it open");
    unmap(block, gone.bytes);
    unmap(header(gone), gone.bytes);
    const auto length = static_cast<off_t>(span(gone.bytes));
    if (fallocate(table().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, gone.offset, length) != 0)
        die("the fake device cannot shrink its memory");
    return gone.bytes;
}

void *pin(int device, void *pages, size_t bytes, bool in_place) {
    auto *start = static_cast<char *>(pages);
    if (reinterpret_cast<uintptr_t>(pages) % page() != 0 || bytes == 0)
        die("the fake device pins whole pages only");
    if (locate(start).kind != Kind::pageable || locate(start + bytes - 1).kind != Kind::pageable)
        return nullptr;
    if (in_place)
        return enter(start, {Kind::pinned_in_place, device, bytes, start});
    Block block{Kind::registered, device, bytes, start};
    block.alias = reserve(bytes);
    enter(start, block);
    block.kind = Kind::alias;
    return enter(block.alias, block);
}

void unpin(void *pages) {
    if (locate(pages).kind == Kind::pinned_in_place) {
        remove(pages, Kind::pinned_in_place, false);
        return;
    }
    const Block gone = remove(pages, Kind::registered, false);
    remove(gone.alias, Kind::alias, false);
    unmap(gone.alias, gone.bytes);
}

bool ipc_export(void *block, unsigned char *handle) {
    const std::lock_guard<std::mutex> hold(table().lock);
    const auto found = table().blocks.find(static_cast<const char *>(block));
    if (found == table().blocks.end() || !found->second.exportable)
        return false;
    const Handle made{getpid(), table().file, found->second.offset, found->second.bytes};
    std::memcpy(handle, &made, sizeof made);
    return true;
}

void *ipc_open(int device, const unsigned char *handle) {
    const os::Unwatched unwatched;
    Handle given{};
    std::memcpy(&given, handle, sizeof given);
    const std::string path = "/proc/" + std::to_string(given.process) + "/fd/" + std::to_string(given.descriptor);
    const int file = given.process == getpid() ? -1 : open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0)
        return nullptr;
    Block block{Kind::device, device, given.bytes, map_contents(file, given.offset, given.bytes)};
    block.imported = true;
    if (close(file) != 0 || __atomic_load_n(&header(block)->alive, __ATOMIC_RELAXED) == 0)
        die("the handle of a freed device block was opened");
    __atomic_fetch_add(&header(block)->importers, 1, __ATOMIC_RELAXED);
    return enter(reserve(given.bytes), block);
}

void ipc_close(void *block) {
    const Block gone = remove(block, Kind::device, true);
    __atomic_fetch_sub(&header(gone)->importers, 1, __ATOMIC_RELAXED);
    unmap(block, gone.bytes);
    unmap(header(gone), gone.bytes);
}

} // namespace hytest::fake
