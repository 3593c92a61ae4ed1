// Work on a device's stream, captured once and replayed with one call.
#ifndef HALYARD_EXAMPLES_GRAPH_HPP
#define HALYARD_EXAMPLES_GRAPH_HPP

#include "executor.hpp"

#include <functional>
#include <memory>

namespace example {
inline namespace EXAMPLE_FLAVOUR {

// Calls `work`, which runs nothing now. Returns a function that queues all that it has given the executor's stream.
template <class Work>
std::function<void()> capture([[maybe_unused]] const Executor &on, [[maybe_unused]] Work work) {
#ifdef EXAMPLE_GPU
    if (!on.on_host()) {
        EXAMPLE_GPU(Graph_t) graph = nullptr;
        EXAMPLE_GPU(GraphExec_t) made = nullptr;
        check_gpu(EXAMPLE_GPU(StreamBeginCapture)(on.gpu_stream(), EXAMPLE_GPU(StreamCaptureModeGlobal)));
        work();
        check_gpu(EXAMPLE_GPU(StreamEndCapture)(on.gpu_stream(), &graph));
        check_gpu(EXAMPLE_GPU(GraphInstantiateWithFlags)(&made, graph, 0));
        check_gpu(EXAMPLE_GPU(GraphDestroy)(graph));
        const std::shared_ptr<void> owner(made, [](EXAMPLE_GPU(GraphExec_t) old) {
            if (const auto code = EXAMPLE_GPU(GraphExecDestroy)(old); code != EXAMPLE_GPU(Success))
                abort_job(EXAMPLE_GPU_SPACE, EXAMPLE_GPU(GetErrorString)(code));
        });
        return [owner, made, stream = on.gpu_stream()] { check_gpu(EXAMPLE_GPU(GraphLaunch)(made, stream)); };
    }
#endif
    throw UsageError("a graph needs --space cuda or hip");
}

} // namespace EXAMPLE_FLAVOUR
} // namespace example

#endif
