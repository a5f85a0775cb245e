// gpu/chain from C++: with a lambda for each task, as from Rust, and as tasks that are only a kernel.

#include <algorithm>

#include <warpline_tasks.hpp>

#include "chain.h"

template <bool has_lambda> double run(unsigned *values) {
    static warpline::Runtime rt("cuda:0");
    static warpline::Kernel kernel("chain", CHAIN);
    const warpline::Shape one_warp({1, 1, 1}, {WARP, 1, 1});
    auto x = rt.upload(std::array{std::span(values, WARP)})[0];
    double began = now();
    for (unsigned step = 0; step < TASKS; step++) {
        if (has_lambda) {
            rt.task(x.update()).gpu([&one_warp, step](warpline::Gpu &gpu, auto on_gpu) {
                gpu.launch(kernel, one_warp, on_gpu, step);
            }).submit();
        } else {
            rt.launch(kernel, one_warp, x.update(), step);
        }
    }
    rt.wait();
    double seconds = now() - began;
    std::ranges::copy(x.to_vector(), values);
    return seconds;
}

int main() {
    measure("cpp/chain", run<true>);
    measure("cpp/chain-kernels", run<false>);
}
