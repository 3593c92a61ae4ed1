/* One table drives all that happens to options: inheriting, reading the environment, and reconciling ranks. */
#ifndef HALYARD_DETAIL_BASE_OPTIONS_H
#define HALYARD_DETAIL_BASE_OPTIONS_H

#include "../../options.h"
#include "platform.h"

HY_API hy_options hy_options_default(void) {
    hy_options options;
    memset(&options, 0, sizeof options);
    return options;
}

typedef enum hy_impl_option_type {
    HY_IMPL_SWITCH,
    HY_IMPL_STORES,
    HY_IMPL_NUMBER,
    HY_IMPL_SECONDS
} hy_impl_option_type;

/* Which value wins when ranks differ. */
typedef enum hy_impl_accord { HY_IMPL_LOCAL, HY_IMPL_OFF_WINS, HY_IMPL_ON_WINS, HY_IMPL_LEAST_WINS } hy_impl_accord;

typedef struct hy_impl_option {
    const char *member, *variable;
    size_t offset;
    hy_impl_option_type type;
    hy_impl_accord accord;
    double least, most;
} hy_impl_option;

#define HY_IMPL_OPTIONS 17
#define HY_IMPL_MAX_CHUNK ((int64_t)1 << 30)

static inline const hy_impl_option *hy_impl_option_at(int k) {
#define HY_IMPL_ROW(member, variable, type, accord, least, most)                                                       \
    { #member, variable, offsetof(hy_options, member), type, accord, least, most }
    static const hy_impl_option table[HY_IMPL_OPTIONS] = {
        HY_IMPL_ROW(buffered, NULL, HY_IMPL_SWITCH, HY_IMPL_LOCAL, 1, 2),
        HY_IMPL_ROW(main_thread, "HALYARD_MAIN_THREAD", HY_IMPL_SWITCH, HY_IMPL_LOCAL, 1, 2),
        HY_IMPL_ROW(check, "HALYARD_CHECK", HY_IMPL_SWITCH, HY_IMPL_ON_WINS, 1, 2),
        HY_IMPL_ROW(report, "HALYARD_REPORT", HY_IMPL_SWITCH, HY_IMPL_ON_WINS, 1, 2),
        HY_IMPL_ROW(shared_memory, "HALYARD_SHARED_MEMORY", HY_IMPL_SWITCH, HY_IMPL_OFF_WINS, 1, 2),
        HY_IMPL_ROW(ipc, "HALYARD_IPC", HY_IMPL_SWITCH, HY_IMPL_OFF_WINS, 1, 2),
        HY_IMPL_ROW(gpu_aware, "HALYARD_GPU_AWARE", HY_IMPL_SWITCH, HY_IMPL_OFF_WINS, 1, 2),
        HY_IMPL_ROW(nccl, "HALYARD_NCCL", HY_IMPL_SWITCH, HY_IMPL_OFF_WINS, 1, 2),
        HY_IMPL_ROW(tune, "HALYARD_TUNE", HY_IMPL_SWITCH, HY_IMPL_OFF_WINS, 1, 2),
        HY_IMPL_ROW(stores, "HALYARD_STORES", HY_IMPL_STORES, HY_IMPL_LOCAL, 1, 3),
        HY_IMPL_ROW(ranks_per_node, "HALYARD_RANKS_PER_NODE", HY_IMPL_NUMBER, HY_IMPL_LOCAL, 1, 1e9),
        HY_IMPL_ROW(share_bytes, "HALYARD_SHARE_BYTES", HY_IMPL_NUMBER, HY_IMPL_LOCAL, 1, 1e19),
        HY_IMPL_ROW(in_place_bytes, "HALYARD_IN_PLACE_BYTES", HY_IMPL_NUMBER, HY_IMPL_LEAST_WINS, 1, 1e19),
        HY_IMPL_ROW(chunk_bytes, "HALYARD_CHUNK_BYTES", HY_IMPL_NUMBER, HY_IMPL_LEAST_WINS, 16, 1073741824),
        HY_IMPL_ROW(warn_seconds, "HALYARD_WARN_SECONDS", HY_IMPL_SECONDS, HY_IMPL_LOCAL, -1e19, 1e19),
        HY_IMPL_ROW(deadline_seconds, "HALYARD_DEADLINE_SECONDS", HY_IMPL_SECONDS, HY_IMPL_LOCAL, -1e19, 1e19),
        HY_IMPL_ROW(lockstep, "HALYARD_LOCKSTEP", HY_IMPL_SWITCH, HY_IMPL_OFF_WINS, 1, 2),
    };
#undef HY_IMPL_ROW
    return &table[k];
}

/* Every option's value passes through a double. Sizes are capped first, so that they come back as integers. */
HY_IMPL_COLD static inline double hy_impl_option_get(const hy_options *options, const hy_impl_option *row) {
    const char *at = (const char *)options + row->offset;
    int small = 0;
    int64_t number = 0;
    double seconds = 0;
    if (row->type == HY_IMPL_SECONDS)
        memcpy(&seconds, at, sizeof seconds);
    else if (row->type == HY_IMPL_NUMBER)
        memcpy(&number, at, sizeof number);
    else
        memcpy(&small, at, sizeof small);
    return seconds + (double)hy_impl_min(number, HY_IMPL_LIMIT) + small;
}

HY_IMPL_COLD static inline void hy_impl_option_set(hy_options *options, const hy_impl_option *row, double value) {
    char *at = (char *)options + row->offset;
    if (row->type == HY_IMPL_SECONDS) {
        memcpy(at, &value, sizeof value);
    } else if (row->type == HY_IMPL_NUMBER) {
        const int64_t number = value < (double)HY_IMPL_LIMIT ? (int64_t)value : HY_IMPL_LIMIT;
        memcpy(at, &number, sizeof number);
    } else {
        const int small = (int)value;
        memcpy(at, &small, sizeof small);
    }
}

static inline int hy_impl_option_unset(double value) {
    return value <= 0 && value >= 0;
}

static inline int hy_impl_option_valid(const hy_impl_option *row, double value) {
    return hy_impl_option_unset(value) || (value >= row->least && value <= row->most);
}

static inline const char *hy_impl_option_expects(const hy_impl_option *row) {
    if (row->type == HY_IMPL_NUMBER)
        return row->least > 1 ? "a whole number from 16 to 2^30" : "a positive whole number";
    if (row->type == HY_IMPL_SECONDS)
        return "a number of seconds";
    return row->type == HY_IMPL_STORES ? "plain, tiled, streaming or default" : "on, off or default";
}

/* Fills what `options` leaves unset. */
HY_IMPL_COLD static inline void hy_impl_options_inherit(hy_options *options, const hy_options *parent) {
    for (int k = 0; k < HY_IMPL_OPTIONS; ++k) {
        const hy_impl_option *row = hy_impl_option_at(k);
        if (hy_impl_option_unset(hy_impl_option_get(options, row)))
            hy_impl_option_set(options, row, hy_impl_option_get(parent, row));
    }
    if (!options->on_message) {
        options->on_message = parent->on_message;
        options->on_message_user = parent->on_message_user;
    }
    if (!options->profiler.push)
        options->profiler = parent->profiler;
}

/* Whether `text`, in any case, is one of the space-terminated `words`. */
HY_IMPL_COLD static inline int hy_impl_is_word(const char *text, const char *words) {
    for (; *words; words = strchr(words, ' ') + 1) {
        size_t k = 0;
        while (words[k] != ' ' && (text[k] | 0x20) == words[k])
            ++k;
        if (words[k] == ' ' && !text[k])
            return 1;
    }
    return 0;
}

HY_IMPL_COLD static inline int hy_impl_option_parse(const hy_impl_option *row, const char *text, double *value) {
    char *end = NULL;
    *value = 0;
    if (!*text || hy_impl_is_word(text, "default auto "))
        return 1;
    if (row->type == HY_IMPL_SWITCH) {
        *value = hy_impl_is_word(text, "on 1 yes true ") * HY_ON + hy_impl_is_word(text, "off 0 no false ") * HY_OFF;
        return *value > 0;
    }
    if (row->type == HY_IMPL_STORES) {
        *value = hy_impl_is_word(text, "plain ") * HY_STORES_PLAIN + hy_impl_is_word(text, "tiled ") * HY_STORES_TILED +
                 hy_impl_is_word(text, "streaming ") * HY_STORES_STREAMING;
        return *value > 0;
    }
    *value = row->type == HY_IMPL_SECONDS ? strtod(text, &end) : (double)strtoll(text, &end, 10);
    return !*end && hy_impl_option_valid(row, *value);
}

/* Ranks reconcile an option by taking the least of these votes. An unset switch lies between on and off, but yields to
 * either for a diagnostic; gpu_aware and lockstep are on only if they are on everywhere. */
HY_IMPL_COLD static inline int64_t hy_impl_option_vote(const hy_options *options, const hy_impl_option *row) {
    const int64_t value = row->accord == HY_IMPL_LOCAL ? 0 : (int64_t)hy_impl_option_get(options, row);
    if (row->accord == HY_IMPL_OFF_WINS)
        return value == HY_OFF ? -1 : value;
    return value ? value : INT64_MAX;
}

HY_IMPL_COLD static inline void hy_impl_option_adopt(hy_options *options, const hy_impl_option *row, int64_t vote) {
    if (row->accord != HY_IMPL_LOCAL)
        hy_impl_option_set(options, row, vote == INT64_MAX ? 0 : vote < 0 ? (double)HY_OFF : (double)vote);
}

#endif
