/* Building a message, and handing it to the user. */
#ifndef HALYARD_DETAIL_BASE_TEXT_H
#define HALYARD_DETAIL_BASE_TEXT_H

#include "state.h"

#include <stdarg.h>

/* A line under construction. What does not fit is dropped. */
typedef struct hy_impl_text {
    size_t used;
    char line[HY_IMPL_MESSAGE_BYTES];
} hy_impl_text;

static inline void hy_impl_text_clear(hy_impl_text *text) {
    text->used = 0;
    text->line[0] = 0;
}

HY_IMPL_COLD __attribute__((format(printf, 2, 0))) static inline void
hy_impl_text_vadd(hy_impl_text *text, const char *format, va_list arguments) {
    const int added = vsnprintf(text->line + text->used, sizeof text->line - text->used, format, arguments);
    text->used = (size_t)hy_impl_min((int64_t)text->used + hy_impl_max(added, 0), HY_IMPL_MESSAGE_BYTES - 1);
}

HY_IMPL_COLD HY_IMPL_PRINTF(2) static inline void hy_impl_text_add(hy_impl_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hy_impl_text_vadd(text, format, arguments);
    va_end(arguments);
}

static inline void hy_impl_copy_text(char *to, size_t size, const char *from) {
    const size_t length = (size_t)hy_impl_min((int64_t)strlen(from), (int64_t)size - 1);
    memcpy(to, from, length);
    to[length] = 0;
}

/* Starts a message with who speaks. `log` is NULL where a call was given no object. */
HY_IMPL_COLD static inline void hy_impl_text_start(hy_impl_text *text, const hy_impl_log *log) {
    hy_impl_text_clear(text);
    hy_impl_text_add(text, "halyard: ");
    if (log)
        hy_impl_text_add(text, "rank %d: %s: ", log->rank, log->name);
}

HY_IMPL_COLD static inline void hy_impl_text_print(const hy_impl_text *text, const hy_impl_log *log, hy_status status) {
    if (log && log->options.on_message)
        log->options.on_message(status, text->line, log->options.on_message_user);
    else if (status != HY_ERR_OVERFLOW)
        (void)fprintf(stderr, "%s\n", text->line);
}

#endif
