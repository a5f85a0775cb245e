// What the tests share. Each program takes its devices as an argument, such as `cpu`, `sim:2` or `cuda`.

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <warpline.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define EXPECT(condition)                                                                                       \
    ((condition) ? (void)0                                                                                      \
                 : (fprintf(stderr, "%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #condition,              \
                            warpline_error_message()),                                                          \
                    exit(1)))
#define OK(call) EXPECT((call) == WARPLINE_OK)
#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(warpline_error_message(), text))

static const char *devices;
static warpline_runtime rt;
// The first device, if there is one.
static warpline_place place;
static warpline_device device;

#define HAS_DEVICE (place != WARPLINE_ON_CPU)
#define HAS_GPU (HAS_DEVICE && device >= 0)

static inline void run(const char *name, void (*test)(void)) {
    warpline_settings settings;
    size_t count;
    memset(&settings, 0, sizeof settings);
    settings.devices = devices;
    OK(warpline_runtime_create(&settings, &rt));
    OK(warpline_runtime_device_count(rt, &count));
    place = count ? WARPLINE_ON_DEVICE(0) : WARPLINE_ON_CPU;
    if (count) OK(warpline_runtime_device(rt, 0, &device));
    test();
    OK(warpline_wait(rt));
    OK(warpline_runtime_release(rt));
    printf("ok on %s: %s\n", devices, name);
}

#define RUN(test) (EXPECT(argc == 2), devices = argv[1], run(#test, test))

// Adds `amount` to each element of a region of 32-bit integers.
static const char ADD_SOURCE[] =
    "extern \"C\" __global__ void add(int* x, size_t pitch, size_t rows, size_t cols, int amount) {"
    "    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;"
    "    if (i < rows * cols) x[i / rows * pitch + i % rows] += amount;"
    "}";

#ifndef __cplusplus

static inline int add_on_cpu(void *amount, const warpline_view *x) {
    for (size_t col = 0; col < x->cols; col++) {
        for (size_t row = 0; row < x->rows; row++) ((int *)x->data)[col * x->pitch + row] += *(int *)amount;
    }
    return 0;
}

static inline warpline_status add_in_mode(warpline_access access, int amount) {
    static warpline_kernel kernel;
    if (!kernel.id) OK(warpline_kernel_from_source("add", ADD_SOURCE, &kernel));
    warpline_view x;
    OK(warpline_data_shape(access.data, &x));
    warpline_argument arguments[] = {WARPLINE_POINTER(0), WARPLINE_PITCH(0), WARPLINE_VALUE(x.rows),
                                     WARPLINE_VALUE(x.cols), WARPLINE_VALUE(amount)};
    warpline_task task = {.accesses = &access, .access_count = 1, .place = place,
                          .call = {kernel, warpline_threads(x.rows * x.cols), arguments, COUNT(arguments)},
                          .cpu = add_on_cpu, .context = &amount, .context_size = sizeof amount};
    return warpline_submit(rt, &task);
}

static inline warpline_status add(warpline_data data, int amount) {
    return add_in_mode((warpline_access){data, WARPLINE_UPDATE}, amount);
}

static inline warpline_data zeros(size_t len) {
    warpline_data data;
    OK(warpline_data_zeros(rt, sizeof(int), len, 1, &data));
    return data;
}

// The one element of a vector.
static inline int value_of(warpline_data data) {
    int value;
    OK(warpline_data_read(data, WARPLINE_VECTOR(&value, 1)));
    return value;
}

static inline warpline_status on_cpu(warpline_data data, warpline_mode mode, warpline_body body, void *context) {
    warpline_access access = {data, mode};
    return warpline_submit(rt, &(warpline_task){.name = "mine", .accesses = &access, .access_count = 1, .cpu = body,
                                                .context = context});
}

static inline int refuse(void *message, const warpline_view *views) { return warpline_fail(message); }

static inline uint64_t counter(const char *name) {
    uint64_t count;
    OK(warpline_counter(rt, name, &count));
    return count;
}

#endif
