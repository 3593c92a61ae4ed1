/* Memory shared with processes of the same user on the node.
 *
 * A segment is a memfd, which peers open through /proc. It has no name that another job could take, does not count
 * against /dev/shm, and goes when its last process does, however that ends. Nothing here reports a failure: the caller
 * falls back, to MPI or to private memory. */
#ifndef HALYARD_DETAIL_MEMORY_SEGMENT_H
#define HALYARD_DETAIL_MEMORY_SEGMENT_H

#include "device.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How much of a slot in a segment is fetched ahead. A short message is all latency, and its lines can travel together.
 */
#define HY_IMPL_WARM_BYTES 4096

/* What a peer needs to open a segment. All 0 stands for one that could not be made. */
typedef struct hy_impl_segment_key {
    int64_t process, file, volume, inode, bytes;
} hy_impl_segment_key;

typedef struct hy_impl_segment {
    char *base; /* NULL if there is none */
    int64_t bytes;
    int file, file_open;             /* kept by the owner until its peers have had their chance */
    const hy_impl_device *pinned_by; /* the device that tried to pin it, */
    char *alias;                     /* and its address there, if that worked */
} hy_impl_segment;

HY_IMPL_COLD static inline void hy_impl_segment_seal(hy_impl_segment *segment) {
    if (segment->file_open)
        (void)close(segment->file); /* a memfd has nothing to flush */
    segment->file_open = 0;
}

static inline int64_t hy_impl_page_bytes(void) {
    return hy_impl_max(sysconf(_SC_PAGESIZE), 4096);
}

/* A file that grows past the process's limit raises a signal. */
HY_IMPL_COLD static inline int hy_impl_file_may_reach(int64_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes <= limit.rlim_cur;
}

HY_IMPL_COLD static inline char *hy_impl_file_map(int file, int64_t offset, int64_t bytes, int writable) {
    void *base = mmap(NULL, (size_t)bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file, offset);
    return base == MAP_FAILED ? NULL : (char *)base;
}

static inline void hy_impl_file_unmap(char *base, int64_t bytes) {
    (void)munmap(base, (size_t)bytes); /* cannot fail for a whole mapping */
}

/* Opens an empty file. */
HY_IMPL_COLD static inline int hy_impl_segment_start(hy_impl_segment *segment, hy_impl_segment_key *key) {
    const unsigned close_on_exec = 1;
    struct stat facts;
    segment->file = (int)hy_impl_syscall(SYS_memfd_create, "halyard", close_on_exec); /* glibc has it only from 2.27 */
    segment->file_open = segment->file >= 0;
    if (!segment->file_open || hy_impl_fchmod(segment->file, 0600) != 0 || fstat(segment->file, &facts) != 0) {
        hy_impl_segment_seal(segment);
        return 0;
    }
    const hy_impl_segment_key made = {getpid(), segment->file, (int64_t)facts.st_dev, (int64_t)facts.st_ino, 0};
    *key = made;
    return 1;
}

/* This process's device work on it must be done. Peers keep their own mappings. */
HY_IMPL_COLD static inline hy_status hy_impl_segment_close(hy_impl_log *log, hy_impl_segment *segment) {
    const hy_status status = segment->alias ? hy_impl_gpu_unpin(log, segment->pinned_by, segment->base) : HY_OK;
    hy_impl_segment_seal(segment);
    if (segment->base)
        hy_impl_file_unmap(segment->base, segment->bytes);
    memset(segment, 0, sizeof *segment);
    return status;
}

/* Zeroed. A page takes memory when it is first touched, as malloc's do. */
HY_IMPL_COLD static inline int hy_impl_segment_create_sparse(hy_impl_segment *segment, int64_t bytes,
                                                             hy_impl_segment_key *key) {
    memset(segment, 0, sizeof *segment);
    bytes = hy_impl_round_up(bytes, hy_impl_page_bytes());
    if (hy_impl_file_may_reach(bytes) && hy_impl_segment_start(segment, key) &&
        hy_impl_ftruncate(segment->file, bytes) == 0)
        segment->base = hy_impl_file_map(segment->file, 0, bytes, 1);
    if (!segment->base) {
        hy_impl_segment_seal(segment);
        memset(key, 0, sizeof *key);
        return 0;
    }
    key->bytes = segment->bytes = bytes;
    return 1;
}

/* The same with the pages taken now, so that a shortage is a refusal here and not a SIGBUS later. */
HY_IMPL_COLD static inline int hy_impl_segment_create(hy_impl_segment *segment, int64_t bytes,
                                                      hy_impl_segment_key *key) {
    if (hy_impl_segment_create_sparse(segment, bytes, key) && hy_impl_fallocate(segment->file, 0, segment->bytes) == 0)
        return 1;
    (void)hy_impl_segment_close(NULL, segment); /* it is not pinned, so this cannot fail */
    memset(key, 0, sizeof *key);
    return 0;
}

static inline int hy_impl_key_matches(const hy_impl_segment_key *key, const struct stat *facts) {
    return (int64_t)facts->st_dev == key->volume && (int64_t)facts->st_ino == key->inode &&
           facts->st_size >= key->bytes;
}

/* Opens another process's file, or returns -1. The path may lead elsewhere: in another PID namespace, or if the owner
 * has closed the file. So what it leads to is checked before it is opened, and again after. */
HY_IMPL_COLD static inline int hy_impl_file_open(const hy_impl_segment_key *key) {
    const int close_on_exec = 02000000;
    char path[64];
    struct stat facts;
    (void)snprintf(path, sizeof path, "/proc/%lld/fd/%lld", (long long)key->process, (long long)key->file);
    if (key->bytes == 0 || stat(path, &facts) != 0 || !hy_impl_key_matches(key, &facts))
        return -1;
    const int file = open(path, O_RDWR | close_on_exec);
    if (file < 0 || (fstat(file, &facts) == 0 && hy_impl_key_matches(key, &facts)))
        return file;
    (void)close(file); /* nothing was written */
    return -1;
}

HY_IMPL_COLD static inline int hy_impl_segment_open(hy_impl_segment *segment, const hy_impl_segment_key *key,
                                                    int writable) {
    memset(segment, 0, sizeof *segment);
    segment->file = hy_impl_file_open(key);
    segment->file_open = segment->file >= 0;
    if (segment->file_open)
        segment->base = hy_impl_file_map(segment->file, 0, key->bytes, writable);
    segment->bytes = key->bytes;
    hy_impl_segment_seal(segment);
    return segment->base != NULL;
}

/* The address at which the device reaches a place in the segment, or NULL. Only the first device to ask is served. */
static inline char *hy_impl_segment_alias(hy_impl_segment *segment, const hy_impl_device *device, const void *place) {
    if (!segment->pinned_by) {
        void *alias = NULL;
        segment->pinned_by = device;
        if (hy_impl_gpu_pin(NULL, device, segment->base, (size_t)segment->bytes, &alias) == HY_OK)
            segment->alias = (char *)alias;
    }
    return segment->pinned_by == device && segment->alias ? segment->alias + ((const char *)place - segment->base)
                                                          : NULL;
}

#endif
