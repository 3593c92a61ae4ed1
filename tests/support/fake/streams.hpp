// The fake device's streams and events. One thread runs all streams: always late, and in a random order wherever
// nothing orders them. A null stream is the default one, which synchronises with no other.
#ifndef HYTEST_FAKE_STREAMS_HPP
#define HYTEST_FAKE_STREAMS_HPP

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace hytest::fake {

class Streams {
public:
    // Returns false to hold its stream and be tried again.
    using Step = std::function<bool()>;

    Streams();
    Streams(const Streams &) = delete;
    Streams &operator=(const Streams &) = delete;
    ~Streams();

    // A destroyed stream finishes its work. Any use of a destroyed stream or event ends the job.
    void *create();
    void destroy(void *stream);
    void begin_capture(void *stream);
    std::shared_ptr<void> end_capture(void *stream);
    void replay(void *graph, void *stream);
    bool capturing(void *stream);

    void queue(void *stream, Step step);
    // For a step that has state: a graph makes it anew for each replay.
    void queue_each_time(void *stream, std::function<Step()> make);
    bool idle(void *stream);
    void synchronise(void *stream);
    // Waits for the work that is now queued on any stream.
    void drain();

    void *event_create();
    void event_destroy(void *event);
    void record(void *event, void *stream);
    bool done(void *event);
    bool recorded(void *event);
    bool outlives_stream(void *event);
    void follow(void *stream, void *event);

private:
    using Graph = std::vector<std::function<Step()>>;

    struct Stream {
        std::deque<Step> steps;
        int64_t queued = 0, finished = 0;
        std::shared_ptr<Graph> capturing;
    };

    struct Mark {
        std::shared_ptr<Stream> stream;
        int64_t position = 0;

        bool passed() const { return !stream || stream->finished >= position; }
    };

    using Lock = std::unique_lock<std::mutex>;

    Mark end_of(void *stream);
    Mark &mark_of(void *event);
    void wait_for(Lock &hold, const Mark &mark);
    void advance(Lock &hold, Stream &stream);
    void work();

    std::mutex lock_;
    std::condition_variable arrived_, advanced_;
    std::map<void *, std::shared_ptr<Stream>> streams_;
    std::map<void *, std::unique_ptr<Mark>> events_;
    std::vector<std::shared_ptr<Stream>> busy_;
    bool stopping_ = false;
    std::thread worker_;
};

} // namespace hytest::fake

#endif
