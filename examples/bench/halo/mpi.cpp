// Hand-written MPI exchanges that pack on the host.
#include "halo/methods.hpp"
#include "halo/packing.hpp"

#include <algorithm>

namespace bench {
namespace {

// Below this the master packs alone, which saves two barriers.
constexpr int64_t team_bytes = 32768;

struct Side : Messages {
    std::vector<double> buffer;
    std::vector<MPI_Request> requests;

    Side(const std::vector<Link> &links, const Fields &fields, Cut cut, bool allow_in_place)
        : Messages(links, fields, cut, allow_in_place), buffer(buffered), requests(list.size(), MPI_REQUEST_NULL) {}

    double *data(int m) { return list[m].data(buffer.data()); }
    void wait() { check(MPI_Waitall(size(), requests.data(), MPI_STATUSES_IGNORE)); }
    void start() {
        if (size() > 0)
            check(MPI_Startall(size(), requests.data()));
    }
    bool any_in_place() const {
        return std::any_of(list.begin(), list.end(), [](const Message &message) { return message.in_place; });
    }
};

class Packed : public Method {
public:
    Packed(const Packed &) = delete;
    Packed &operator=(const Packed &) = delete;
    ~Packed() override {
        for (Side *side : {&out_, &in_}) {
            side->wait();
            for (MPI_Request &request : side->requests)
                if (request != MPI_REQUEST_NULL)
                    check(MPI_Request_free(&request));
        }
    }

protected:
    Packed(const Exchange &exchange, const Pattern &pattern, Cut cut, bool allow_in_place = true)
        : comm_(exchange.session.comm), out_(pattern.sends, exchange.fields, cut, allow_in_place),
          in_(pattern.recvs, exchange.fields, cut, allow_in_place),
          large_((out_.buffered + in_.buffered) * static_cast<int64_t>(sizeof(double)) >= team_bytes) {}

    // After the master has received everything.
    void unpack_together(Thread me) {
        me.barrier();
        if (in_.buffered > 0) {
            move_share<Way::unpack>(in_, in_.buffer.data(), me);
            me.barrier();
        }
    }

    MPI_Comm comm_;
    Side out_, in_;
    bool large_;
};

enum class Packers { master, team, by_size };

class PointToPoint final : public Packed {
public:
    PointToPoint(const Exchange &exchange, const Pattern &pattern, Cut cut, Packers packers, bool persistent)
        : Packed(exchange, pattern, cut), meanwhile_(exchange.meanwhile), persistent_(persistent),
          lends_fields_(out_.any_in_place()),
          team_(exchange.threads > 1 && (packers == Packers::team || (packers == Packers::by_size && large_))) {
        for (int m = 0; persistent && m < in_.size(); ++m)
            check(MPI_Recv_init(in_.data(m), in_[m].count, MPI_DOUBLE, in_[m].peer, 0, comm_, &in_.requests[m]));
        for (int m = 0; persistent && m < out_.size(); ++m)
            check(MPI_Send_init(out_.data(m), out_[m].count, MPI_DOUBLE, out_[m].peer, 0, comm_, &out_.requests[m]));
    }

    void run(Thread me) override {
        if (team_) {
            run_together(me);
            return;
        }
        if (me.master())
            run_alone(me);
        else if (meanwhile_)
            meanwhile_(me);
        me.barrier();
    }

private:
    void post_receives() {
        if (persistent_)
            in_.start();
        for (int m = 0; !persistent_ && m < in_.size(); ++m)
            check(MPI_Irecv(in_.data(m), in_[m].count, MPI_DOUBLE, in_[m].peer, 0, comm_, &in_.requests[m]));
    }

    void send(int m) {
        if (persistent_)
            check(MPI_Start(&out_.requests[m]));
        else
            check(MPI_Isend(out_.data(m), out_[m].count, MPI_DOUBLE, out_[m].peer, 0, comm_, &out_.requests[m]));
    }

    // Each message leaves when it is packed, and is unpacked when it arrives. Sends from the buffer need not be
    // complete until it is packed again.
    void run_alone(Thread me) {
        out_.wait();
        post_receives();
        for (int m = 0; m < out_.size(); ++m) {
            move_share<Way::pack>(out_[m], out_.buffer.data(), {});
            send(m);
        }
        if (meanwhile_)
            meanwhile_(me);
        if (in_.buffered == 0)
            in_.wait();
        for (int left = in_.size(); in_.buffered > 0 && left > 0; --left) {
            int m = 0;
            check(MPI_Waitany(in_.size(), in_.requests.data(), &m, MPI_STATUS_IGNORE));
            move_share<Way::unpack>(in_[m], in_.buffer.data(), {});
        }
        if (lends_fields_)
            out_.wait();
    }

    void run_together(Thread me) {
        if (me.master())
            post_receives();
        move_share<Way::pack>(out_, out_.buffer.data(), me);
        me.barrier();
        for (int m = 0; me.master() && m < out_.size(); ++m)
            send(m);
        if (meanwhile_)
            meanwhile_(me);
        if (me.master()) {
            in_.wait();
            out_.wait();
        }
        unpack_together(me);
    }

    std::function<void(Thread)> meanwhile_;
    bool persistent_, lends_fields_, team_;
};

// One edge for each neighbouring rank. A single field whose ghosts are ranges is received in place.
class Neighbourhood final : public Packed {
public:
    Neighbourhood(const Exchange &exchange, const Pattern &pattern) : Packed(exchange, pattern, Cut::per_rank, false) {
        Side direct(pattern.recvs, exchange.fields, Cut::per_rank, true);
        if (direct.buffered == 0)
            in_ = std::move(direct);
        target_ = in_.buffered == 0 ? exchange.fields.field(0) : in_.buffer.data();
        sends_ = Edges(out_, out_.buffer.data());
        recvs_ = Edges(in_, target_);
        const std::vector<int> weights(std::max(in_.size(), out_.size()) + 1, 1);
        check(MPI_Dist_graph_create_adjacent(comm_, in_.size(), recvs_.peers.data(), weights.data(), out_.size(),
                                             sends_.peers.data(), weights.data(), MPI_INFO_NULL, 0, &graph_));
    }
    ~Neighbourhood() override { check(MPI_Comm_free(&graph_)); }

    void run(Thread me) override {
        if (large_) {
            move_share<Way::pack>(out_, out_.buffer.data(), me);
            me.barrier();
            if (me.master())
                exchange();
            unpack_together(me);
            return;
        }
        if (me.master()) {
            move_share<Way::pack>(out_, out_.buffer.data(), {});
            exchange();
            move_share<Way::unpack>(in_, in_.buffer.data(), {});
        }
        me.barrier();
    }

private:
    // One entry too many, because MPI refuses null arrays even from a rank with no neighbours.
    struct Edges {
        std::vector<int> peers, counts, offsets;

        Edges() = default;
        Edges(Side &side, const double *base) : peers(side.size() + 1), counts(peers), offsets(peers) {
            for (int m = 0; m < side.size(); ++m) {
                peers[m] = side[m].peer;
                counts[m] = side[m].count;
                offsets[m] = static_cast<int>(side.data(m) - base);
            }
        }
    };

    void exchange() {
        check(MPI_Neighbor_alltoallv(out_.buffer.data(), sends_.counts.data(), sends_.offsets.data(), MPI_DOUBLE,
                                     target_, recvs_.counts.data(), recvs_.offsets.data(), MPI_DOUBLE, graph_));
    }

    Edges sends_, recvs_;
    double *target_;
    MPI_Comm graph_ = MPI_COMM_NULL;
};

// Open MPI 5 has these calls, though it reports MPI 3.1.
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define BENCH_PARTITIONED

// Each thread packs one partition of each message and marks it ready, with no barrier between packing and sending.
class Partitioned final : public Packed {
public:
    explicit Partitioned(const Exchange &exchange)
        : Packed(exchange, exchange.fields.pattern, Cut::per_rank),
          concurrent_(exchange.session.survey.thread_level == MPI_THREAD_MULTIPLE) {
        for (int m = 0; m < in_.size(); ++m)
            check(MPI_Precv_init(in_.data(m), 1, in_[m].count, MPI_DOUBLE, in_[m].peer, 1, comm_, MPI_INFO_NULL,
                                 &in_.requests[m]));
        for (int m = 0; m < out_.size(); ++m) {
            // Partitions are equal, and hold whole rows.
            int pieces = large_ && !out_[m].in_place ? exchange.threads : 1;
            while (pieces > 1 && out_[m].count % (pieces * out_[m].parts[0].region->unit()) != 0)
                --pieces;
            partitions_.push_back(pieces);
            check(MPI_Psend_init(out_.data(m), pieces, out_[m].count / pieces, MPI_DOUBLE, out_[m].peer, 1, comm_,
                                 MPI_INFO_NULL, &out_.requests[m]));
        }
    }

    void run(Thread me) override {
        const Thread packer = large_ ? me : Thread{};
        if (large_ || me.master()) {
            if (me.master()) {
                in_.start();
                out_.start();
            }
            packer.barrier();
            for (int m = 0; m < out_.size(); ++m)
                if (me.index < partitions_[m])
                    send_partition(m, me.index);
            if (!concurrent_)
                packer.barrier();
            if (me.master()) {
                in_.wait();
                out_.wait();
            }
            unpack_together(packer);
        }
        if (!large_)
            me.barrier();
    }

private:
    void send_partition(int m, int partition) {
        const Message &message = out_[m];
        const Range mine = Thread{partition, partitions_[m]}.share(message.count);
        for (const Part &part : message.parts) {
            const auto unit_at = [&](int64_t place) {
                return std::clamp<int64_t>(message.offset + place - part.offset, 0, part.region->count) /
                       part.region->unit();
            };
            move_part<Way::pack>(part, out_.buffer.data(), {unit_at(mine.begin), unit_at(mine.end)});
        }
        if (concurrent_ || partitions_[m] * out_.size() == 1) {
            check(MPI_Pready(partition, out_.requests[m]));
            return;
        }
#pragma omp critical(bench_mpi)
        check(MPI_Pready(partition, out_.requests[m]));
    }

    bool concurrent_;
    std::vector<int> partitions_;
};
#endif

} // namespace

std::unique_ptr<Method> make_point_to_point(const Exchange &exchange, const Pattern &pattern, Cut cut,
                                            bool persistent) {
    return std::make_unique<PointToPoint>(exchange, pattern, cut, Packers::by_size, persistent);
}

std::unique_ptr<Method> make_neighbourhood(const Exchange &exchange, const Pattern &pattern) {
    return std::make_unique<Neighbourhood>(exchange, pattern);
}

void enter_mpi_peers(Race &race, const Exchange &exchange) {
    const Pattern &pattern = exchange.fields.pattern;
    const auto point_to_point = [&](const char *name, const Pattern &of, Cut cut, Packers packers, bool persistent) {
        race.enter({name}, [&] { return std::make_unique<PointToPoint>(exchange, of, cut, packers, persistent); });
    };
    point_to_point("master", pattern, Cut::per_rank, Packers::master, false);
    if (exchange.threads > 1)
        point_to_point("threads", pattern, Cut::per_rank, Packers::team, false);
    point_to_point("persistent", pattern, Cut::per_rank, Packers::by_size, true);
    if (cuts_differ(exchange.fields, exchange.session.ranks))
        point_to_point("split", pattern, Cut::per_link_and_field, Packers::by_size, false);
    if (exchange.planes)
        point_to_point("planes", *exchange.planes, Cut::per_link_and_field, Packers::master, false);
    race.enter({"neighbor"}, [&] { return make_neighbourhood(exchange, pattern); });
#ifdef BENCH_PARTITIONED
#ifdef OPEN_MPI
    if (exchange.session.ranks > 2) // its partitioned sends can hang with more than one neighbour
        return;
#endif
    if (exchange.threads == 1 || exchange.session.survey.thread_level >= MPI_THREAD_SERIALIZED)
        race.enter({"partitioned"}, [&] { return std::make_unique<Partitioned>(exchange); });
#endif
}

} // namespace bench
