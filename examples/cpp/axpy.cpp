#include <warpline_tasks.hpp>

int main() {
    warpline::Runtime rt;
    warpline::Kernel axpy("axpy", R"(extern "C" __global__ void axpy(float a, const float* x, float* y, size_t n) {
        size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
        if (i < n) y[i] += a * x[i];
    })");
    float a = 3;
    auto x = rt.data(std::vector<float>(1000, 1)), y = rt.data(std::vector<float>(1000, 2));

    // Runs on a GPU if there is one, and otherwise on the CPU.
    rt.task(x.read(), y.update())
        .gpu([=](warpline::Gpu &gpu, auto x, auto y) { gpu.launch(axpy, y.size(), a, x, y, y.size()); })
        .cpu([=](std::span<const float> x, std::span<float> y) {
            for (size_t i = 0; i < y.size(); i++) y[i] += a * x[i];
        })
        .submit();

    return y.to_vector()[999] == 5 ? 0 : 1; // waits only for the tasks that write y
}
