// halyard-sharded: data-parallel training of a model of many small arrays. Each step is two collectives, however many
// arrays there are: a fused reduce-scatter of the gradients, an update of this rank's shards, and a fused allgather.
#include "../common/checksum.hpp"
#include "../common/loops.hpp"

#include <cmath>

using namespace example;

namespace sharded {

// The loss is half the squared distance from each sample's target. At this rate a step halves a weight's distance from
// the mean target, without rounding for up to 32 steps.
constexpr int64_t samples = 16;
constexpr double learning_rate = 0.5 / samples;

ANYWHERE double target(int64_t sample, int64_t id) {
    return static_cast<double>((id + sample * (id / 13)) % 13 + id % 101);
}

ANYWHERE void differentiate(int64_t i, int64_t first_id, Range batch, const double *weights, double *gradients) {
    double sum = 0;
    for (int64_t sample = batch.first; sample < batch.last; sample++)
        sum += weights[i] - target(sample, first_id + i);
    gradients[i] = sum;
}

ANYWHERE void descend(int64_t i, const double *gradients, double *weights) {
    weights[i] -= learning_rate * gradients[i];
}

struct Layer {
    int64_t first_id; // of its weights, counted through the whole model
    Range shard;      // the weights that this rank updates
    Array<double> weights, gradients;
};

void train(const Executor &on, hy_collective *coll, const std::vector<Layer> &model, int64_t steps) {
    const int ranks = ranks_in(), arrays = static_cast<int>(model.size());
    const Range batch = Range{0, samples}.part(rank_in(), ranks);
    std::vector<hy_field> weights, gradients;
    std::vector<int64_t> counts; // counts[array * ranks + rank]
    for (const Layer &layer : model) {
        weights.push_back(layer.weights.field(HY_F64));
        gradients.push_back(layer.gradients.field(HY_F64));
        for (int rank = 0; rank < ranks; rank++)
            counts.push_back(Range{0, layer.weights.size()}.part(rank, ranks).size());
    }
    const hy_operation scatter = hy_reduce_scatter(HY_SUM, counts.data()), gather = hy_allgather(counts.data());

#pragma omp parallel if (on.on_host())
    for (int64_t step = 0; step < steps; step++) {
        for (const Layer &layer : model)
            for_each<differentiate>(on, {0, layer.weights.size()}, layer.first_id, batch, layer.weights.data(),
                                    layer.gradients.data());
#pragma omp barrier
        HY_CHECK(hy_collective_exchange(coll, hy_omp_team(), scatter, gradients.data(), nullptr, arrays));
        for (const Layer &layer : model)
            for_each<descend>(on, layer.shard, layer.gradients.data(), layer.weights.data());
#pragma omp barrier
        HY_CHECK(hy_collective_exchange(coll, hy_omp_team(), gather, weights.data(), nullptr, arrays));
    }
}

// Every rank compares its whole copy of the model with the closed form.
void check(const std::vector<Layer> &model, int64_t steps) {
    const double reached = 1 - std::pow(0.5, steps);
    int64_t wrong = 0;
    Checksum checksum;
    for (const Layer &layer : model) {
        const std::vector<double> weights = layer.weights.to_host();
        for (int64_t i = 0; i < layer.weights.size(); i++) {
            double mean = 0;
            for (int64_t sample = 0; sample < samples; sample++)
                mean += target(sample, layer.first_id + i) / samples;
            wrong += weights[i] == reached * mean ? 0 : 1;
            if (i >= layer.shard.first && i < layer.shard.last)
                checksum.add(layer.first_id + i, weights[i]);
        }
    }
    report("checksum", checksum.over(MPI_COMM_WORLD));
    report_wrong(wrong, "weights");
}

void program(hy_context *ctx, CommandLine &line) {
    const std::string space = space_option(line);
    const int64_t arrays = line.integer("--arrays", 300, 1, 100000, "arrays in the model");
    const int64_t longest = line.integer("--size", 2000, 1, 1000000000, "the most weights in one array");
    const int64_t steps = line.integer("--steps", 10, 1, 32, "training steps");
    line.finish("Trains a model whose update is sharded over the ranks, and checks every weight on every rank.");

    const Executor on(ctx, space);
    std::vector<Layer> model;
    int64_t total = 0;
    for (int64_t i = 0; i < arrays; i++) {
        const int64_t size = 1 + random_below(longest, i);
        model.push_back(
            {total, Range{0, size}.part(rank_in(), ranks_in()), {on, std::vector<double>(size)}, {on, size}});
        total += size;
    }

    hy_collective *coll = nullptr;
    HY_CHECK(hy_collective_create(ctx, MPI_COMM_WORLD, nullptr, &coll));
    train(on, coll, model, steps);
    hy_route route{};
    HY_CHECK(hy_collective_route(coll, &route));
    HY_CHECK(hy_collective_destroy(coll));

    on.report_shape();
    report("route", describe(route));
    report("arrays", arrays);
    report("weights", total);
    report("steps", steps);
    check(model, steps);
}

} // namespace sharded

int main(int argc, char **argv) {
    return run(argc, argv, sharded::program);
}
