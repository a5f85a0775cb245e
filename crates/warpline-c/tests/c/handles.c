// Handles that are null, released or of another kind, and settings that are wrong.

#include "test.h"

#define RELEASED_TWICE(release, handle)                                                                         \
    do {                                                                                                        \
        OK(release(handle));                                                                                    \
        FAILS(release(handle), WARPLINE_BAD_HANDLE, "has been released");                                       \
        handle.id = 0;                                                                                          \
        OK(release(handle));                                                                                    \
    } while (0)

static int nothing(void *context) { return 0; }
static int combine(void *context, void *into, const void *from, size_t count) { return 0; }

static void a_second_release_is_an_error_and_that_of_null_does_nothing(void) {
    warpline_runtime runtime;
    warpline_data data = zeros(1);
    warpline_kernel kernel;
    warpline_reduction reduction;
    warpline_graph graph;
    warpline_collection collection;
    warpline_buffer buffer;
    warpline_endpoint endpoint;
    warpline_lease lease;
    void *pointer;
    OK(warpline_runtime_create(NULL, &runtime));
    OK(warpline_kernel_from_image("k", "x", 1, &kernel));
    OK(warpline_reduction_create("x", 1, combine, NULL, NULL, &reduction));
    OK(warpline_graph_record(rt, nothing, NULL, &graph));
    OK(warpline_upload_arrays(rt, NULL, 0, place, &collection));
    RELEASED_TWICE(warpline_runtime_release, runtime);
    RELEASED_TWICE(warpline_data_release, data);
    RELEASED_TWICE(warpline_kernel_release, kernel);
    RELEASED_TWICE(warpline_reduction_release, reduction);
    RELEASED_TWICE(warpline_graph_release, graph);
    RELEASED_TWICE(warpline_collection_release, collection);
    if (!HAS_DEVICE) return;
    OK(warpline_buffer_create(device, WARPLINE_PINNED_MEMORY, 8, &pointer, &buffer));
    OK(warpline_endpoint_create(device, &endpoint));
    OK(warpline_lease_acquire(rt, NULL, 0, device, NULL, NULL, &lease));
    RELEASED_TWICE(warpline_buffer_release, buffer);
    RELEASED_TWICE(warpline_endpoint_release, endpoint);
    RELEASED_TWICE(warpline_lease_release, lease);
}

static void a_released_handle_never_names_a_later_object(void) {
    int value;
    warpline_data old = zeros(1);
    OK(add(old, 1)), OK(warpline_data_release(old));
    warpline_data new = zeros(1);
    FAILS(warpline_data_read(old, WARPLINE_VECTOR(&value, 1)), WARPLINE_BAD_HANDLE, "data handle has been released");
    FAILS(on_cpu(old, WARPLINE_READ, refuse, NULL), WARPLINE_BAD_HANDLE, "released");
    FAILS(on_cpu((warpline_data){0}, WARPLINE_READ, refuse, NULL), WARPLINE_BAD_HANDLE, "data handle is null");
    FAILS(warpline_wait((warpline_runtime){new.id}), WARPLINE_BAD_HANDLE, "never one");
    FAILS(warpline_graph_replay((warpline_graph){0}, 1), WARPLINE_BAD_HANDLE, "null");
    OK(warpline_data_release(new));
}

static void data_outlives_the_handle_of_its_runtime_and_is_no_other_runtimes(void) {
    warpline_data x = zeros(1);
    OK(add(x, 4)), OK(warpline_runtime_release(rt));
    OK(warpline_runtime_create(&(warpline_settings){.devices = devices}, &rt));
    FAILS(add(x, 1), WARPLINE_INVALID, "another runtime");
    EXPECT(value_of(x) == 4);
    OK(warpline_data_release(x));
}

static void wrong_settings_and_null_results_are_errors(void) {
    warpline_runtime other = {42};
    uint64_t count;
    FAILS(warpline_runtime_create(&(warpline_settings){.devices = "gpu"}, &other), WARPLINE_INVALID, "auto, cpu");
    EXPECT(other.id == 0);
    FAILS(warpline_runtime_create(&(warpline_settings){.threads = SIZE_MAX}, &other), WARPLINE_INVALID, "threads");
    FAILS(warpline_runtime_create(&(warpline_settings){.devices = "cuda:999"}, &other), WARPLINE_DEVICE_FAILED, "");
    FAILS(warpline_runtime_create(NULL, NULL), WARPLINE_INVALID, "null");
    FAILS(warpline_data_zeros(rt, 1, 1, 1, NULL), WARPLINE_INVALID, "null");
    FAILS(warpline_counter(rt, "lunches", &count), WARPLINE_INVALID, "no counter \"lunches\"");
    FAILS(warpline_kernel_from_source("k", NULL, &(warpline_kernel){0}), WARPLINE_INVALID, "source is null");
}

static void data_beyond_the_budget_is_evicted_and_a_task_beyond_it_fails(void) {
    if (!HAS_DEVICE) return;
    enum { LEN = 1 << 18 };
    OK(warpline_runtime_release(rt));
    OK(warpline_runtime_create(&(warpline_settings){.devices = devices, .device_memory = 4 << 20}, &rt));
    warpline_data all = zeros(6 * LEN), parts[6], last;
    OK(warpline_data_tiles(all, LEN, 1, parts, 6));
    for (int i = 0; i < 12; i++) OK(add(parts[i % 6], 1));
    OK(warpline_data_part(all, 6 * LEN - 1, 1, 0, 1, &last));
    EXPECT(value_of(last) == 2 && counter("evictions") > 0 && counter("peak_device_bytes") <= 4 << 20);
    OK(add(all, 1));
    FAILS(warpline_wait(rt), WARPLINE_OUT_OF_MEMORY, "budget");
    for (int i = 0; i < 6; i++) OK(warpline_data_release(parts[i]));
    OK(warpline_data_release(all)), OK(warpline_data_release(last)), OK(warpline_wait(rt)), OK(warpline_trim(rt, NULL));
}

int main(int argc, char **argv) {
    RUN(a_second_release_is_an_error_and_that_of_null_does_nothing);
    RUN(a_released_handle_never_names_a_later_object);
    RUN(data_outlives_the_handle_of_its_runtime_and_is_no_other_runtimes);
    RUN(wrong_settings_and_null_results_are_errors);
    RUN(data_beyond_the_budget_is_evicted_and_a_task_beyond_it_fails);
}
