"""Tasks beside the GIL, signals, forks and the interpreter's exit."""

import signal
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np, warpline
from warpline.tasks import Kernel, Runtime, Update, task

@task(views="cupy")
def count(x: Update):
    x += 1

@task(views="cupy")
def call(x: Update, function):
    function()

device = sys.argv[1]
# A job that a shell has started in the background ignores this signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def run(source, device):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(source), device]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def printed(source, device):
    done = run(source, device)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout.splitlines()


def test_the_interpreter_exits_only_after_the_tasks_in_flight(device):
    program = """
        x = Runtime(device).zeros(1)
        for step in range(20):
            call(x, lambda step=step: time.sleep(0.01) or print(step))
    """
    assert printed(program, device) == [str(step) for step in range(20)]


@pytest.mark.parametrize("ending", ["", "del x"])
def test_a_failure_that_nobody_waits_for_is_printed_and_fails_the_process(device, ending):
    program = f"""
        x = Runtime(device).zeros(1)
        call(x, lambda: time.sleep(0.05) or 1 / 0)
        {ending}
        print("the end")
    """
    done = run(program, device)
    assert (done.returncode, done.stdout) == (1, "the end\n")
    assert done.stderr.count("ZeroDivisionError") == 1
    assert "<lambda>" in done.stderr


def test_the_interpreter_exits_only_after_the_kernels_in_flight(device):
    program = """
        source = 'extern "C" __global__ void idle(double* x, int fails) {}'
        idle = Kernel(source, "idle", cpu=lambda x, fails: fails or None)
        x = Runtime(device).zeros(1)
        for _ in range(5000):
            idle(1, 1, (x, 0))
        # No GPU has blocks of this size.
        idle(1, 4096, (x, 1))
    """
    done = run(program, device)
    assert done.returncode == 1
    assert "nothing waited" in done.stderr
    assert "task `idle`" in done.stderr


def test_a_body_gets_the_gil_from_a_thread_that_waits_in_any_way(device):
    program = """
        # No thread now loses the GIL unless it releases it.
        sys.setswitchinterval(1e3)
        rt, array = Runtime(device, window=4), np.zeros(1)
        x = rt.zeros(1)
        for _ in range(100):
            count(x)
        print(x.item())
        count(x)
        rt.wait()
        graph = rt.record(count.options(place="cpu"), x)
        graph.replay(100)
        with rt.borrow(array) as borrowed:
            count(borrowed)
        print(x.item(), array[0])
        call(x, lambda: print("last"))
        del rt, x, graph, borrowed
    """
    assert printed(program, device) == ["100.0", "201.0 1.0", "last"]


def test_threads_share_a_runtime(device):
    program = """
        x = Runtime(device, window=16).zeros(1)

        def work():
            for _ in range(50):
                for _ in range(10):
                    count(x)
                x.numpy()

        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        print(x.item())
    """
    assert printed(program, device) == ["2000.0"]


def test_a_dropped_runtime_ends_its_threads(device):
    program = """
        def ours():
            names = [open(f"/proc/self/task/{it}/comm").read() for it in os.listdir("/proc/self/task")]
            return [name for name in names if name.startswith("warpline")]

        for _ in range(5):
            with Runtime(device) as rt:
                count(rt.zeros(1))
        print(bool(ours()))
        del rt
        # A thread that has been joined may be listed a moment longer.
        time.sleep(0.5)
        print(ours())
    """
    assert printed(program, device) == ["True", "[]"]


@pytest.mark.parametrize("wait", ["rt.wait()", "x.numpy()", "while True: count(x)"])
def test_ctrl_c_ends_a_wait_and_leaves_the_runtime_usable(device, wait):
    program = f"""
        rt, go = Runtime(device, window=4), threading.Event()
        call(x := rt.zeros(1), go.wait)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        try:
            {wait}
        except KeyboardInterrupt:
            go.set()
        x[...] = 7
        print(x.item())
    """
    assert printed(program, device) == ["7.0"]


@pytest.mark.parametrize("block", ["if True", "with rt", "with rt.borrow(np.ones(1)) as x"])
def test_ctrl_c_ends_a_program_without_its_queued_bodies(device, block):
    program = f"""
        rt = Runtime(device)
        x = rt.zeros(1)
        {block}:
            for _ in range(5000):
                call(x, lambda: time.sleep(0.1))
            signal.raise_signal(signal.SIGINT)
    """
    done = run(program, device)
    assert done.returncode == -signal.SIGINT
    assert done.stderr.endswith("KeyboardInterrupt\n")


def test_a_forked_child_is_refused_its_parents_runtime_and_can_make_its_own():
    program = """
        rt, started, go = Runtime("cpu"), threading.Event(), threading.Event()
        call(x := rt.zeros(1), lambda: started.set() or go.wait() and None)
        started.wait()
        if (child := os.fork()) == 0:
            for use in (rt.wait, x.numpy, lambda: count(x)):
                try:
                    use()
                except warpline.DeviceError as error:
                    print("forked child" in str(error))
            del rt, x
            count(y := Runtime("cpu").zeros(1))
            print(y.item())
            sys.exit()
        print(os.waitpid(child, 0)[1])
        go.set()
    """
    assert printed(program, "cpu") == ["True", "True", "True", "1.0", "0"]


def test_a_producer_of_large_data_stays_near_its_tasks():
    program = """
        with Runtime("cpu", threads=1) as rt:
            for _ in range(200):
                call(rt.array(np.ones(1 << 20)), lambda: time.sleep(0.02))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(printed(program, "cpu")[0]) < 500 << 10
