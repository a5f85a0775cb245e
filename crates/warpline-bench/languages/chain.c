// gpu/chain from C: with a callback for each task, as from Rust, and as tasks that are only a kernel.

#include <warpline.h>

#include "chain.h"

static warpline_runtime rt;
static warpline_kernel kernel;

static void check(warpline_status status) {
    if (status != WARPLINE_OK) fprintf(stderr, "error: %s\n", warpline_error_message()), exit(1);
}

static int launch(void *step, const warpline_view *views) {
    warpline_argument arguments[] = {WARPLINE_POINTER(0), WARPLINE_VALUE(*(unsigned *)step)};
    return warpline_gpu_launch(&(warpline_call){kernel, {{1}, {WARP}}, arguments, 2});
}

static double run(unsigned *values, bool has_callback) {
    warpline_access x = {.mode = WARPLINE_UPDATE};
    check(warpline_data_copy(rt, WARPLINE_VECTOR(values, WARP), &x.data));
    check(warpline_upload(rt, &x.data, 1, WARPLINE_ANYWHERE));
    double began = now();
    for (unsigned step = 0; step < TASKS; step++) {
        warpline_argument arguments[] = {WARPLINE_POINTER(0), WARPLINE_VALUE(step)};
        warpline_task task = {.accesses = &x, .access_count = 1};
        if (has_callback) {
            task.gpu = launch, task.context = &step, task.context_size = sizeof step;
        } else {
            task.call = (warpline_call){kernel, {{1}, {WARP}}, arguments, 2};
        }
        check(warpline_submit(rt, &task));
    }
    check(warpline_wait(rt));
    double seconds = now() - began;
    check(warpline_data_read(x.data, WARPLINE_VECTOR(values, WARP)));
    check(warpline_data_release(x.data));
    return seconds;
}

static double with_callbacks(unsigned *values) { return run(values, true); }
static double as_kernels(unsigned *values) { return run(values, false); }

int main(void) {
    check(warpline_runtime_create(&(warpline_settings){.devices = "cuda:0"}, &rt));
    check(warpline_kernel_from_source("chain", CHAIN, &kernel));
    measure("c/chain", with_callbacks);
    measure("c/chain-kernels", as_kernels);
}
