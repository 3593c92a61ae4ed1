/* For set-up: every rank sends lists of numbers to a few others, who do not know that they are coming. Time and memory
 * follow a rank's own traffic, not the number of ranks. */
#ifndef HALYARD_DETAIL_TRANSPORT_SPARSE_H
#define HALYARD_DETAIL_TRANSPORT_SPARSE_H

#include "../base/sort.h"
#include "group.h"

typedef struct hy_impl_letter {
    int64_t peer, start, count; /* its numbers in the bag's `words` */
} hy_impl_letter;

/* At most one letter for each peer, in ascending order. */
typedef struct hy_impl_mail {
    HY_IMPL_VECTOR(hy_impl_letter) letters;
    hy_impl_numbers words;
} hy_impl_mail;

HY_IMPL_COLD static inline void hy_impl_mail_free(hy_impl_mail *mail) {
    const hy_impl_mail empty = {{NULL, 0, 0}, {NULL, 0, 0}};
    free(mail->letters.at);
    free(mail->words.at);
    *mail = empty;
}

/* Appends to the letter for `peer`, which is not below any earlier one. */
static inline hy_status hy_impl_mail_add(hy_impl_log *log, hy_impl_mail *mail, int64_t peer, const void *words,
                                         int64_t count) {
    if (mail->letters.count == 0 || mail->letters.at[mail->letters.count - 1].peer != peer) {
        const hy_impl_letter letter = {peer, mail->words.count, 0};
        HY_IMPL_PUSH(log, mail->letters, letter);
    }
    HY_IMPL_TRY(HY_IMPL_RESERVE_UNSET(log, mail->words, mail->words.count + count));
    if (count > 0)
        memcpy(HY_IMPL_END(mail->words), words, (size_t)count * 8);
    mail->words.count += count;
    mail->letters.at[mail->letters.count - 1].count += count;
    return HY_OK;
}

HY_IMPL_COLD static inline hy_status hy_impl_mail_note(hy_impl_log *log, hy_impl_mail *in, hy_impl_letter letter) {
    HY_IMPL_PUSH(log, in->letters, letter);
    return HY_OK;
}

/* Announces the letters' lengths with synchronous sends. Once a rank's are all received it enters a barrier, and when
 * that completes nothing is left on the way. A rank that runs out of memory keeps listening, and says so in *local. */
HY_IMPL_COLD static inline hy_status hy_impl_mail_announce(hy_impl_log *log, const hy_impl_group *group,
                                                           const hy_impl_mail *out, hy_impl_mail *in,
                                                           hy_impl_requests *requests, hy_status *local) {
    hy_impl_waiter waiter = hy_impl_waiter_for(log, "the other ranks of the communicator, in a collective call");
    waiter.no_deadline = 1;
    for (; *local == HY_OK && requests->count < out->letters.count; ++requests->count) {
        const hy_impl_letter *letter = &out->letters.at[requests->count];
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Issend(&letter->count, 1, MPI_INT64_T, (int)letter->peer, 0, group->comm,
                                                &requests->at[requests->count])));
    }
    MPI_Request barrier = MPI_REQUEST_NULL;
    for (int entered = 0, done = 0; !done;) {
        MPI_Status probed;
        int found = 0;
        HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Iprobe(MPI_ANY_SOURCE, 0, group->comm, &found, &probed)));
        if (found) {
            hy_impl_letter letter = {probed.MPI_SOURCE, 0, 0};
            HY_IMPL_TOGETHER(log,
                             MPI_Irecv(&letter.count, 1, MPI_INT64_T, probed.MPI_SOURCE, 0, group->comm, &request));
            if (*local == HY_OK)
                *local = hy_impl_mail_note(log, in, letter);
            continue;
        }
        HY_IMPL_TRY(hy_impl_requests_test(log, requests));
        if (entered) {
            HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Test(&barrier, &done, MPI_STATUS_IGNORE)));
        } else if (requests->count == 0) {
            HY_IMPL_TRY(HY_IMPL_MPI(log, MPI_Ibarrier(group->comm, &barrier)));
            entered = 1;
        }
        HY_IMPL_TRY(hy_impl_wait(&waiter));
    }
    return HY_OK;
}

#define HY_IMPL_MAIL_CHUNK (HY_IMPL_MAX_CHUNK / 8)

HY_IMPL_COLD static inline hy_status hy_impl_mail_post(hy_impl_log *log, const hy_impl_group *group,
                                                       const hy_impl_mail *mail, int sends,
                                                       hy_impl_requests *requests) {
    for (int64_t k = 0; k < mail->letters.count; ++k) {
        const hy_impl_letter *letter = &mail->letters.at[k];
        for (int64_t done = 0; done < letter->count; done += HY_IMPL_MAIL_CHUNK) {
            int64_t *words = HY_IMPL_AT(mail->words, letter->start + done);
            const int count = (int)hy_impl_min(letter->count - done, HY_IMPL_MAIL_CHUNK), peer = (int)letter->peer;
            MPI_Request *request = &requests->at[requests->count++];
            HY_IMPL_TRY(sends ? HY_IMPL_MPI(log, MPI_Isend(words, count, MPI_INT64_T, peer, 1, group->comm, request))
                              : HY_IMPL_MPI(log, MPI_Irecv(words, count, MPI_INT64_T, peer, 1, group->comm, request)));
        }
    }
    return HY_OK;
}

/* Collective. `local` is this rank's status so far; if any rank's is a failure, all return it. `in` starts empty, and
 * is the caller's to free either way. */
HY_IMPL_COLD static inline hy_status hy_impl_mail_exchange(hy_impl_log *log, const hy_impl_group *group,
                                                           hy_status local, const hy_impl_mail *out, hy_impl_mail *in) {
    hy_impl_requests requests = {NULL, 0, 0};
    if (local == HY_OK)
        local = HY_IMPL_RESERVE(log, requests, out->letters.count);
    hy_status status = hy_impl_mail_announce(log, group, out, in, &requests, &local);

    hy_impl_sort(in->letters.at, in->letters.count, sizeof(hy_impl_letter));
    for (int64_t k = 0; k < in->letters.count; ++k) {
        in->letters.at[k].start = in->words.count;
        in->words.count += in->letters.at[k].count;
    }
    if (local == HY_OK)
        local = HY_IMPL_RESERVE_UNSET(log, in->words, in->words.count);
    if (local == HY_OK)
        local = HY_IMPL_RESERVE(log, requests,
                                in->letters.count + out->letters.count +
                                    (in->words.count + out->words.count) / HY_IMPL_MAIL_CHUNK);
    /* This also keeps the next exchange's announcements from overtaking this one's. */
    if (status == HY_OK)
        status = hy_impl_agree(log, group->comm, local);
    if (status == HY_OK)
        status = hy_impl_mail_post(log, group, in, 0, &requests);
    if (status == HY_OK)
        status = hy_impl_mail_post(log, group, out, 1, &requests);
    if (status == HY_OK)
        status = hy_impl_requests_wait(log, requests.at, requests.count);
    free(requests.at);
    return status;
}

#endif
