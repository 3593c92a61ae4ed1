// Exchanges through shared memory, and is killed in the middle. See the script `killed`.
#include "halo/rig.hpp"
#include "run.hpp"

#include <csignal>
#include <cstdio>
#include <fstream>

using namespace hytest;

int main(int argc, char **argv) {
    if (argc != 2)
        die("usage: victim ROUNDS");
    const int rounds = std::stoi(argv[1]);
    start_mpi();
    Rig rig;
    Problem problem(rig, ring(30000));
    if (!problem.rounds(rounds).empty())
        die("a round was wrong");
    must(problem.begin());

    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
        if (line.find("halyard") != std::string::npos && line.find(" rw-s ") != std::string::npos)
            std::printf("segment %s\n", line.substr(line.find('/')).c_str());
    std::fflush(stdout);
    barrier();
    sleep_seconds(0.2); // for the launcher to pass the lines on
    return std::raise(SIGKILL);
}
