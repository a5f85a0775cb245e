// warpline_tasks.hpp.

#include <algorithm>
#include <functional>

#include <warpline_tasks.hpp>

// The tuner's headers share a namespace and a prefix with it.
#ifndef __CUDACC__
#include "../../../../include/warpline.hpp"
#include "../../../../include/warpline_tune.h"
#endif
#include "test.h"

using warpline::Data, warpline::Gpu, warpline::Runtime;
using Ints = std::vector<int>;

template <class F> warpline::Error thrown_by(F code) {
    try {
        code();
    } catch (const warpline::Error &error) {
        return error;
    }
    EXPECT(!"it throws");
    abort();
}

template <class T> T cause_of(const warpline::Error &error) try {
    EXPECT(error.status == WARPLINE_TASK_FAILED && error.cause);
    std::rethrow_exception(error.cause);
} catch (const T &cause) {
    return cause;
}

static const warpline::Kernel &add_kernel() {
    static warpline::Kernel kernel("add", ADD_SOURCE);
    return kernel;
}

static void add(const Runtime &runtime, warpline::Access<std::span<int>> access, int amount) {
    runtime.task(access)
        .cpu([=](std::span<int> x) { for (int &each : x) each += amount; })
        .gpu([=](Gpu &gpu, auto x) { gpu.launch(add_kernel(), x.size(), x, x.size(), x.size(), size_t{1}, amount); })
        .submit();
}

static void an_exception_fails_only_its_task_and_comes_back_from_the_wait(void) {
    Runtime runtime(devices);
    auto x = runtime.zeros<int>(1), y = runtime.zeros<int>(1);
    runtime.task(x.update())
        .name("doomed")
        .cpu([](auto) { throw std::out_of_range("too far"); })
        .gpu([](Gpu &, auto) { throw std::out_of_range("too far"); })
        .submit();
    add(runtime, y.update(), 1);
    warpline::Error error = thrown_by([&] { runtime.wait(); });
    EXPECT(error.what() == std::string("task `doomed` failed: too far"));
    EXPECT(cause_of<std::out_of_range>(error).what() == std::string("too far") && y.to_vector() == Ints{1});
    EXPECT(thrown_by([&] { x.to_vector(); }).status == WARPLINE_TASK_FAILED);

    runtime.task().cpu([] { throw 42; }).submit();
    EXPECT(cause_of<int>(thrown_by([&] { runtime.wait(); })) == 42);
    EXPECT(cause_of<int>(thrown_by([&] { runtime.host([](auto) { throw 43; }, y.read()); })) == 43);
    EXPECT(cause_of<int>(thrown_by([&] { runtime.record([] { throw 44; }); })) == 44);
}

static void captures_are_destroyed_whether_a_task_runs_or_is_refused(void) {
    Runtime runtime(devices);
    auto shared = std::make_shared<int>(5);
    auto x = runtime.zeros<int>(1);
    runtime.task(x.write()).cpu([shared, own = std::make_unique<int>(2)](auto x) { x[0] = *shared * *own; }).submit();
    EXPECT(thrown_by([&] { runtime.task(Data<int>().read()).cpu([shared](auto) {}).submit(); }).status == WARPLINE_BAD_HANDLE);
    runtime.wait();
    EXPECT(shared.use_count() == 1 && x.to_vector() == Ints{10});
}

static void sort(Runtime runtime, Data<int> x) {
    runtime.task(x.update()).cpu([=](std::span<int> values) {
        if (values.size() <= 4) return (void)std::ranges::sort(values);
        size_t half = values.size() / 2;
        std::ranges::nth_element(values, values.begin() + half);
        sort(runtime, x.part(0, half)), sort(runtime, x.part(half, values.size() - half));
    }).submit();
}

static void borrowed_memory_has_the_results_of_nested_tasks_at_the_end_of_its_scope(void) {
    Runtime runtime(devices);
    Ints values(200);
    for (int i = 0; i < 200; i++) values[i] = i * 77 % 200;
    {
        auto x = runtime.borrow(values);
        sort(runtime, x);
        add(runtime, x.update(), 1);
    }
    for (int i = 0; i < 200; i++) EXPECT(values[i] == i + 1);
    auto poison = [&] {
        auto x = runtime.borrow(values);
        runtime.task(x.update()).cpu([](auto) { throw 1; }).submit();
    };
    EXPECT(cause_of<int>(thrown_by(poison)) == 1);
    EXPECT(thrown_by([&] { add(runtime, runtime.borrow(std::as_const(values)).update(), 1); }).status == WARPLINE_INVALID);
}

static void a_loan_ends_with_its_object_even_if_that_was_moved_from(void) {
    Runtime runtime(devices);
    Ints values{1};
    Data<int> x = runtime.borrow(values);
    EXPECT(strstr(thrown_by([&] { add(runtime, x.update(), 1); }).what(), "given back"));
}

static void a_reduction_may_own_data(void) {
    Runtime runtime(devices);
    auto shared = std::make_shared<int>();
    auto x = runtime.zeros<int>(1);
    runtime.task(x.reduce({0, [shared, own = runtime.zeros<int>(1)](int a, int b) { return a + b; }})).cpu([](auto) {}).submit();
    runtime.wait();
    x = {};
    runtime.wait();
    EXPECT(shared.use_count() == 1);
}

#ifdef __CUDACC__
__global__ void set(int *x, int value) { *x = value; }

static void a_launch_that_cuda_refuses_fails_its_task(void) {
    Runtime runtime(devices);
    auto x = runtime.zeros<int>(1), y = runtime.zeros<int>(1);
    runtime.task(x.write()).gpu([](Gpu &gpu, auto x) { set<<<1, 5000, 0, gpu.stream()>>>(x.data(), 1); }).submit();
    runtime.task(y.write()).gpu([](Gpu &gpu, auto y) { set<<<1, 1, 0, gpu.stream()>>>(y.data(), 2); }).submit();
    EXPECT(y.to_vector() == Ints{2} && strstr(thrown_by([&] { x.to_vector(); }).what(), "invalid"));
}
#endif

static void regions_are_cut_into_tiles(void) {
    Runtime runtime(devices);
    Ints values{1, 2, 3, 4, 5, 6};
    auto matrix = runtime.data(warpline::RegionSpan<int>{values.data(), 2, 3, 2});
    for (auto &row : matrix.tiles(1, 3)) {
        runtime.task(row.update())
            .cpu([](warpline::RegionSpan<int> x) { for (size_t j = 0; j < x.cols; j++) x(0, j) += 10; })
            .gpu([](Gpu &gpu, auto x) { gpu.launch(add_kernel(), {{1, 1, 1}, {32, 1, 1}}, x, x.pitch, x.rows, x.cols, 10); })
            .submit();
    }
    runtime.host([](warpline::RegionSpan<const int> x) { EXPECT(x(1, 2) == 16); }, matrix.update());
    EXPECT(matrix.part(1, 1, 1, 2).to_vector() == (Ints{14, 16}) && matrix.rows() == 2 && matrix.cols() == 3);
}

static void reductions_are_recorded_and_replayed(void) {
    Runtime runtime(devices);
    auto total = runtime.zeros<int>(1), product = runtime.data(Ints{1});
    warpline::Reduction<int> times(1, std::multiplies<>());
    auto graph = runtime.record([&] {
        for (int i = 1; i <= 3; i++) {
            add(runtime, total.reduce(warpline::Reduction<int>::sum()), i);
            runtime.task(product.reduce(times)).cpu([i](auto x) { x[0] *= i; }).submit();
        }
    });
    graph.replay(4);
    EXPECT(total.to_vector() == Ints{24} && product.to_vector() == Ints{1296});
}

static void uploaded_vectors_serve_kernel_tasks_and_leases(void) {
    Runtime runtime(devices);
    auto all = runtime.upload(std::vector<Ints>{{1}, {}, {2, 3}});
    EXPECT(all[1].size() == 0 && all[2].to_vector() == (Ints{2, 3}));
    if (!HAS_GPU) return;
    size_t two = 2;
    for (int i = 0; i < 1000; i++) runtime.launch(add_kernel(), two, all[2].update(), two, two, size_t{1}, 1);
    auto x = all[2];
    {
        auto lease = runtime.lease(device, nullptr, x.update());
        Runtime other(devices);
        auto adopted = other.adopt(std::get<0>(lease.views).data(), 2);
        add(other, adopted.update(), 5);
    }
    EXPECT(x.to_vector() == (Ints{1007, 1008}));
}

int main(int argc, char **argv) {
    RUN(an_exception_fails_only_its_task_and_comes_back_from_the_wait);
    RUN(captures_are_destroyed_whether_a_task_runs_or_is_refused);
    RUN(borrowed_memory_has_the_results_of_nested_tasks_at_the_end_of_its_scope);
    RUN(a_loan_ends_with_its_object_even_if_that_was_moved_from);
    RUN(a_reduction_may_own_data);
#ifdef __CUDACC__
    RUN(a_launch_that_cuda_refuses_fails_its_task);
#endif
    RUN(regions_are_cut_into_tiles);
    RUN(reductions_are_recorded_and_replayed);
    RUN(uploaded_vectors_serve_kernel_tasks_and_leases);
}
