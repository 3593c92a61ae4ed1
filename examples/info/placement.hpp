// Where the ranks of a job run, and what is wrong with that.
#ifndef HALYARD_EXAMPLES_INFO_PLACEMENT_HPP
#define HALYARD_EXAMPLES_INFO_PLACEMENT_HPP

#include "../common/program.hpp"

#include <sched.h>

#include <set>

namespace info {

using Text = std::array<char, 128>;

// One rank's line of the table, as plain bytes that can be gathered.
struct Place {
    Text host, cpu_list, gpu;
    int node, cpus, cpu_sharers, threads, device;
};

inline Text text_of(const std::string &words) {
    Text text{};
    words.copy(text.data(), text.size() - 1);
    return text;
}

// The CPUs that any thread of a parallel region may use, such as "0-3,8".
inline std::string cpu_list() {
    std::set<int> cpus;
#pragma omp parallel
    {
        cpu_set_t mask;
        CPU_ZERO(&mask);
        const bool known = sched_getaffinity(0, sizeof mask, &mask) == 0;
#pragma omp critical
        for (int cpu = 0; known && cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &mask))
                cpus.insert(cpu);
    }
    std::string list;
    for (const int cpu : cpus) {
        if (cpus.count(cpu - 1) == 0)
            list += (list.empty() ? "" : ",") + std::to_string(cpu);
        else if (cpus.count(cpu + 1) == 0)
            list += "-" + std::to_string(cpu);
    }
    return list.empty() ? "unknown" : list;
}

// Collective. Every rank gets every rank's place.
inline std::vector<Place> gather_places(const hy_survey &survey) {
    std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
    int length = 0;
    example::check_mpi(MPI_Get_processor_name(host.data(), &length));
    std::ostringstream uuid;
    for (const int byte : survey.device_uuid)
        uuid << std::hex << std::setfill('0') << std::setw(2) << byte;
    const Place mine{text_of(host.data()), text_of(cpu_list()), text_of(uuid.str()),    survey.node,
                     survey.cpus,          survey.cpu_sharers,  example::max_threads(), survey.device};
    std::vector<Place> places(example::ranks_in());
    example::check_mpi(
        MPI_Allgather(&mine, sizeof mine, MPI_BYTE, places.data(), sizeof mine, MPI_BYTE, MPI_COMM_WORLD));
    return places;
}

inline void print_table(const std::vector<Place> &places) {
    std::cout << "rank  node  " << std::left << std::setw(24) << "host"
              << " threads  " << std::setw(16) << "CPUs"
              << " GPU\n";
    for (size_t rank = 0; rank < places.size(); rank++) {
        const Place &place = places[rank];
        std::cout << std::right << std::setw(4) << rank << std::setw(6) << place.node << "  " << std::left
                  << std::setw(24) << place.host.data() << std::right << std::setw(8) << place.threads << "  "
                  << std::left << std::setw(16) << place.cpu_list.data() << ' '
                  << (place.device < 0 ? "-" : std::to_string(place.device) + " (" + place.gpu.data() + ")") << '\n';
    }
    std::cout << '\n';
}

// One line for each kind of mistake, with the first rank that makes it.
inline std::vector<std::string> binding_mistakes(const std::vector<Place> &places) {
    std::multiset<Text> gpus;
    for (const Place &place : places)
        if (place.device >= 0)
            gpus.insert(place.gpu);

    std::vector<std::string> mistakes;
    const auto look_for = [&](auto makes_it, const std::string &mistake) {
        const auto first = std::find_if(places.begin(), places.end(), makes_it);
        if (first != places.end())
            mistakes.push_back(std::to_string(std::count_if(first, places.end(), makes_it)) + " of " +
                               std::to_string(places.size()) + " ranks, first rank " +
                               std::to_string(first - places.begin()) + ": " + mistake);
    };
    look_for([](const Place &p) { return p.threads > p.cpus; },
             "more threads than allowed CPUs; lower OMP_NUM_THREADS, or give each rank more cores "
             "(mpirun --map-by slot:PE=N, srun --cpus-per-task=N)");
    look_for([](const Place &p) { return p.cpu_sharers > 1 && p.threads * p.cpu_sharers > p.cpus; },
             "CPUs shared with other ranks, and too few for all their threads; use fewer ranks or threads");
    look_for([](const Place &p) { return p.cpu_sharers > 1 && p.threads * p.cpu_sharers <= p.cpus; },
             "not bound to CPUs of their own, so threads may move and collide; bind them "
             "(mpirun --map-by slot:PE=N, srun --cpu-bind=cores)");
    look_for([&](const Place &p) { return p.device >= 0 && gpus.count(p.gpu) > 1; },
             "a GPU shared with other ranks, which take turns on it and cannot use NCCL or RCCL; use one rank a GPU");
    return mistakes;
}

} // namespace info

#endif
