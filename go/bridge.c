#include "bridge.h"

#include "_cgo_export.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Warpline needs a little-endian machine"
#endif

static _Thread_local int callback_depth;

bool warpline_go_is_in_callback(void) { return callback_depth > 0; }

static int leave(int result) {
    callback_depth--;
    return result;
}

static int run_cpu(void *context, const warpline_view *views) {
    callback_depth++;
    return leave(warplineGoCPU((uintptr_t)context, (warpline_view *)views));
}

static int run_gpu(void *context, const warpline_view *views) {
    callback_depth++;
    return leave(warplineGoGPU((uintptr_t)context, (warpline_view *)views));
}

static int record(void *context) {
    callback_depth++;
    return leave(warplineGoRecord((uintptr_t)context));
}

static int combine(void *context, void *into, const void *from, size_t count) {
    callback_depth++;
    return leave(warplineGoCombine((uintptr_t)context, into, (void *)from, count));
}

static int read_slices(void *context, size_t index, size_t offset, void *buffer, size_t bytes) {
    return warplineGoRead((uintptr_t)context, index, offset, buffer, bytes);
}

static void release(void *context) { warplineGoRelease((uintptr_t)context); }

static warpline_call expand(const warpline_go_call *call, warpline_argument *arguments) {
    for (size_t i = 0; i < call->argument_count; i++) {
        const warpline_go_argument *given = &call->arguments[i];
        arguments[i] = (warpline_argument){given->kind, given->size_or_index, &given->bits};
    }
    return (warpline_call){call->kernel, call->shape, arguments, call->argument_count};
}

warpline_status warpline_go_submit(warpline_runtime runtime, warpline_go_task task, const char *name,
                                   const warpline_access *accesses, size_t access_count, const warpline_go_call *call) {
    warpline_argument arguments[WARPLINE_GO_MAX_ARGUMENTS];
    warpline_task full = {
        .name = name,
        .accesses = accesses,
        .access_count = access_count,
        .cpu = task.has_cpu ? run_cpu : NULL,
        .gpu = task.has_gpu ? run_gpu : NULL,
        .call = expand(call, arguments),
        .context = (void *)task.context,
        .release = task.context ? release : NULL,
        .place = task.place,
        .priority = task.priority,
    };
    return warpline_submit(runtime, &full);
}

warpline_status warpline_go_launch(const warpline_go_call *call) {
    warpline_argument arguments[WARPLINE_GO_MAX_ARGUMENTS];
    warpline_call full = expand(call, arguments);
    return warpline_gpu_launch(&full);
}

warpline_status warpline_go_record(warpline_runtime runtime, uintptr_t context, warpline_graph *graph) {
    return warpline_graph_record(runtime, record, (void *)context, graph);
}

warpline_status warpline_go_reduction(const char *identity, size_t element_size, uintptr_t context,
                                      warpline_reduction *reduction) {
    return warpline_reduction_create(identity, element_size, combine, (void *)context, release, reduction);
}

warpline_status warpline_go_load(warpline_runtime runtime, size_t element_size, const size_t *lengths, size_t count,
                                 uintptr_t context, warpline_place place, warpline_collection *collection) {
    return warpline_load(runtime, element_size, lengths, count, read_slices, (void *)context, place, collection);
}

static warpline_view vector(char *first, size_t size, size_t count) {
    return (warpline_view){.data = first, .element_size = size, .rows = count, .cols = 1, .pitch = count};
}

warpline_status warpline_go_data_copy(warpline_runtime runtime, char *first, size_t size, size_t count,
                                      warpline_data *data) {
    return warpline_data_copy(runtime, vector(first, size, count), data);
}

warpline_status warpline_go_data_read(warpline_data data, char *first, size_t size, size_t count) {
    return warpline_data_read(data, vector(first, size, count));
}

warpline_status warpline_go_data_write(warpline_data data, char *first, size_t size, size_t count) {
    return warpline_data_write(data, vector(first, size, count));
}

warpline_status warpline_go_put(warpline_endpoint endpoint, void *to, const char *from, size_t bytes) {
    return warpline_put(endpoint, to, from, bytes);
}

warpline_status warpline_go_get(warpline_endpoint endpoint, char *to, const void *from, size_t bytes) {
    return warpline_get(endpoint, to, from, bytes);
}

warpline_status warpline_go_fail(const char *message, uintptr_t cause) {
    return warpline_fail_with(message, (void *)cause, release);
}

uintptr_t warpline_go_cause(void) { return (uintptr_t)warpline_error_cause(release); }

warpline_status warpline_go_find(uintptr_t address, size_t bytes, warpline_device *device) {
    warpline_status status = warpline_device_holding((void *)address, device);
    return status != WARPLINE_OK ? status : warpline_device_check_holds(*device, (void *)address, bytes);
}
