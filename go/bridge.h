// The calls that Go cannot make directly. Memory that Go passes to C may hold no unpinned Go pointers, so tasks
// arrive in a form with no pointers at all. A context is a cgo.Handle.

#pragma once

#include <warpline.h>

#define WARPLINE_GO_MAX_ARGUMENTS 16

typedef struct {
    warpline_argument_kind kind;
    size_t size_or_index;
    // A value is in the low bytes.
    uint64_t bits;
} warpline_go_argument;

typedef struct {
    warpline_kernel kernel;
    warpline_shape shape;
    size_t argument_count;
    warpline_go_argument arguments[WARPLINE_GO_MAX_ARGUMENTS];
} warpline_go_call;

typedef struct {
    // 0 if the task has no Go function.
    uintptr_t context;
    bool has_cpu, has_gpu;
    warpline_place place;
    int priority;
} warpline_go_task;

warpline_status warpline_go_submit(warpline_runtime runtime, warpline_go_task task, const char *name,
                                   const warpline_access *accesses, size_t access_count, const warpline_go_call *call);
warpline_status warpline_go_launch(const warpline_go_call *call);
warpline_status warpline_go_record(warpline_runtime runtime, uintptr_t context, warpline_graph *graph);
warpline_status warpline_go_reduction(const char *identity, size_t element_size, uintptr_t context,
                                      warpline_reduction *reduction);
warpline_status warpline_go_load(warpline_runtime runtime, size_t element_size, const size_t *lengths, size_t count,
                                 uintptr_t context, warpline_place place, warpline_collection *collection);

// Whether this thread is running the user's code for the library.
bool warpline_go_is_in_callback(void);

// Go's elements are a `char *` parameter of their own, which cgo pins for the call.
warpline_status warpline_go_data_copy(warpline_runtime runtime, char *first, size_t size, size_t count,
                                      warpline_data *data);
warpline_status warpline_go_data_read(warpline_data data, char *first, size_t size, size_t count);
warpline_status warpline_go_data_write(warpline_data data, char *first, size_t size, size_t count);
warpline_status warpline_go_put(warpline_endpoint endpoint, void *to, const char *from, size_t bytes);
warpline_status warpline_go_get(warpline_endpoint endpoint, char *to, const void *from, size_t bytes);

warpline_status warpline_go_fail(const char *message, uintptr_t cause);
// The cause of this thread's last failure, or 0.
uintptr_t warpline_go_cause(void);

// The device that has these bytes in one allocation. The address may be anything, even Go's.
warpline_status warpline_go_find(uintptr_t address, size_t bytes, warpline_device *device);
