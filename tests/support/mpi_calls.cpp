// The MPI functions that the watcher replaces.
#include "mpi_call.hpp"

#include <algorithm>
#include <cstdio>

using namespace hytest::mpi;

namespace {

// Runs a call that may complete requests, and counts those that it did.
template <typename Body>
int completing(const char *name, int count, MPI_Request *requests, Body body) {
    const auto finished = [&] { return std::count(requests, requests + count, MPI_REQUEST_NULL); };
    const int64_t before = finished();
    const int code = Call(name).attempt(body);
    count_requests(before - finished());
    return code;
}

int made_comm(int code, const MPI_Comm *comm) {
    count_communicators(code == MPI_SUCCESS && *comm != MPI_COMM_NULL ? 1 : 0);
    return code;
}

int made_type(int code, const MPI_Datatype *type) {
    count_datatypes(code == MPI_SUCCESS && *type != MPI_DATATYPE_NULL ? 1 : 0);
    return code;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses): MPIs differ in names
#define PLAIN(name, parameters, arguments)                                                                             \
    int MPI_##name parameters {                                                                                        \
        return Call(#name).run([&] { return PMPI_##name arguments; });                                                 \
    }
#define STARTS(name, parameters, arguments)                                                                            \
    int MPI_##name parameters {                                                                                        \
        return Call(#name).start([&] { return PMPI_##name arguments; });                                               \
    }
#define COMPLETES(name, count, parameters, arguments)                                                                  \
    int MPI_##name parameters {                                                                                        \
        return completing(#name, count, r, [&] { return PMPI_##name arguments; });                                     \
    }
#define MAKES(what, name, parameters, arguments)                                                                       \
    int MPI_##name parameters {                                                                                        \
        return made_##what(Call(#name).run([&] { return PMPI_##name arguments; }), out);                               \
    }

// clang-format off
STARTS(Isend, (const void *from, int n, MPI_Datatype t, int peer, int tag, MPI_Comm c, MPI_Request *r),
       (post(true, from, n, t, peer, tag), n, t, peer, tag, c, r))
STARTS(Issend, (const void *from, int n, MPI_Datatype t, int peer, int tag, MPI_Comm c, MPI_Request *r),
       (post(true, from, n, t, peer, tag), n, t, peer, tag, c, r))
STARTS(Irecv, (void *to, int n, MPI_Datatype t, int peer, int tag, MPI_Comm c, MPI_Request *r),
       (post(false, to, n, t, peer, tag), n, t, peer, tag, c, r))
STARTS(Ibarrier, (MPI_Comm c, MPI_Request *r), (c, r))
STARTS(Ibcast, (void *data, int n, MPI_Datatype t, int root, MPI_Comm c, MPI_Request *r),
       (reach(data, aware_broadcast), n, t, root, c, r))
STARTS(Ireduce, (const void *from, void *to, int n, MPI_Datatype t, MPI_Op op, int root, MPI_Comm c, MPI_Request *r),
       (reach(from, aware_reduce), reach(to, aware_reduce), n, t, op, root, c, r))
STARTS(Iallreduce, (const void *from, void *to, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c, MPI_Request *r),
       (reach(from, aware_allreduce), reach(to, aware_allreduce), n, t, op, c, r))
STARTS(Ireduce_scatter,
       (const void *from, void *to, const int n[], MPI_Datatype t, MPI_Op op, MPI_Comm c, MPI_Request *r),
       (reach(from, aware_reduce_scatter), reach(to, aware_reduce_scatter), n, t, op, c, r))
STARTS(Iallgather,
       (const void *from, int n, MPI_Datatype t, void *to, int m, MPI_Datatype u, MPI_Comm c, MPI_Request *r),
       (reach(from, aware_allgather), n, t, reach(to, aware_allgather), m, u, c, r))
STARTS(Iallgatherv,
       (const void *from, int n, MPI_Datatype t, void *to, const int m[], const int at[], MPI_Datatype u, MPI_Comm c,
        MPI_Request *r),
       (reach(from, aware_allgather), n, t, reach(to, aware_allgather), m, at, u, c, r))
STARTS(Ialltoall,
       (const void *from, int n, MPI_Datatype t, void *to, int m, MPI_Datatype u, MPI_Comm c, MPI_Request *r),
       (reach(from, aware_alltoall), n, t, reach(to, aware_alltoall), m, u, c, r))
STARTS(Ialltoallv,
       (const void *from, const int n[], const int from_at[], MPI_Datatype t, void *to, const int m[],
        const int to_at[], MPI_Datatype u, MPI_Comm c, MPI_Request *r),
       (reach(from, aware_alltoall), n, from_at, t, reach(to, aware_alltoall), m, to_at, u, c, r))

PLAIN(Bcast, (void *data, int n, MPI_Datatype t, int root, MPI_Comm c), (data, n, t, root, c))
PLAIN(Reduce, (const void *from, void *to, int n, MPI_Datatype t, MPI_Op op, int root, MPI_Comm c),
      (from, to, n, t, op, root, c))
PLAIN(Allreduce, (const void *from, void *to, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c), (from, to, n, t, op, c))
PLAIN(Reduce_scatter, (const void *from, void *to, const int n[], MPI_Datatype t, MPI_Op op, MPI_Comm c),
      (from, to, n, t, op, c))
PLAIN(Allgather, (const void *from, int n, MPI_Datatype t, void *to, int m, MPI_Datatype u, MPI_Comm c),
      (from, n, t, to, m, u, c))
PLAIN(Allgatherv,
      (const void *from, int n, MPI_Datatype t, void *to, const int m[], const int at[], MPI_Datatype u, MPI_Comm c),
      (from, n, t, to, m, at, u, c))
PLAIN(Alltoall, (const void *from, int n, MPI_Datatype t, void *to, int m, MPI_Datatype u, MPI_Comm c),
      (from, n, t, to, m, u, c))

COMPLETES(Test, 1, (MPI_Request *r, int *done, MPI_Status *s), (r, done, s))
COMPLETES(Testall, n, (int n, MPI_Request r[], int *done, MPI_Status s[]), (n, r, done, s))
COMPLETES(Testsome, n, (int n, MPI_Request r[], int *done, int which[], MPI_Status s[]), (n, r, done, which, s))
COMPLETES(Wait, 1, (MPI_Request *r, MPI_Status *s), (r, s))
COMPLETES(Waitall, n, (int n, MPI_Request r[], MPI_Status s[]), (n, r, s))
COMPLETES(Request_free, 1, (MPI_Request *r), (r))

MAKES(comm, Comm_dup, (MPI_Comm c, MPI_Comm *out), (c, out))
MAKES(comm, Comm_split, (MPI_Comm c, int colour, int key, MPI_Comm *out), (c, colour, key, out))
MAKES(comm, Comm_split_type, (MPI_Comm c, int kind, int key, MPI_Info info, MPI_Comm *out), (c, kind, key, info, out))
MAKES(comm, Comm_create_group, (MPI_Comm c, MPI_Group group, int tag, MPI_Comm *out), (c, group, tag, out))
MAKES(type, Type_contiguous, (int n, MPI_Datatype t, MPI_Datatype *out), (n, t, out))
MAKES(type, Type_create_hvector, (int n, int m, MPI_Aint step, MPI_Datatype t, MPI_Datatype *out), (n, m, step, t, out))
MAKES(type, Type_create_struct, (int n, const int m[], const MPI_Aint at[], const MPI_Datatype t[], MPI_Datatype *out),
      (n, m, at, t, out))

PLAIN(Iprobe, (int peer, int tag, MPI_Comm c, int *found, MPI_Status *s), (peer, tag, c, found, s))
PLAIN(Cancel, (MPI_Request *r), (r))
PLAIN(Get_count, (const MPI_Status *s, MPI_Datatype t, int *n), (s, t, n))
PLAIN(Comm_rank, (MPI_Comm c, int *out), (c, out))
PLAIN(Comm_size, (MPI_Comm c, int *out), (c, out))
PLAIN(Comm_set_attr, (MPI_Comm c, int key, void *value), (c, key, value))
PLAIN(Comm_delete_attr, (MPI_Comm c, int key), (c, key))
PLAIN(Op_create, (MPI_User_function *function, int commutes, MPI_Op *out), (function, commutes, out))
PLAIN(Op_free, (MPI_Op *op), (op))
PLAIN(Type_commit, (MPI_Datatype *t), (t))
// clang-format on

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *out, MPI_Request *request) {
    const int code = Call("Comm_idup").start([&] { return PMPI_Comm_idup(comm, out, request); });
    count_communicators(code == MPI_SUCCESS ? 1 : 0);
    return code;
}

// Two lines, as MPICH gives.
int MPI_Error_string(int code, char *text, int *length) {
    char first[MPI_MAX_ERROR_STRING];
    const int result = PMPI_Error_string(code, first, length);
    *length = std::snprintf(text, MPI_MAX_ERROR_STRING, "%.200s\nthe second line", result == MPI_SUCCESS ? first : "");
    return result;
}

int MPI_Comm_free(MPI_Comm *comm) {
    count_communicators(-1);
    return Call("Comm_free").run([&] { return PMPI_Comm_free(comm); });
}

int MPI_Type_free(MPI_Datatype *type) {
    count_datatypes(-1);
    return Call("Type_free").run([&] { return PMPI_Type_free(type); });
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found) {
    const int code = Call("Comm_get_attr").run([&] { return PMPI_Comm_get_attr(comm, key, value, found); });
    if (code == MPI_SUCCESS && key == MPI_TAG_UB && *found != 0)
        *static_cast<int **>(value) = tag_limit();
    return code;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
