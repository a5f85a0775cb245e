// The cases gpu/chain, chains16, stencil16 and irregular on one back end of CUDASTF. Prints the
// microseconds a task of each.
//
//     cudastf stream | graph [TASKS-IN-A-GRAPH]

#include <cuda/experimental/stf.cuh>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "../src/small_tasks/irregular.cu"
#include "../src/small_tasks/regular.cu"

namespace stf = cuda::experimental::stf;

constexpr unsigned TASKS = 100000, WARM_UP_TASKS = 4096, WARP = 32, WIDTH = 16, VECTORS = 256;

enum Kernel { MIX_SUM, MIX_XOR, MIX_SHIFT, CHAIN, STENCIL };

// A task updates `target`, and reads as many of `inputs` as its kernel takes.
struct Step {
    Kernel kernel;
    unsigned target, inputs[3] = {}, blocks = 1, threads = WARP;
};

using Steps = std::vector<Step>;
using Values = std::vector<unsigned>;
using Data = stf::logical_data<stf::slice<unsigned>>;

static Steps plan(const std::string& name, unsigned tasks) {
    Steps steps;
    unsigned state = 1;
    auto draw = [&](unsigned choices) {
        state = state * 1664525 + 1013904223;
        return (state >> 16) % choices;
    };
    for (unsigned task = 0; task < tasks; task++) {
        if (name == "irregular") {
            unsigned kernel = draw(3), shape = draw(3), target = draw(VECTORS);
            unsigned input = (target + 1 + draw(VECTORS - 1)) % VECTORS;
            steps.push_back({Kernel(kernel), target, {input}, 1 + shape, WARP << shape});
        } else if (name == "stencil16") {
            unsigned other_row = (task / WIDTH + 1) % 2 * WIDTH;
            auto at = [&](unsigned shift) { return other_row + (task + shift) % WIDTH; };
            steps.push_back({STENCIL, task % (2 * WIDTH), {at(WIDTH - 1), at(0), at(1)}});
        } else {
            steps.push_back({CHAIN, name == "chain" ? 0 : task % WIDTH});
        }
    }
    return steps;
}

// What the steps make of the vectors, which lie end to end.
static Values reference(const Steps& steps, Values values) {
    for (unsigned number = 0; number < steps.size(); number++) {
        const Step& step = steps[number];
        for (unsigned i = 0; i < WARP; i++) {
            unsigned& x = values[step.target * WARP + i];
            auto input = [&](int which) { return values[step.inputs[which] * WARP + i]; };
            switch (step.kernel) {
                case MIX_SUM: x = 3 * x + 5 * input(0) + number; break;
                case MIX_XOR: x = 7 * x + (input(0) ^ number); break;
                case MIX_SHIFT: x = 11 * x + (input(0) >> 3) + number; break;
                case CHAIN: x = 3 * x + number; break;
                case STENCIL: x = 3 * x + 5 * input(0) + 7 * input(1) + 11 * input(2) + 1; break;
            }
        }
    }
    return values;
}

// Each back end gets its most direct form of a task: a launch, or a kernel node with no capture.
// `launch` calls its first argument with the kernel and the kernel's arguments.
template <class Launch, class... Accesses>
static void submit(stf::stream_ctx& ctx, const Step& step, Launch launch, Accesses... accesses) {
    ctx.task(std::move(accesses)...)->*[&](cudaStream_t stream, auto... views) {
        auto queue = [&](auto kernel, auto... args) {
            kernel<<<step.blocks, step.threads, 0, stream>>>(args...);
        };
        launch(queue, views.data_handle()...);
    };
}

template <class Launch, class... Accesses>
static void submit(stf::graph_ctx& ctx, const Step& step, Launch launch, Accesses... accesses) {
    ctx.cuda_kernel(std::move(accesses)...)->*[&](auto... views) {
        auto describe = [&](auto kernel, auto... args) {
            return stf::cuda_kernel_desc(kernel, step.blocks, step.threads, 0, args...);
        };
        return launch(describe, views.data_handle()...);
    };
}

template <class Context>
static void submit_step(Context& ctx, std::vector<Data>& data, const Step& step, unsigned number) {
    static constexpr decltype(&mix_sum) mixes[] = {mix_sum, mix_xor, mix_shift};
    Data& x = data[step.target];
    auto input = [&](int which) { return data[step.inputs[which]].read(); };
    if (step.kernel == CHAIN) {
        submit(ctx, step, [&](auto to, auto x) { return to(chain, x, number); }, x.rw());
    } else if (step.kernel == STENCIL) {
        auto launch = [](auto to, auto... args) { return to(stencil, args...); };
        submit(ctx, step, launch, x.rw(), input(0), input(1), input(2));
    } else {
        auto launch = [&](auto to, auto x, auto y) { return to(mixes[step.kernel], x, y, number); };
        submit(ctx, step, launch, x.rw(), input(0));
    }
}

// Runs the steps on resident data, with a fence after every `stage` of them, and checks the result.
// Returns the seconds.
template <class Context>
static double run(const Steps& steps, unsigned stage) {
    Values start(VECTORS * WARP), result(start.size());
    for (unsigned i = 0; i < start.size(); i++) start[i] = i * 0x9e3779b9;
    size_t bytes = start.size() * sizeof(unsigned);
    unsigned* memory;
    stf::cuda_safe_call(cudaMalloc(&memory, bytes));
    stf::cuda_safe_call(cudaMemcpy(memory, start.data(), bytes, cudaMemcpyHostToDevice));
    stf::cuda_safe_call(cudaDeviceSynchronize());

    Context ctx;
    std::vector<Data> data;
    for (unsigned vector = 0; vector < VECTORS; vector++)
        data.push_back(ctx.logical_data(memory + vector * WARP, WARP, stf::data_place::device(0)));
    auto began = std::chrono::steady_clock::now();
    for (unsigned number = 0; number < steps.size(); number++) {
        if (number > 0 && number % stage == 0) ctx.fence();
        submit_step(ctx, data, steps[number], number);
    }
    stf::cuda_safe_call(cudaStreamSynchronize(ctx.fence()));
    std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - began;
    ctx.finalize();

    stf::cuda_safe_call(cudaMemcpy(result.data(), memory, bytes, cudaMemcpyDeviceToHost));
    stf::cuda_safe_call(cudaFree(memory));
    if (result != reference(steps, start)) {
        fprintf(stderr, "error: the result is wrong\n");
        exit(1);
    }
    return seconds.count();
}

// The median of three warm runs, or a single run if that takes over a second and a half.
template <class Context>
static void report(unsigned stage) {
    for (const char* name : {"chain", "chains16", "stencil16", "irregular"}) {
        run<Context>(plan(name, WARM_UP_TASKS), stage);
        Steps steps = plan(name, TASKS);
        std::vector<double> seconds;
        do seconds.push_back(run<Context>(steps, stage));
        while (seconds.size() < 3 && seconds[0] < 1.5);
        std::sort(seconds.begin(), seconds.end());
        printf("%s %.2f\n", name, 1e6 * seconds[seconds.size() / 2] / TASKS);
        fflush(stdout);
    }
}

int main(int argc, char** argv) {
    std::string back_end = argc > 1 ? argv[1] : "";
    // A fence launches the graph so far, and updates an earlier executable graph if one has its shape.
    // The regular cases repeat their shape after any multiple of 32 tasks.
    int stage = argc > 2 ? atoi(argv[2]) : 256;
    if (back_end == "stream" && argc == 2) {
        report<stf::stream_ctx>(TASKS);
    } else if (back_end == "graph" && argc <= 3 && stage > 0) {
        report<stf::graph_ctx>(stage);
    } else {
        fprintf(stderr, "usage: cudastf stream | graph [TASKS-IN-A-GRAPH]\n");
        return 2;
    }
}
