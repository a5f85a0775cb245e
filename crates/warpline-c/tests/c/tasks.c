// Bodies, failures, reductions, recordings and traces.

#include <pthread.h>
#include <stdatomic.h>

#include "test.h"

static int return_seven(void *context, const warpline_view *views) { return 7; }
static int wait_in_body(void *context, const warpline_view *views) { return warpline_wait(rt); }

static void a_failure_has_its_message_and_spreads_only_to_dependents(void) {
    warpline_data x = zeros(1), y = zeros(1);
    int value;
    OK(on_cpu(x, WARPLINE_UPDATE, refuse, "out of \xff ideas"));
    OK(add(x, 1)), OK(add(y, 1));
    FAILS(warpline_data_read(x, WARPLINE_VECTOR(&value, 1)), WARPLINE_TASK_FAILED, "task `mine` failed: out of");
    EXPECT(value_of(y) == 1);
    OK(on_cpu(y, WARPLINE_READ, return_seven, NULL));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "returned 7");
    OK(on_cpu(y, WARPLINE_READ, wait_in_body, NULL));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "cannot wait");
    OK(warpline_data_release(x)), OK(warpline_data_release(y));
}

static void a_host_access_that_fails_poisons_what_it_writes(void) {
    warpline_access x = {zeros(1), WARPLINE_UPDATE};
    int five = 5;
    OK(warpline_host(rt, &x, 1, add_on_cpu, &five));
    EXPECT(value_of(x.data) == 5);
    FAILS(warpline_host(rt, &x, 1, refuse, "halfway"), WARPLINE_TASK_FAILED, "halfway");
    FAILS(warpline_data_read(x.data, WARPLINE_VECTOR(&five, 1)), WARPLINE_TASK_FAILED, "halfway");
    OK(warpline_data_release(x.data));
}

static void count_release(void *count) { ++*(atomic_int *)count; }

static void a_context_is_released_once_whether_its_task_runs_or_is_skipped_or_refused(void) {
    atomic_int releases = 0;
    warpline_access x = {zeros(1), WARPLINE_UPDATE};
    warpline_task task = {.accesses = &x, .access_count = 1, .cpu = return_seven, .gpu = return_seven,
                          .context = &releases, .release = count_release};
    OK(warpline_submit(rt, &task)), OK(warpline_submit(rt, &task));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "returned 7");
    EXPECT(releases == 2);
    FAILS(warpline_submit((warpline_runtime){0}, &task), WARPLINE_BAD_HANDLE, "runtime handle is null");
    task.place = WARPLINE_ON_DEVICE(99);
    FAILS(warpline_submit(rt, &task), WARPLINE_INVALID, "no device 99");
    EXPECT(releases == 4);
    OK(warpline_data_release(x.data));
}

static int fail_with_object(void *context, const warpline_view *views) {
    return warpline_fail_with("mine", memcpy(malloc(3), "hi", 3), free);
}

static void a_bodys_own_error_comes_back_only_to_those_who_know_its_kind(void) {
    OK(warpline_submit(rt, &(warpline_task){.cpu = fail_with_object}));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "mine");
    EXPECT(!warpline_error_cause(count_release) && !strcmp(warpline_error_cause(free), "hi"));
}

static void a_task_that_is_described_wrongly_is_refused(void) {
    warpline_data x = zeros(1);
    warpline_kernel kernel;
    OK(warpline_kernel_from_source("add", ADD_SOURCE, &kernel));
    warpline_access both[] = {{x, WARPLINE_READ}, {x, WARPLINE_WRITE}}, odd = {x};
    warpline_argument many[17], second = WARPLINE_POINTER(1);
    for (int i = 0; i < 17; i++) many[i] = (warpline_argument)WARPLINE_POINTER(0);
    const warpline_shape one = warpline_threads(1);
    const struct { warpline_task task; const char *text; } cases[] = {
        {{0}, "needs `cpu`, `gpu` or `call`"},
        {{.cpu = return_seven, .access_count = 1}, "accesses is null"},
        {{.cpu = return_seven, .accesses = both, .access_count = 2}, "overlapping"},
        {{.cpu = return_seven, .accesses = &odd, .access_count = 1}, "0 is not a valid warpline_mode"},
        {{.cpu = return_seven, .place = -5}, "-5 is not a valid warpline_place"},
        {{.cpu = return_seven, .context_size = 8}, "context is null"},
        {{.cpu = return_seven, .name = "\xff"}, "not UTF-8"},
        {{.gpu = return_seven, .place = WARPLINE_ON_CPU}, "no body that can run on the CPU"},
        {{.gpu = return_seven, .call = {kernel, one}}, "both"},
        {{.call = {kernel}}, "no threads"},
        {{.accesses = both, .access_count = 1, .call = {kernel, one, &second, 1}}, "names access 1"},
        {{.accesses = both, .access_count = 1, .call = {kernel, one, many, 17}}, "at most 16"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) FAILS(warpline_submit(rt, &cases[i].task), WARPLINE_INVALID, cases[i].text);
    FAILS(warpline_submit(rt, NULL), WARPLINE_INVALID, "task is null");
    FAILS(warpline_gpu_launch(&cases[9].task.call), WARPLINE_NOT_ALLOWED, "not in a GPU body");
    EXPECT(counter("tasks") == 0);
    OK(warpline_data_release(x)), OK(warpline_kernel_release(kernel));
}

static int add_in_gpu_body(void *kernel, const warpline_view *x) {
    int amount = 2;
    void *stream, *workspace;
    warpline_device current;
    EXPECT(warpline_device_current(&current) && current == device);
    warpline_argument arguments[] = {WARPLINE_VALUE(x->data), WARPLINE_PITCH(0), WARPLINE_VALUE(x->rows),
                                     WARPLINE_VALUE(x->cols), WARPLINE_VALUE(amount)};
    OK(warpline_gpu_workspace(100, &workspace)), OK(warpline_gpu_stream(&stream));
    EXPECT(stream && workspace);
    return warpline_gpu_launch(&(warpline_call){*(warpline_kernel *)kernel, {{1}, {32}}, arguments, 5});
}

static int set_status(void *kernel, const warpline_view *views) {
    warpline_view word = {NULL, sizeof(int), 1, 1, 1};
    OK(warpline_gpu_status((int **)&word.data));
    return add_in_gpu_body(kernel, &word);
}

static void a_gpu_body_launches_and_a_bad_launch_fails_its_task_by_name(void) {
    if (!HAS_GPU) return;
    warpline_kernel kernel, broken;
    warpline_access x = {zeros(1), WARPLINE_UPDATE};
    OK(warpline_kernel_from_source("add", ADD_SOURCE, &kernel));
    OK(warpline_kernel_from_source("broken", "not CUDA", &broken));
    warpline_task task = {.accesses = &x, .access_count = 1, .gpu = add_in_gpu_body, .context = &kernel};
    for (int i = 0; i < 500; i++) OK(warpline_submit(rt, &task)), OK(add(x.data, 1));
    EXPECT(value_of(x.data) == 1500);
    task.gpu = set_status;
    OK(warpline_submit(rt, &task));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "status word is 2");
    OK(warpline_submit(rt, &(warpline_task){.call = {kernel, warpline_threads(1)}}));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "task `add` failed: kernel `add` takes arguments of");
    OK(warpline_submit(rt, &(warpline_task){.call = {broken, warpline_threads(1)}}));
    OK(warpline_kernel_release(broken));
    FAILS(warpline_wait(rt), WARPLINE_TASK_FAILED, "does not compile");
    OK(warpline_data_release(x.data)), OK(warpline_kernel_release(kernel));
}

static int add_in_children(void *x, const warpline_view *views) {
    for (int i = 0; i < 10; i++) OK(add(*(warpline_data *)x, 1));
    return 0;
}

static int twice(void *context, const warpline_view *x) { return *(int *)x->data *= 2, 0; }

static void children_come_before_what_follows_their_parent(void) {
    warpline_data x = zeros(1);
    OK(on_cpu(x, WARPLINE_UPDATE, add_in_children, &x));
    OK(on_cpu(x, WARPLINE_UPDATE, twice, NULL));
    EXPECT(value_of(x) == 20);
    OK(warpline_data_release(x));
}

static void *contribute(void *access) {
    for (int i = 1; i <= 100; i++) OK(add_in_mode(*(warpline_access *)access, i));
    return NULL;
}

static void threads_submit_sums_and_commuting_updates_at_once(void) {
    warpline_data x = zeros(1);
    warpline_access accesses[] = {{x, WARPLINE_REDUCE, warpline_sum_of(WARPLINE_I32)}, {x, WARPLINE_COMMUTE}};
    pthread_t threads[4];
    OK(add(x, 1));
    for (int i = 0; i < 4; i++) EXPECT(!pthread_create(&threads[i], NULL, contribute, &accesses[i % 2]));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    EXPECT(value_of(x) == 1 + 4 * 5050);
    accesses[0].reduction = warpline_sum_of(WARPLINE_F64);
    FAILS(add_in_mode(accesses[0], 1), WARPLINE_INVALID, "reduction");
    accesses[0].reduction = warpline_min_of(WARPLINE_COMPLEX_F32);
    FAILS(add_in_mode(accesses[0], 1), WARPLINE_BAD_HANDLE, "reduction handle is null");
    OK(warpline_data_release(x));
}

typedef struct { int value, index, count; } Best;

static int keep_best(void *context, void *into, const void *from, size_t count) {
    Best *best = into;
    for (const Best *other = from; count--; best++, other++) {
        int total = best->count + other->count;
        if (other->value > best->value) *best = *other;
        best->count = total;
    }
    return 0;
}

static int offer(void *best, const warpline_view *views) {
    for (size_t col = 0; col < views->cols; col++) keep_best(NULL, (Best *)views->data + col * views->pitch, best, 1);
    return 0;
}

static void a_reduction_of_ones_own_combines_structs(void) {
    atomic_int releases = 0;
    Best none = {-1, -1, 0}, best[4];
    warpline_data all;
    warpline_access row = {.mode = WARPLINE_REDUCE};
    OK(warpline_reduction_create(&none, sizeof none, keep_best, &releases, count_release, &row.reduction));
    OK(warpline_data_zeros(rt, sizeof none, 2, 2, &all));
    OK(warpline_data_part(all, 1, 1, 0, 2, &row.data));
    for (int i = 0; i < 50; i++) {
        Best mine = {i * 7 % 50, i, 1};
        OK(warpline_submit(rt, &(warpline_task){.accesses = &row, .access_count = 1, .cpu = offer, .context = &mine,
                                                .context_size = sizeof mine,
                                                .place = i % 2 && !HAS_GPU ? place : WARPLINE_ON_CPU}));
    }
    OK(warpline_reduction_release(row.reduction));
    OK(warpline_data_read(all, WARPLINE_REGION(best, 2, 2, 2)));
    EXPECT(!memcmp(best, (Best[]){{0, 0, 0}, {49, 7, 50}, {0, 0, 0}, {49, 7, 50}}, sizeof best));
    OK(warpline_data_release(all)), OK(warpline_data_release(row.data));
    OK(warpline_runtime_release(rt));
    EXPECT(releases == 1);
    OK(warpline_runtime_create(NULL, &rt));
}

static int count_down(void *both) { return add(((warpline_data *)both)[0], -1) || add(((warpline_data *)both)[1], 3); }
static int give_up(void *both) { return count_down(both), warpline_wait(rt); }

static void a_recording_runs_only_when_it_is_replayed(void) {
    warpline_data both[] = {zeros(1), zeros(1)};
    warpline_graph graph;
    FAILS(warpline_graph_record(rt, give_up, both, &graph), WARPLINE_NOT_ALLOWED, "a recording cannot wait");
    OK(warpline_graph_record(rt, count_down, both, &graph));
    OK(add(both[0], 25));
    EXPECT(value_of(both[1]) == 0);
    OK(warpline_graph_replay(graph, 5));
    EXPECT(value_of(both[1]) == 15);
    OK(warpline_graph_replay_while(graph, both[0], 1000));
    OK(warpline_graph_write_dot(graph, "graph.dot"));
    OK(warpline_graph_release(graph));
    EXPECT(value_of(both[0]) == 0 && value_of(both[1]) == 75 && !remove("graph.dot"));
    OK(warpline_data_release(both[0])), OK(warpline_data_release(both[1]));
}

static bool has(const char *path, const char *text) {
    static char contents[1 << 16];
    FILE *file = fopen(path, "r");
    contents[fread(contents, 1, sizeof contents - 1, file)] = 0;
    return !fclose(file) && !remove(path) && strstr(contents, text);
}

static void a_wrong_path_loses_no_trace(void) {
    FAILS(warpline_write_trace(rt, NULL, NULL), WARPLINE_INVALID, "tracing");
    OK(warpline_runtime_release(rt));
    OK(warpline_runtime_create(&(warpline_settings){.devices = devices, .trace = true, .threads = 1}, &rt));
    warpline_data x = zeros(1);
    OK(add(x, 1)), OK(add(x, 1));
    FAILS(warpline_write_trace(rt, "trace.json", "absent/trace.dot"), WARPLINE_FILE_FAILED, "absent");
    OK(warpline_write_trace(rt, "trace.json", "trace.dot"));
    EXPECT(has("trace.json", "\"name\":\"add\"") && has("trace.dot", "1 -> 2") && counter("tasks") == 2);
    OK(warpline_data_release(x));
}

int main(int argc, char **argv) {
    RUN(a_failure_has_its_message_and_spreads_only_to_dependents);
    RUN(a_host_access_that_fails_poisons_what_it_writes);
    RUN(a_context_is_released_once_whether_its_task_runs_or_is_skipped_or_refused);
    RUN(a_bodys_own_error_comes_back_only_to_those_who_know_its_kind);
    RUN(a_task_that_is_described_wrongly_is_refused);
    RUN(a_gpu_body_launches_and_a_bad_launch_fails_its_task_by_name);
    RUN(children_come_before_what_follows_their_parent);
    RUN(threads_submit_sums_and_commuting_updates_at_once);
    RUN(a_reduction_of_ones_own_combines_structs);
    RUN(a_recording_runs_only_when_it_is_replayed);
    RUN(a_wrong_path_loses_no_trace);
}
