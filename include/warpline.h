// Warpline's task runtime, for C99 and later. docs/languages/c.md is the guide.
//
// A call returns WARPLINE_OK, or a code for which warpline_error_message() has the text. Results come
// through the last arguments. A handle is a small struct that is passed by value, and is null if it is
// zeroed. Using one that is null or released is an error, and releasing a null one does nothing.
//
// Generated from crates/warpline-c by its test `header`. Do not edit.
// SPDX-License-Identifier: MIT OR Apache-2.0

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What a call returns. After any other than `WARPLINE_OK`, `warpline_error_message` says what is wrong.
typedef enum {
    WARPLINE_OK = 0,
    // An argument or a setting is wrong.
    WARPLINE_INVALID = 1,
    // A handle is null, released, or of another kind.
    WARPLINE_BAD_HANDLE = 2,
    // The call cannot be made here or now, such as a wait inside a body.
    WARPLINE_NOT_ALLOWED = 3,
    // A task has failed: the one that was waited for, or one that it depends on.
    WARPLINE_TASK_FAILED = 4,
    // A device or one of NVIDIA's libraries is missing, or has failed.
    WARPLINE_DEVICE_FAILED = 5,
    // Memory of one device was used on another.
    WARPLINE_WRONG_DEVICE = 6,
    WARPLINE_OUT_OF_MEMORY = 7,
    // A matrix is singular to working precision.
    WARPLINE_SINGULAR = 8,
    // The values allow no right result, such as a NaN in a matrix or a field element that is too large.
    WARPLINE_BAD_VALUES = 9,
    // A file could not be written.
    WARPLINE_FILE_FAILED = 10,
    // A fault in Warpline itself.
    WARPLINE_INTERNAL = 11,
} warpline_status;

typedef enum {
    WARPLINE_ARGUMENT_VALUE = 1,
    WARPLINE_ARGUMENT_POINTER,
    WARPLINE_ARGUMENT_PITCH,
} warpline_argument_kind;

// What a task does with its data.
typedef enum {
    WARPLINE_READ = 1,
    // It sets every element. They start with arbitrary values.
    WARPLINE_WRITE,
    // It reads the elements and changes them.
    WARPLINE_UPDATE,
    // An update whose order among consecutive ones like it does not matter.
    WARPLINE_COMMUTE,
    // It combines values into the elements, and sees only some partial result.
    WARPLINE_REDUCE,
    // A read after which a device frees its copy.
    WARPLINE_READ_ONCE,
} warpline_mode;

// The type of a number. A complex one is its real part and then its imaginary part.
typedef enum {
    WARPLINE_F32 = 1,
    WARPLINE_F64,
    WARPLINE_I32,
    WARPLINE_U32,
    WARPLINE_I64,
    WARPLINE_U64,
    WARPLINE_COMPLEX_F32,
    WARPLINE_COMPLEX_F64,
} warpline_type;

typedef enum {
    WARPLINE_DEVICE_MEMORY = 1,
    // Host memory that asynchronous copies can use without waiting.
    WARPLINE_PINNED_MEMORY,
} warpline_memory;

typedef enum {
    WARPLINE_BN254 = 1,
    WARPLINE_BLS12_377,
    WARPLINE_BLS12_381,
    WARPLINE_BW6_761,
    WARPLINE_GRUMPKIN,
} warpline_curve;

// The manual's page on field conversions has the layouts.
typedef enum {
    WARPLINE_SCALAR = 1,
    WARPLINE_G1_AFFINE,
    WARPLINE_G1_PROJECTIVE,
    WARPLINE_G2_AFFINE,
    WARPLINE_G2_PROJECTIVE,
} warpline_element;

typedef enum {
    WARPLINE_TO_MONTGOMERY = 1,
    WARPLINE_FROM_MONTGOMERY,
} warpline_direction;

typedef enum {
    // Cholesky for a matrix that proves Hermitian and positive definite, and LU for any other.
    WARPLINE_ASSUME_NOTHING = 0,
    // Cholesky, which refuses any other matrix.
    WARPLINE_ASSUME_POSITIVE_DEFINITE,
    // LU, whatever the matrix.
    WARPLINE_ASSUME_GENERAL,
} warpline_assume;

// Gets a context that no callback will use again.
typedef void (*warpline_release)(void *context);

// Zero is the default of each field.
typedef struct {
    // `auto`, `cpu`, `cuda`, `cuda:0,1` or `sim:N`. `auto`, the default, uses any GPUs that there are.
    const char *devices;
    // The most CPU bodies that run at once. The default is one for each core.
    size_t threads;
    // The bytes that data may take on each device. The default is 90% of what is free.
    size_t device_memory;
    // How many tasks may be unfinished before a submitter waits. The default is 8,192.
    size_t window;
    // The same for the bytes of released data that tasks keep alive. The default is 96 MiB.
    size_t window_bytes;
    // Whether a program that submits from one thread gives the same bits in every run.
    bool deterministic;
    // Whether to record for `warpline_write_trace`.
    bool trace;
} warpline_settings;

// Runs tasks. Any thread may use it.
typedef struct {
    uint64_t id;
} warpline_runtime;

// A GPU's ordinal, or `-1 - n` for what messages call simulated device `n`.
typedef int32_t warpline_device;

// Column-major elements at an address. `WARPLINE_VECTOR` and `WARPLINE_REGION` make one from a typed pointer.
typedef struct {
    void *data;
    // In bytes.
    size_t element_size;
    // For a vector, its length.
    size_t rows;
    size_t cols;
    // The number of elements from the start of one column to the start of the next.
    size_t pitch;
} warpline_view;

// Where work runs: `WARPLINE_ANYWHERE`, `WARPLINE_ON_CPU`, or `WARPLINE_ON_DEVICE(index)` for one of the
// runtime's devices.
typedef int warpline_place;

// The vectors from one `warpline_upload_arrays` or `warpline_load`.
typedef struct {
    uint64_t id;
} warpline_collection;

// Fills `buffer` with `bytes` bytes: those of vector `index` from its byte `offset` on, and then those of the
// vectors after it. Several threads call it at once. It returns 0, or fails as a body does.
typedef int (*warpline_reader)(void *context, size_t index, size_t offset, void *buffer, size_t bytes);

// A column-major matrix that tasks work on. A vector is one column, and row-major memory is the matrix's
// transpose.
typedef struct {
    uint64_t id;
} warpline_data;

// A CUDA kernel. It is compiled and loaded at its first launch on each device.
typedef struct {
    uint64_t id;
} warpline_kernel;

// A second or third size that is left at 0 counts as 1. A launch whose first size of the grid is 0 does nothing.
typedef struct {
    size_t grid[3];
    unsigned int block[3];
    // The dynamic shared memory of each block.
    unsigned int shared_bytes;
} warpline_shape;

// One argument of a kernel. Write it as `WARPLINE_VALUE(variable)`, or as `WARPLINE_POINTER(index)` or
// `WARPLINE_PITCH(index)` for the view of one of the task's accesses. A pitch is a `size_t`.
typedef struct {
    warpline_argument_kind kind;
    // The bytes of a value, or the index of an access.
    size_t size_or_index;
    const void *value;
} warpline_argument;

// One launch. The number and the sizes of its arguments are checked against the kernel, but not their types.
// They are copied, and there may be 16.
typedef struct {
    warpline_kernel kernel;
    warpline_shape shape;
    const warpline_argument *arguments;
    size_t argument_count;
} warpline_call;

// Recorded tasks, which run again at a fraction of their cost. It keeps alive all that they use.
typedef struct {
    uint64_t id;
} warpline_graph;

// An identity and a way to combine. Tasks that reduce the same data with the same one do not wait for each
// other.
typedef struct {
    uint64_t id;
} warpline_reduction;

typedef struct {
    warpline_data data;
    warpline_mode mode;
    // For `WARPLINE_REDUCE`, and otherwise null.
    warpline_reduction reduction;
} warpline_access;

// Data that is kept in place on a device for your own stream.
typedef struct {
    uint64_t id;
} warpline_lease;

// Merges each of `count` elements of `from` into the same element of `into`, on the host. It must be
// associative and commutative, and may run on several threads at once. It returns 0, or fails as a body does.
typedef int (*warpline_combine)(void *context, void *into, const void *from, size_t count);

// A task's body. `views` has one for each access, in order, and lasts until the body returns.
//
// It returns 0, or else fails its task. For a message, it returns the status of `warpline_fail`, or that of
// any call that it has just made. It must not throw or jump out.
typedef int (*warpline_body)(void *context, const warpline_view *views);

// Zero is the default of each field. A task needs at least one of `cpu`, `gpu` and `call`. With a body for
// both sides and no place, it runs on a device if there is one.
typedef struct {
    // For errors and traces. The default is the kernel's name, if there is a `call`.
    const char *name;
    const warpline_access *accesses;
    size_t access_count;
    // The body for a CPU, which is also the kernel on a simulated device. Tasks that it submits on this task's
    // data come after it, and before whatever follows this task.
    warpline_body cpu;
    // The body for a GPU. It runs on the host with the device current, and queues work through
    // `warpline_gpu_launch` or `warpline_gpu_stream`. It should not block.
    warpline_body gpu;
    // In place of `gpu`: one kernel, with no callback. If it gets the pointer of a region, it needs the pitch too.
    warpline_call call;
    // What the bodies get. It must stay valid until the task has finished, unless it is copied.
    void *context;
    // If this is not 0, that many bytes are copied, and the bodies get the copy.
    size_t context_size;
    // Called once with what the bodies get, on any thread, even if the task is refused or skipped.
    warpline_release release;
    warpline_place place;
    // Of the tasks that are ready, those of higher priority start first.
    int priority;
} warpline_task;

// Owns memory that no task knows of.
typedef struct {
    uint64_t id;
} warpline_buffer;

// Copies to and from one device, with no runtime. One thread uses it at a time.
typedef struct {
    uint64_t id;
} warpline_endpoint;

// Called once for each asynchronous copy, in the order of submission, inside a call of its endpoint. It cannot
// use that endpoint. After a failure, `warpline_error_message` is the copy's.
typedef void (*warpline_completion)(void *context, warpline_status status);

// A conversion changes every element or, if a value is not below the modulus, none.
typedef struct {
    warpline_curve curve;
    warpline_element element;
    warpline_direction direction;
} warpline_conversion;

// A matrix in host memory.
typedef struct {
    void *data;
    size_t rows;
    size_t cols;
    bool row_major;
    // BLAS's leading dimension, or 0 if there are no gaps.
    size_t pitch;
} warpline_matrix;

// Zero is the default of each field.
typedef struct {
    warpline_assume assume;
    // Solves even if the matrix is singular to working precision. No digit need be right then.
    bool allow_singular;
    // For `warpline_solve` in double precision: factors in single precision, and refines to full accuracy.
    bool mixed_precision;
} warpline_solve_options;

// What the solver found out about the matrix.
typedef struct {
    // Whether it was factored by Cholesky, and not by LU.
    bool is_cholesky;
    // An estimate of the reciprocal of its condition number.
    double rcond;
    // The natural logarithm of its determinant's magnitude.
    double logdet;
    // The determinant divided by its magnitude: the real part and the imaginary part.
    double sign[2];
    // An estimate of the error of `logdet` where that is more than rounding, as in mixed precision. Otherwise 0.
    double logdet_error;
} warpline_solve_report;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's last failed call, in UTF-8. It lasts until the thread's next call of another
// function than this one and `warpline_error_cause`.
const char *warpline_error_message(void);

// For a callback that fails: `return warpline_fail("why");`. The message is copied.
warpline_status warpline_fail(const char *message);

// The same with an error object of your own, such as an exception, for `warpline_error_cause`. `release` gets
// it when nothing refers to it any more, on any thread.
warpline_status warpline_fail_with(const char *message, void *cause, warpline_release release);

// The object behind this thread's last failed call, if it was given to `warpline_fail_with` with this
// `release`. Otherwise null. It lasts as long as the message.
void *warpline_error_cause(warpline_release release);

// The library's version, such as `0.1.0`.
const char *warpline_version(void);

// Makes a runtime. `settings` may be null.
warpline_status warpline_runtime_create(const warpline_settings *settings, warpline_runtime *runtime);

// Data and graphs keep their runtime alive. Releasing the last of them all waits for the tasks that are left,
// and does not report their failures: call `warpline_wait` first.
warpline_status warpline_runtime_release(warpline_runtime runtime);

// Waits until no task is left. It returns the failure of the earliest task that failed, unless another call
// has returned that already.
warpline_status warpline_wait(warpline_runtime runtime);

// The number of the runtime's devices. The CPU is none of them.
warpline_status warpline_runtime_device_count(warpline_runtime runtime, size_t *count);

// The device of `WARPLINE_ON_DEVICE(index)`. A simulated one ends with its runtime.
warpline_status warpline_runtime_device(warpline_runtime runtime, size_t index, warpline_device *device);

// A count so far, over all devices: `tasks`, `launches`, `kernels`, `contexts_created`, `streams_created`,
// `events_recorded`, `stream_waits`, `device_allocations`, `copies`, `bytes_to_device`, `bytes_to_host`,
// `bytes_from_peers`, `evictions` or `peak_device_bytes`.
warpline_status warpline_counter(warpline_runtime runtime, const char *name, uint64_t *count);

// Gives idle device memory and spare pinned memory back to the driver. `bytes` may be null.
warpline_status warpline_trim(warpline_runtime runtime, size_t *bytes);

// Waits until no task is left, and writes what happened since the last call: a timeline for Perfetto, and
// the task graph for Graphviz. Either path may be null. It needs the setting `trace`.
warpline_status warpline_write_trace(warpline_runtime runtime, const char *perfetto_path, const char *dot_path);

// Copies many arrays from host memory to a device, at the speed of the bus, and waits for that. Each becomes a
// vector, so its columns must have no gaps between them. `WARPLINE_ANYWHERE` is the first device, or else the
// CPU.
warpline_status warpline_upload_arrays(warpline_runtime runtime,
                                       const warpline_view *arrays,
                                       size_t count,
                                       warpline_place place,
                                       warpline_collection *collection);

// The same as `warpline_upload_arrays` for `count` vectors of these `lengths` that `read` supplies, straight into
// pinned memory. It suits a file, or memory whose address you cannot give out.
warpline_status warpline_load(warpline_runtime runtime,
                              size_t element_size,
                              const size_t *lengths,
                              size_t count,
                              warpline_reader read,
                              void *context,
                              warpline_place place,
                              warpline_collection *collection);

// A new handle to one of the vectors.
warpline_status warpline_collection_get(warpline_collection collection, size_t index, warpline_data *data);

// Handles to its vectors stay valid.
warpline_status warpline_collection_release(warpline_collection collection);

// Makes many vectors resident on a device, packed into a few copies, and waits for that.
warpline_status warpline_upload(warpline_runtime runtime,
                                const warpline_data *data,
                                size_t count,
                                warpline_place place);

// Brings many vectors to the host in the same way, so that reading them makes no further copy from a device.
warpline_status warpline_download(warpline_runtime runtime, const warpline_data *data, size_t count);

// Data that reads as zeros, and takes memory only where it is used.
warpline_status warpline_data_zeros(warpline_runtime runtime,
                                    size_t element_size,
                                    size_t rows,
                                    size_t cols,
                                    warpline_data *data);

// Data with its own copy of host memory.
warpline_status warpline_data_copy(warpline_runtime runtime, warpline_view values, warpline_data *data);

// Data that uses your host memory, with no copy. Until it is given back, do not free or change that memory,
// nor read it if it is `writable`. It cannot be recorded.
warpline_status warpline_data_borrow(warpline_runtime runtime,
                                     warpline_view memory,
                                     bool writable,
                                     warpline_data *data);

// Data that uses your memory on one of the runtime's devices, with no copy. Its tasks follow all that is
// queued on `stream`, a `cudaStream_t` or null. Until it is given back, use that memory only under a lease.
// Its columns must have no gaps between them.
warpline_status warpline_data_adopt(warpline_runtime runtime, warpline_view memory, void *stream, warpline_data *data);

// Waits for the tasks on borrowed or adopted memory, and leaves their results in it. Later tasks on it or its
// parts are refused. For other data it does nothing.
//
// After `WARPLINE_NOT_ALLOWED`, as in a body or while a graph uses the data, the memory is still lent. After a
// task's failure it is yours, with arbitrary values.
warpline_status warpline_data_give_back(warpline_data data);

// Data is freed once it has no handle and no task left, so this need not wait for them. But the handle from
// `warpline_data_borrow` or `warpline_data_adopt` first gives its memory back, and stays valid if it cannot.
warpline_status warpline_data_release(warpline_data data);

// The size of the elements, the rows and the columns. The view has no address.
warpline_status warpline_data_shape(warpline_data data, warpline_view *shape);

// A handle to `rows` by `cols` elements, from `row` and `col` on. Tasks on parts that do not overlap are
// independent, and the whole stays usable. For a vector, `col` is 0 and `cols` is 1.
warpline_status warpline_data_part(warpline_data data,
                                   size_t row,
                                   size_t rows,
                                   size_t col,
                                   size_t cols,
                                   warpline_data *part);

// Cuts data into parts of `rows` by `cols` elements, smaller at the far edges, column by column. It is faster
// than making each part. `count` is the length of `tiles`, and must be their number.
warpline_status warpline_data_tiles(warpline_data data, size_t rows, size_t cols, warpline_data *tiles, size_t count);

// Copies the elements to host memory of the same shape, once the tasks that write them have finished.
warpline_status warpline_data_read(warpline_data data, warpline_view into);

// Sets the elements from host memory of the same shape, once the earlier tasks on them have finished.
warpline_status warpline_data_write(warpline_data data, warpline_view from);

// In a GPU body: queues a kernel. Short ones reach the driver in a graph with those of other tasks, which costs
// less than a launch each.
warpline_status warpline_gpu_launch(const warpline_call *call);

// In a GPU body: its `cudaStream_t`, for `<<<...>>>` and for libraries. The task ends with the last work that the
// body queues on it. In a recording it is being captured, so do not wait for it.
//
// The library cannot see whether those calls succeed. After `<<<...>>>`, fail the body if `cudaGetLastError` does.
warpline_status warpline_gpu_stream(void **stream);

// In a GPU body: scratch memory for the work that it queues next. A later call may replace it.
warpline_status warpline_gpu_workspace(size_t bytes, void **memory);

// In a GPU body: a word on the device that starts at 0. If the task leaves anything else in it, the task fails.
warpline_status warpline_gpu_status(int **word);

// Records the tasks that `submit_tasks` submits from this thread, without running them. It returns 0, or fails
// as a body does.
//
// A CPU body runs at each replay. A GPU body runs once, and each replay repeats the work that it queued. So what
// is to change between replays must be data.
warpline_status warpline_graph_record(warpline_runtime runtime,
                                      int (*submit_tasks)(void *context),
                                      void *context,
                                      warpline_graph *graph);

// Submits the recorded tasks `times` times. If they are all on one GPU, the loop runs there.
warpline_status warpline_graph_replay(warpline_graph graph, uint64_t times);

// Replays for as long as `flag`, which is one `uint32_t`, is not 0, and at most `at_most` times. The flag is
// tested before each pass.
warpline_status warpline_graph_replay_while(warpline_graph graph, warpline_data flag, uint64_t at_most);

// Writes the recorded tasks and their dependencies for Graphviz.
warpline_status warpline_graph_write_dot(warpline_graph graph, const char *dot_path);

// Replays that have been submitted go on.
warpline_status warpline_graph_release(warpline_graph graph);

// The `extern "C"` function `name` of some CUDA C, which NVRTC compiles. It cannot include headers.
warpline_status warpline_kernel_from_source(const char *name, const char *source, warpline_kernel *kernel);

// The function `name` of PTX, a cubin or a fat binary, which is copied.
warpline_status warpline_kernel_from_image(const char *name, const void *image, size_t bytes, warpline_kernel *kernel);

// Tasks that have been submitted keep it.
warpline_status warpline_kernel_release(warpline_kernel kernel);

// Brings data to one of the runtime's devices for work that you queue on `stream`, a `cudaStream_t` or null.
// `views` gets one for each access.
//
// It is ordered like a task, and the stream waits for the tasks before it. Like a lock, it holds up the tasks
// that conflict with it, so release it before you wait for them.
warpline_status warpline_lease_acquire(warpline_runtime runtime,
                                       const warpline_access *accesses,
                                       size_t access_count,
                                       warpline_device device,
                                       void *stream,
                                       warpline_view *views,
                                       warpline_lease *lease);

// Later tasks follow all that is queued on the lease's stream by now.
warpline_status warpline_lease_release(warpline_lease lease);

// The sum of a type that is not complex, and otherwise a null handle. Integers wrap. It needs no release.
warpline_reduction warpline_sum_of(warpline_type number);

// The same for the least value. NaN is ignored.
warpline_reduction warpline_min_of(warpline_type number);

// The same for the greatest value.
warpline_reduction warpline_max_of(warpline_type number);

// A reduction of your own. `identity` is one element, and is copied. `release` is as for a task.
warpline_status warpline_reduction_create(const void *identity,
                                          size_t element_size,
                                          warpline_combine combine,
                                          void *context,
                                          warpline_release release,
                                          warpline_reduction *reduction);

// Tasks that have been submitted keep it.
warpline_status warpline_reduction_release(warpline_reduction reduction);

// Hands a task to the runtime, which copies the description. It waits only if the window is full.
//
// An error means that the task was refused. A failure of the task itself comes back from a later read or wait,
// and spreads to the tasks that read what it writes.
warpline_status warpline_submit(warpline_runtime runtime, const warpline_task *task);

// Runs `body` on this thread as if it were the next task, and waits only for the tasks that it conflicts with.
// If it fails, what it was to write is poisoned, as by a failed task.
warpline_status warpline_host(warpline_runtime runtime,
                              const warpline_access *accesses,
                              size_t access_count,
                              warpline_body body,
                              void *context);

// The number of GPUs, which is 0 without a driver.
warpline_status warpline_gpu_count(size_t *count);

// Makes a simulated device, for tests. It lasts as long as the process, and its addresses are the host's.
warpline_status warpline_device_simulate(warpline_device *device);

// Makes a device current on this thread, for code that calls CUDA itself. Calls nest. Warpline's own calls never
// depend on it.
warpline_status warpline_device_enter(warpline_device device);

// Restores what was current before this thread's last `warpline_device_enter`.
warpline_status warpline_device_leave(void);

// Whether this thread has entered a device or is in a GPU body. If so, and `device` is not null, it gets that
// device.
bool warpline_device_current(warpline_device *device);

// The device that has this address in its memory, whoever allocated it.
warpline_status warpline_device_holding(const void *pointer, warpline_device *device);

// Fails unless these bytes lie in one allocation of this device. For another device's, the message names both.
warpline_status warpline_device_check_holds(warpline_device device, const void *pointer, size_t bytes);

// Allocates memory with arbitrary contents. `pointer` gets its address.
warpline_status warpline_buffer_create(warpline_device device,
                                       warpline_memory kind,
                                       size_t bytes,
                                       void **pointer,
                                       warpline_buffer *buffer);

// Device memory is freed once the work that is queued on its device has run.
warpline_status warpline_buffer_release(warpline_buffer buffer);

warpline_status warpline_endpoint_create(warpline_device device, warpline_endpoint *endpoint);

// It waits for the copies that are left, and calls their completions.
warpline_status warpline_endpoint_release(warpline_endpoint endpoint);

// Copies to the endpoint's device from the host or any device, and returns when the bytes have arrived. Nothing
// orders it with other streams.
warpline_status warpline_put(warpline_endpoint endpoint, void *to, const void *from, size_t bytes);

// The same from the endpoint's device.
warpline_status warpline_get(warpline_endpoint endpoint, void *to, const void *from, size_t bytes);

// Starts a put. Leave both sides alone until its completion, which gets the copy's errors. That is not called
// if this call itself fails.
warpline_status warpline_put_async(warpline_endpoint endpoint,
                                   void *to,
                                   const void *from,
                                   size_t bytes,
                                   warpline_completion completion,
                                   void *context);

// The same for a get.
warpline_status warpline_get_async(warpline_endpoint endpoint,
                                   void *to,
                                   const void *from,
                                   size_t bytes,
                                   warpline_completion completion,
                                   void *context);

// Calls the completions of the copies that have finished, and never waits. `pending` gets the number that are
// left.
warpline_status warpline_endpoint_progress(warpline_endpoint endpoint, size_t *pending);

// Waits for all copies, and calls their completions.
warpline_status warpline_endpoint_flush(warpline_endpoint endpoint);

// Converts a vector of scalars or points in place, by tasks, and waits for that. The work is split among the
// `places`. With none, the runtime chooses.
warpline_status warpline_convert(warpline_conversion conversion,
                                 warpline_data data,
                                 const warpline_place *places,
                                 size_t place_count);

// The same for memory of `device`, with no runtime, after the work that is queued on `stream`, a `cudaStream_t` or
// null.
warpline_status warpline_convert_on_device(warpline_conversion conversion,
                                           warpline_device device,
                                           void *stream,
                                           void *elements,
                                           size_t element_size,
                                           size_t count);

// Solves `a x = b` for a square `a`, on the runtime's devices or cores. `x` is written only if the solve
// succeeds, and may be `b`. `options` and `report` may be null.
warpline_status warpline_solve(warpline_runtime runtime,
                               warpline_type number,
                               warpline_matrix a,
                               warpline_matrix b,
                               warpline_matrix x,
                               const warpline_solve_options *options,
                               warpline_solve_report *report);

// The same for the inverse of `a`.
warpline_status warpline_invert(warpline_runtime runtime,
                                warpline_type number,
                                warpline_matrix a,
                                warpline_matrix inverse,
                                const warpline_solve_options *options,
                                warpline_solve_report *report);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#define WARPLINE_ANYWHERE 0
#define WARPLINE_ON_CPU (-1)
#define WARPLINE_ON_DEVICE(index) ((warpline_place)(index) + 1)

// Initializers of a warpline_argument.
#define WARPLINE_VALUE(variable) {WARPLINE_ARGUMENT_VALUE, sizeof(variable), &(variable)}
#define WARPLINE_POINTER(index) {WARPLINE_ARGUMENT_POINTER, (index), NULL}
#define WARPLINE_PITCH(index) {WARPLINE_ARGUMENT_PITCH, (index), NULL}

// The view of a typed pointer, which may be const where the memory is only read.
#define WARPLINE_VECTOR(pointer, length) WARPLINE_REGION(pointer, length, 1, 0)
#define WARPLINE_REGION(pointer, rows, cols, pitch) \
    warpline_view_of((uintptr_t)(pointer), sizeof *(pointer), (rows), (cols), (pitch))

static inline warpline_view warpline_view_of(uintptr_t address, size_t element_size, size_t rows, size_t cols,
                                             size_t pitch) {
    warpline_view view = {(void *)address, element_size, rows, cols, pitch};
    return view;
}

// This many threads or a few more, in blocks of 256.
static inline warpline_shape warpline_threads(size_t count) {
    warpline_shape shape = {{count / 256 + (count % 256 != 0), 1, 1}, {256, 1, 1}, 0};
    return shape;
}
