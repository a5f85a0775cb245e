// A graph of empty tasks with StarPU's implicit dependencies.

#include <starpu.h>

#include "graphs.h"

static void nothing(void *buffers[], void *argument) { (void)buffers, (void)argument; }

static void count(void *buffers[], void *argument) {
    (void)argument;
    ++*(uint64_t *)STARPU_VARIABLE_GET_PTR(buffers[0]);
}

int main(int argc, char **argv) {
    static starpu_data_handle_t handles[MOST_DATA];
    static struct starpu_codelet codelets[5];
    plan(argc > 1 ? argv[1] : "");
    if (starpu_init(NULL)) return 1;
    for (int x = 0; x < MOST_DATA; x++)
        starpu_variable_data_register(&handles[x], STARPU_MAIN_RAM, (uintptr_t)values[x], 8);
    for (int buffers = 0; buffers < 5; buffers++)
        codelets[buffers] = (struct starpu_codelet){.cpu_funcs = {buffers ? count : nothing},
                                                    .nbuffers = buffers,
                                                    .modes = {STARPU_RW, STARPU_R, STARPU_R, STARPU_R}};

    double began = now();
    for (long index = 0; index < tasks; index++) {
        Step step = steps[index % round_len];
        struct starpu_task *task = starpu_task_create();
        task->cl = &codelets[step.count];
        for (int buffer = 0; buffer < step.count; buffer++) task->handles[buffer] = handles[step.data[buffer]];
        if (starpu_task_submit(task)) return 1;
    }
    starpu_task_wait_for_all();
    double seconds = now() - began;

    for (int x = 0; x < MOST_DATA; x++) starpu_data_unregister(handles[x]);
    starpu_shutdown();
    return report(seconds);
}
