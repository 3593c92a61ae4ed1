// One case of a benchmark: its methods are warmed up, timed in turns, verified and reported.
#ifndef BENCH_RACE_HPP
#define BENCH_RACE_HPP

#include "core/session.hpp"

#include <vector>

namespace bench {

struct Case {
    std::string name;
    int64_t bytes = 0;         // that a rank gives in one round
    int threads = 1;           // of the team that runs the methods
    double seconds = 0.4;      // for the samples of all methods together, before --time scales it
    double warm_seconds = 0.4; // a method that has warmed up for this long stops short of its 100 rounds...
    bool tunes = true;         // ...unless it is Halyard, and needs them all to tune itself
    int calls = 1;             // in one round; times are reported for each call
};

class Race {
public:
    Race(Session &session, Case what, Workload &workload)
        : session_(session), case_(std::move(what)), workload_(workload) {}

    // Collective. Calls `make` for the method, unless the command line leaves it out.
    template <class Make>
    void enter(Label label, Make make) {
        if (session_.wants_method(label.name))
            entrants_.push_back({std::move(label), make()});
    }

    // Collective.
    void run();

private:
    struct Entrant {
        Label label;
        std::unique_ptr<Method> method;
    };

    Session &session_;
    Case case_;
    Workload &workload_;
    std::vector<Entrant> entrants_;
};

} // namespace bench

#endif
