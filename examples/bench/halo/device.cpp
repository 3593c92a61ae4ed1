// The hand-written exchanges of device fields, and the line-up of a halo case on a device.
#include "halo/device_fields.hpp"
#include "halo/methods.hpp"

namespace bench {
namespace {

enum class Path {
    staged, // kernels fill device memory, which is copied to pinned memory for MPI
    mapped, // kernels read and write pinned memory themselves
    aware,  // MPI takes device memory
    ccl
};

// Fused: one kernel and one message a rank. Each: a kernel and a message for every field and link, one behind the
// other, and none for what is contiguous. Split: those messages, with one kernel.
enum class Form { fused, each, split };

struct Side : Messages {
    std::shared_ptr<double> buffer, pinned;
    std::vector<double *> wire;                 // what the transport is given of each message
    std::function<void()> kernel;               // for all messages, or else...
    std::vector<std::function<void()>> kernels; // ...one for each
    std::vector<MPI_Request> requests;

    Side(DeviceFields &fields, const std::vector<Link> &links, Way way, Path path, Form form)
        : Messages(links, fields, form == Form::fused ? Cut::per_rank : Cut::per_link_and_field, path != Path::mapped),
          buffer(fields.device.array<double>(buffered, path == Path::mapped ? HY_MEMORY_PINNED : HY_MEMORY_DEVICE)),
          kernel(
              fields.device.kernel(way, form == Form::each ? std::vector<Piece>{} : fields.pieces(list, buffer.get()))),
          requests(list.size(), MPI_REQUEST_NULL) {
        int64_t total = 0;
        for (const Message &message : list)
            total += message.count;
        if (path == Path::staged)
            pinned = fields.device.array<double>(total, HY_MEMORY_PINNED);
        double *next = pinned.get();
        for (const Message &message : list) {
            wire.push_back(pinned ? std::exchange(next, next + message.count) : message.data(buffer.get()));
            if (form == Form::each)
                kernels.push_back(fields.device.kernel(way, fields.pieces({message}, buffer.get())));
        }
    }

    double *on_device(int m) const { return list[m].data(buffer.get()); }
    size_t bytes(int m) const { return list[m].count * sizeof(double); }
};

class HandWritten final : public Method {
public:
    HandWritten(DeviceFields &fields, const Pattern &pattern, MPI_Comm comm, Path path, Form form)
        : fields_(fields), device_(fields.device), comm_(comm), path_(path), each_(form == Form::each),
          out_(fields, pattern.sends, Way::pack, path, form), in_(fields, pattern.recvs, Way::unpack, path, form) {
        if (path == Path::ccl)
            device_.start_ccl();
    }

    void run(Thread) override {
        if (path_ == Path::ccl) {
            through_ccl();
            return;
        }
        if (fields_.steps == 0)
            post_receives();
        send();
        receive();
        check(MPI_Waitall(out_.size(), out_.requests.data(), MPI_STATUSES_IGNORE));
        if (path_ == Path::staged || in_.buffered > 0)
            fields_.finish_if_alone();
    }

private:
    void post_receives() {
        for (int m = 0; m < in_.size(); ++m)
            check(MPI_Irecv(in_.wire[m], in_[m].count, MPI_DOUBLE, in_[m].peer, 0, comm_, &in_.requests[m]));
    }
    // A message leaves as soon as it is ready, while the device prepares the next. Between steps, the receive buffers
    // are free only after the first wait.
    void send() {
        const bool queues = fields_.steps > 0 || path_ == Path::staged || out_.buffered > 0;
        const bool one_by_one = queues && out_.size() > 1 && (each_ || path_ == Path::staged);
        out_.kernel();
        for (int m = 0; m < out_.size(); ++m) {
            if (each_)
                out_.kernels[m]();
            if (path_ == Path::staged)
                device_.copy(out_.wire[m], out_.on_device(m), out_.bytes(m));
            if (one_by_one)
                device_.mark(m);
        }
        if (queues && !one_by_one)
            device_.finish();
        for (int m = 0; m < out_.size(); ++m) {
            if (one_by_one)
                device_.wait(m);
            if (m == 0 && fields_.steps > 0)
                post_receives();
            check(MPI_Isend(out_.wire[m], out_[m].count, MPI_DOUBLE, out_[m].peer, 0, comm_, &out_.requests[m]));
        }
    }

    void receive() {
        for (int left = in_.size(); left > 0; --left) {
            int m = 0;
            check(MPI_Waitany(in_.size(), in_.requests.data(), &m, MPI_STATUS_IGNORE));
            if (path_ == Path::staged)
                device_.copy(in_.on_device(m), in_.wire[m], in_.bytes(m));
            if (each_)
                in_.kernels[m]();
        }
        in_.kernel();
    }

    void through_ccl() {
        out_.kernel();
        device_.group([this] {
            for (int m = 0; m < out_.size(); ++m)
                device_.send(out_.wire[m], out_[m].count, out_[m].peer);
            for (int m = 0; m < in_.size(); ++m)
                device_.receive(in_.wire[m], in_[m].count, in_[m].peer);
        });
        in_.kernel();
        fields_.finish_if_alone();
    }

    DeviceFields &fields_;
    Device &device_;
    MPI_Comm comm_;
    Path path_;
    bool each_;
    Side out_, in_;
};

class HalyardOnDevice final : public HalyardHalo {
public:
    HalyardOnDevice(Session &session, DeviceFields &fields, const hy_options &options)
        : HalyardHalo(session, fields, options), arrays_(fields) {}

    void run(Thread me) override {
        HalyardHalo::run(me);
        arrays_.finish_if_alone();
    }

private:
    DeviceFields &arrays_;
};

// As in a solver: a kernel changes the points that are sent, the exchange follows, and nobody waits until the end. With
// `graph`, the first round is run as usual, and the later ones are replayed.
class InSteps final : public Method {
public:
    InSteps(DeviceFields &fields, std::unique_ptr<Method> exchange, bool graph)
        : fields_(fields), exchange_(std::move(exchange)), graph_(graph) {}

    void run(Thread me) override {
        if (replay_)
            replay_();
        else
            queue_steps(me);
        fields_.device.finish();
        if (graph_ && !replay_)
            replay_ = fields_.device.capture([&] { queue_steps(me); });
    }

    bool has_result() const override { return exchange_->has_result(); }
    Choice choice() override { return exchange_->choice(); }

private:
    void queue_steps(Thread me) {
        for (int step = 0; step < fields_.steps; ++step) {
            fields_.update();
            exchange_->run(me);
        }
    }

    DeviceFields &fields_;
    std::unique_ptr<Method> exchange_;
    bool graph_;
    std::function<void()> replay_;
};

std::unique_ptr<Method> make_local_copy(DeviceFields &fields) {
    Device &device = fields.device;
    const Messages out(fields.pattern.sends, fields, Cut::per_rank, false);
    const Messages in(fields.pattern.recvs, fields, Cut::per_rank, false);
    const auto buffer = device.array<double>(std::max(out.buffered, in.buffered));
    const auto pack = device.kernel(Way::pack, fields.pieces(out.list, buffer.get()));
    const auto unpack = device.kernel(Way::unpack, fields.pieces(in.list, buffer.get()));
    return method_of(
        [&fields, buffer, pack, unpack](Thread) {
            pack();
            unpack();
            fields.finish_if_alone();
        },
        false);
}

// One contiguous copy of as many bytes as the rank sends.
std::unique_ptr<Method> make_copy(DeviceFields &fields, int64_t bytes) {
    const auto from = fields.device.array<char>(bytes), to = fields.device.array<char>(bytes);
    return method_of(
        [&fields, from, to, bytes](Thread) {
            fields.device.copy(to.get(), from.get(), bytes);
            fields.finish_if_alone();
        },
        false);
}

// Collective. Enters a method that exchanges once, in as many steps as the case has.
template <class Make>
void enter_in_steps(Race &race, DeviceFields &fields, const Label &label, Make make) {
    race.enter(label, [&]() -> std::unique_ptr<Method> {
        if (fields.steps > 0)
            return std::make_unique<InSteps>(fields, make(), label.graph);
        return make();
    });
}

} // namespace

void race_on_device(Session &session, const Case &what, const Pattern &pattern, int count, const Pattern *planes) {
    DeviceFields fields(pattern, count, session.rank, *session.device, what.calls > 1 ? what.calls : 0);
    Race race(session, what, fields);
    const auto enter = [&](const Label &label, const auto &make) { enter_in_steps(race, fields, label, make); };
    std::vector<Variant> variants = session.variants();
    const bool graphs = fields.steps > 0 && session.survey.nodes == 1;
    if (graphs) {
        variants.push_back(variants.front());
        variants.back().label = {"halyard-graph", Role::halyard, false, true};
    }
    for (const Variant &variant : variants)
        enter(variant.label, [&] { return std::make_unique<HalyardOnDevice>(session, fields, variant.options); });

    const auto peer = [&](const char *name, Path path, Form form, bool graph = false) {
        const Pattern &of = planes && form != Form::fused ? *planes : pattern;
        enter({name, Role::peer, path == Path::staged || path == Path::mapped, graph},
              [&] { return std::make_unique<HandWritten>(fields, of, session.comm, path, form); });
    };
    peer("staged-each", Path::staged, Form::each);
    peer("staged-fused", Path::staged, Form::fused);
    peer("mapped", Path::mapped, Form::fused);
    if (session.gpu_aware) {
        peer("aware-each", Path::aware, Form::each);
        peer("aware-fused", Path::aware, Form::fused);
    }
    if (session.ccl) {
        peer("nccl-fused", Path::ccl, Form::fused);
        peer("nccl-split", Path::ccl, Form::split);
    }
    if (session.ccl && graphs) {
        peer("nccl-fused-graph", Path::ccl, Form::fused, true);
        peer("nccl-split-graph", Path::ccl, Form::split, true);
    }
    enter({"local-copy", Role::reference}, [&] { return make_local_copy(fields); });
    constexpr int64_t large_bytes = 1 << 20;
    if (what.bytes >= large_bytes)
        enter({"copy", Role::reference}, [&] { return make_copy(fields, what.bytes); });
    race.run();
}

void race_with_hosts(Session &session, const Case &what, const Pattern &pattern, int count, const Pattern *) {
    std::vector<Variant> variants(2, session.variants().front());
    variants.back().label.name = "halyard-mpi";
    variants.back().options.shared_memory = HY_OFF;
    const std::array<std::pair<const char *, Path>, 2> peers{
        {{"mapped", Path::mapped}, {"staged-fused", Path::staged}}};
    if (session.rank == 0) {
        DeviceFields fields(pattern, count, session.rank, *session.device, what.calls > 1 ? what.calls : 0);
        Race race(session, what, fields);
        for (const Variant &variant : variants)
            enter_in_steps(race, fields, variant.label,
                           [&] { return std::make_unique<HalyardOnDevice>(session, fields, variant.options); });
        for (const auto &peer : peers)
            enter_in_steps(race, fields, {peer.first}, [&] {
                return std::make_unique<HandWritten>(fields, pattern, session.comm, peer.second, Form::fused);
            });
        race.run();
        return;
    }
    // A host rank only answers: its points stay as they are through the steps.
    HostFields fields(pattern, count, session.rank);
    Race race(session, what, fields);
    const auto in_steps = [&](const std::shared_ptr<Method> &exchange) {
        return method_of([exchange, steps = what.calls](Thread me) {
            for (int step = 0; step < steps; ++step)
                exchange->run(me);
        });
    };
    for (const Variant &variant : variants)
        race.enter(variant.label,
                   [&] { return in_steps(std::make_shared<HalyardHalo>(session, fields, variant.options)); });
    const Exchange exchange{session, fields, nullptr, 1};
    for (const auto &peer : peers)
        race.enter({peer.first},
                   [&] { return in_steps(make_point_to_point(exchange, pattern, Cut::per_rank, false)); });
    race.run();
}

} // namespace bench
