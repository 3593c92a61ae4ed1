#include "streams.hpp"

#include "../oracle.hpp"
#include "../run.hpp"

#include <algorithm>

namespace hytest::fake {

constexpr double lateness_seconds = 30e-6;
constexpr std::chrono::seconds patience{60};

Streams::Streams() : streams_{{nullptr, std::make_shared<Stream>()}}, worker_([this] { work(); }) {}

Streams::~Streams() {
    {
        const Lock hold(lock_);
        stopping_ = true;
    }
    arrived_.notify_one();
    worker_.join();
}

Streams::Mark Streams::end_of(void *stream) {
    const auto found = streams_.find(stream);
    if (found == streams_.end())
        die("the fake device was given a stream that is destroyed, or not its own");
    return {found->second, found->second->queued};
}

Streams::Mark &Streams::mark_of(void *event) {
    const auto found = events_.find(event);
    if (found == events_.end())
        die("the fake device was given an event that is destroyed, or not its own");
    return *found->second;
}

void *Streams::create() {
    const auto stream = std::make_shared<Stream>();
    const Lock hold(lock_);
    streams_[stream.get()] = stream;
    return stream.get();
}

void Streams::destroy(void *stream) {
    const Lock hold(lock_);
    if (stream == nullptr || streams_.erase(stream) == 0)
        die("the fake device was asked to destroy an unknown stream");
}

void Streams::begin_capture(void *stream) {
    const Lock hold(lock_);
    end_of(stream).stream->capturing = std::make_shared<Graph>();
}

std::shared_ptr<void> Streams::end_capture(void *stream) {
    const Lock hold(lock_);
    const std::shared_ptr<Graph> graph = std::move(end_of(stream).stream->capturing);
    return graph->empty() ? nullptr : graph;
}

void Streams::replay(void *graph, void *stream) {
    for (const auto &make : *static_cast<Graph *>(graph))
        queue(stream, make());
}

bool Streams::capturing(void *stream) {
    const Lock hold(lock_);
    return end_of(stream).stream->capturing != nullptr;
}

void Streams::queue_each_time(void *stream, std::function<Step()> make) {
    Lock hold(lock_);
    if (const std::shared_ptr<Graph> graph = end_of(stream).stream->capturing)
        return graph->push_back(std::move(make));
    hold.unlock();
    queue(stream, make());
}

void Streams::queue(void *stream, Step step) {
    const Lock hold(lock_);
    const std::shared_ptr<Stream> target = end_of(stream).stream;
    if (target->capturing) {
        target->capturing->emplace_back([step = std::move(step)] { return step; });
        return;
    }
    target->steps.push_back(std::move(step));
    target->queued++;
    if (std::find(busy_.begin(), busy_.end(), target) == busy_.end())
        busy_.push_back(target);
    arrived_.notify_one();
}

bool Streams::idle(void *stream) {
    const Lock hold(lock_);
    return end_of(stream).passed();
}

void Streams::wait_for(Lock &hold, const Mark &mark) {
    if (!advanced_.wait_until(hold, std::chrono::system_clock::now() + patience, [&] { return mark.passed(); }))
        die("a stream of the fake device is stuck, and the host waits for it");
}

void Streams::synchronise(void *stream) {
    Lock hold(lock_);
    wait_for(hold, end_of(stream));
}

void Streams::drain() {
    Lock hold(lock_);
    std::vector<Mark> marks;
    marks.reserve(busy_.size());
    for (const auto &stream : busy_)
        marks.push_back({stream, stream->queued});
    for (const Mark &mark : marks)
        wait_for(hold, mark);
}

void *Streams::event_create() {
    auto mark = std::make_unique<Mark>();
    void *event = mark.get();
    const Lock hold(lock_);
    events_[event] = std::move(mark);
    return event;
}

void Streams::event_destroy(void *event) {
    const Lock hold(lock_);
    if (events_.erase(event) == 0)
        die("the fake device was asked to destroy an unknown event");
}

void Streams::record(void *event, void *stream) {
    const Lock hold(lock_);
    const Mark end = end_of(stream);
    if (end.stream->capturing)
        die("an event was recorded on a stream that was being captured");
    mark_of(event) = end;
}

bool Streams::done(void *event) {
    const Lock hold(lock_);
    return mark_of(event).passed();
}

bool Streams::recorded(void *event) {
    const Lock hold(lock_);
    return mark_of(event).stream != nullptr;
}

bool Streams::outlives_stream(void *event) {
    const Lock hold(lock_);
    const std::shared_ptr<Stream> &stream = mark_of(event).stream;
    return stream && stream != streams_.at(nullptr) && streams_.count(stream.get()) == 0;
}

void Streams::follow(void *stream, void *event) {
    Lock hold(lock_);
    const Mark mark = mark_of(event);
    if (end_of(stream).stream->capturing)
        die("a stream that was being captured was made to follow an event");
    hold.unlock();
    queue(stream, [mark] { return mark.passed(); }); // only the worker writes `finished`, so it needs no lock
}

void Streams::advance(Lock &hold, Stream &stream) {
    for (int64_t left = stream.queued - stream.finished; left > 0; left--) {
        Step &step = stream.steps.front(); // a deque's elements stay in place while others are added
        hold.unlock();
        const bool finished = step();
        hold.lock();
        if (!finished)
            return;
        stream.steps.pop_front();
        stream.finished++;
    }
}

void Streams::work() {
    Random random(1);
    Lock hold(lock_);
    while (!stopping_) {
        if (busy_.empty()) {
            arrived_.wait(hold);
            continue;
        }
        hold.unlock();
        sleep_seconds(lateness_seconds);
        hold.lock();
        std::vector<std::shared_ptr<Stream>> order = busy_;
        random.shuffle(order);
        for (const auto &stream : order)
            advance(hold, *stream);
        const auto is_empty = [](const auto &stream) { return stream->steps.empty(); };
        busy_.erase(std::remove_if(busy_.begin(), busy_.end(), is_empty), busy_.end());
        advanced_.notify_all();
    }
}

} // namespace hytest::fake
