#include <stdio.h>
#include <stdlib.h>
#include <warpline.h>

static const char SOURCE[] = "extern \"C\" __global__ void axpy(float a, const float* x, float* y, size_t n) {"
                             "    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;"
                             "    if (i < n) y[i] += a * x[i];"
                             "}";

static int axpy_on_cpu(void *a, const warpline_view *views) {
    const float *x = views[0].data;
    float *y = views[1].data;
    for (size_t i = 0; i < views[1].rows; i++) y[i] += *(float *)a * x[i];
    return 0;
}

static void check(warpline_status status) {
    if (status == WARPLINE_OK) return;
    fprintf(stderr, "%s\n", warpline_error_message());
    exit(1);
}

int main(void) {
    float a = 3, values[] = {1, 2, 3, 4};
    size_t n = 4;
    warpline_runtime rt;
    warpline_kernel axpy;
    warpline_data x, y;
    check(warpline_runtime_create(NULL, &rt));
    check(warpline_kernel_from_source("axpy", SOURCE, &axpy));
    check(warpline_data_copy(rt, WARPLINE_VECTOR(values, n), &x));
    check(warpline_data_copy(rt, WARPLINE_VECTOR(values, n), &y));

    // Runs on a GPU if there is one, and otherwise on the CPU.
    warpline_access accesses[] = {{x, WARPLINE_READ}, {y, WARPLINE_UPDATE}};
    warpline_argument arguments[] = {WARPLINE_VALUE(a), WARPLINE_POINTER(0), WARPLINE_POINTER(1), WARPLINE_VALUE(n)};
    warpline_task task = {
        .accesses = accesses, .access_count = 2,
        .call = {axpy, warpline_threads(n), arguments, 4},
        .cpu = axpy_on_cpu, .context = &a, .context_size = sizeof a,
    };
    check(warpline_submit(rt, &task));

    check(warpline_data_read(y, WARPLINE_VECTOR(values, n))); // waits only for the tasks that write y
    warpline_data_release(x), warpline_data_release(y), warpline_kernel_release(axpy), warpline_runtime_release(rt);
    return values[3] == 16 ? 0 : 1;
}
