"""Living in somebody's process: its libraries, threads, signals and forks."""

import pytest

FORKING = """
    import os, sys
    import numpy as np, warpline

    def in_child(work):
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            try:
                work()
            except warpline.DeviceError as error:
                print(error)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0

    a, b = np.eye(700) * 4, np.ones(700)
"""


def test_importing_and_small_jobs_load_nothing_of_cudas(script):
    assert script("""
        import os, sys, numpy

        threads = len(os.listdir("/proc/self/task"))
        import warpline

        print(len(os.listdir("/proc/self/task")) - threads, "torch" in sys.modules)
        warpline.solve(numpy.eye(300), numpy.ones(300))
        print([line for line in open("/proc/self/maps") if "libcu" in line or "libnv" in line])
    """) == ["0 False", "[]"]


@pytest.mark.parametrize("torch_first", [True, False])
def test_the_libraries_are_those_of_pytorchs_wheels(script, torch_device, torch_first):
    program = """
        import sys
        if sys.argv[2] == "True":
            import torch
        import numpy, warpline

        found = warpline.cuda_libraries()
        warpline.solve(numpy.eye(300), numpy.ones(300), device=sys.argv[1], precision="mixed")
        import torch

        torch.linalg.cholesky(torch.eye(300, device=sys.argv[1]) @ torch.eye(300, device=sys.argv[1]))
        mapped = {line.split()[-1] for line in open("/proc/self/maps")}
        for name in ("cublas", "cusolver", "nvrtc"):
            copies = [path for path in mapped if f"/lib{name}.so" in path]
            print("/site-packages/nvidia/" in found[name], copies == [found[name]])
    """
    assert script(program, torch_device, torch_first) == ["True True"] * 3


@pytest.mark.cuda
def test_pytorchs_context_is_shared_and_stays_current(script):
    assert script("""
        import ctypes, numpy, torch, warpline

        driver = ctypes.CDLL("libcuda.so.1")
        def current():
            driver.cuCtxGetCurrent(ctypes.byref(context := ctypes.c_void_p()))
            return context.value

        torch.ones(1, device="cuda")
        theirs = current()
        taken = torch.from_dlpack(warpline.upload([numpy.ones(9)], "cuda")[0])
        owner, address = ctypes.c_void_p(), ctypes.c_uint64(taken.data_ptr())
        driver.cuPointerGetAttribute(ctypes.byref(owner), 1, address)
        warpline.solve(numpy.eye(9), numpy.ones(9), device="cuda")
        del taken
        warpline.empty_cache()
        print(owner.value == theirs == current(), torch.ones(2, device="cuda").sum().item())
    """) == ["True 2.0"]


def test_other_threads_run_during_work(device, script):
    """No thread is made to give the GIL up, so the other runs only if the call does."""
    program = """
        import sys, threading, time
        import numpy as np, safetensors.numpy, warpline

        device, path, turns = sys.argv[1], sys.argv[0] + ".safetensors", 0
        a = np.eye(2000)
        safetensors.numpy.save_file({str(i): a for i in range(4)}, path)
        factor = warpline.cholesky(a, device=device)
        sys.setswitchinterval(1000)

        def count():
            global turns
            while True:
                turns += 1
                time.sleep(1e-5)

        threading.Thread(target=count, daemon=True).start()
        for call in [
            lambda: warpline.solve(a, a, device=device),
            lambda: warpline.cholesky(a, device=device),
            lambda: warpline.logdet(a, device=device),
            lambda: warpline.matmul(a, a, device=device),
            lambda: factor.solve(a),
            lambda: warpline.lu(a, device=device),
            lambda: warpline.inv(a, device=device),
            lambda: warpline.load(path, device),
            lambda: warpline.upload([a] * 4, device),
        ]:
            before = turns
            call()
            print(turns > before)
    """
    assert script(program, device) == ["True"] * 9


@pytest.mark.parametrize("call", ["solve", "mixed", "cholesky", "lu", "matmul", "factor", "upload"])
def test_ctrl_c_stops_the_work_and_harms_nothing(accelerator, script, call):
    """The device gets less than it does for the whole job."""
    program = """
        import os, signal, sys, threading, time
        import numpy as np, warpline

        device, call = sys.argv[1:]
        a = np.eye(4000 if "sim" in device else 32000)
        factor, runtime = warpline.cholesky(a, device=device), warpline._runtimes.runtime(device, None, None)
        work, whole = {
            "solve": (lambda: warpline.solve(a, a[0], device=device), a.nbytes / 2),
            "mixed": (lambda: warpline.solve(a, a[0], device=device, precision="mixed"), a.nbytes / 2),
            "cholesky": (lambda: warpline.cholesky(a, device=device), a.nbytes / 2),
            "lu": (lambda: warpline.lu(a, device=device), a.nbytes),
            "matmul": (lambda: warpline.matmul(a, a, device=device), 2 * a.nbytes),
            "factor": (lambda: factor.solve(a), a.nbytes),
            "upload": (lambda: warpline.upload([a[:20]] * 10_000, device), a[:20].nbytes * 10_000),
        }[call]
        before = runtime.bytes_to_device()

        def press():
            while runtime.bytes_to_device() == before:
                time.sleep(1e-4)
            os.kill(os.getpid(), signal.SIGINT)

        # A shell's background job starts with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=press).start()
        try:
            work()
        except KeyboardInterrupt:
            print(runtime.bytes_to_device() - before < whole)
        print(factor.solve(a[1])[:2], warpline.solve([[2]], [1], device=device), a.sum() == len(a))
    """
    assert script(program, accelerator, call) == ["True", "[0. 1.] [0.5] True"]


def test_a_signals_exception_ends_work_on_the_cpu(script):
    """The product alone would outlast the test."""
    assert script("""
        import signal, numpy as np, warpline

        def ring(*_):
            raise TimeoutError

        a = np.zeros((40_000, 40_000), np.float32)
        signal.signal(signal.SIGALRM, ring)
        signal.alarm(1)
        try:
            warpline.matmul(a, a[:, :20_000], device="cpu", threads=1)
        except TimeoutError:
            print(warpline.matmul([2], [3], device="cpu", threads=1))
    """) == ["6.0"]


def test_a_handler_that_raises_nothing_lets_the_work_go_on(script):
    assert script("""
        import signal, numpy as np, warpline

        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        print(warpline.solve(2 * np.eye(3000), np.ones(3000), device="cpu").sum().round())
        signal.setitimer(signal.ITIMER_REAL, 0)
    """) == ["1500.0"]


def test_a_forked_child_works_and_uses_what_the_parent_made(script):
    lines = script(
        FORKING
        + """
    factor, (tensor,) = warpline.cholesky(a), warpline.upload([b], "cpu")

    def work():
        print(warpline.solve(a, b)[0], factor.solve(b)[0], tensor.numpy().sum())
        warpline.empty_cache()

    in_child(lambda: (work(), in_child(work)))
    work()
    """
    )
    assert lines == ["0.25 0.25 700.0"] * 3


def test_a_forked_child_uses_the_parents_lu(script):
    program = """
    factor = warpline.lu(np.roll(a, 1, 0))

    def work():
        print(factor.solve(np.arange(700))[:2], factor.sign, factor.inv()[0, 1], factor.device)

    work()
    in_child(lambda: (work(), in_child(work)))
    work()
    """
    assert script(FORKING + program) == ["[0.25 0.5 ] -1.0 0.25 cpu"] * 4


def test_a_child_is_told_that_an_lu_is_on_its_parents_device(script, accelerator):
    program = """
    factor = warpline.lu(a, device=sys.argv[1])
    in_child(lambda: factor.solve(b))
    print(factor.solve(b)[0], factor.device)
    """
    refusal, after = script(FORKING + program, accelerator)
    assert "forked child cannot use" in refusal
    assert after == f"0.25 {accelerator}"


def test_a_forked_child_may_use_a_device_that_the_parent_had_not(script, accelerator):
    program = """
    warpline.solve(a, b)
    in_child(lambda: print(warpline.solve(a, b, device=sys.argv[1])[0]))
    """
    assert script(FORKING + program, accelerator) == ["0.25"]


def test_a_child_is_told_that_its_parent_had_used_a_gpu(script, accelerator):
    program = """
    device = sys.argv[1]
    factor, (tensor,) = warpline.cholesky(a, device=device), warpline.upload([b], device)
    in_child(lambda: warpline.solve(a, b))
    in_child(lambda: warpline.upload([b], device))
    in_child(lambda: in_child(warpline.gpus))
    in_child(lambda: factor.solve(b))
    in_child(tensor.__dlpack__)
    in_child(lambda: print(warpline.solve(a, b, device="cpu")[0]))
    print(factor.solve(b)[0], tensor.numpy().sum())
    """
    lines = script(FORKING + program, accelerator)
    assert all("forked" in line and "'spawn'" in line for line in lines[:3]), lines
    assert all("forked child cannot use" in line for line in lines[3:5]), lines
    assert lines[5:] == ["0.25", "0.25 700.0"]


@pytest.mark.cuda
def test_a_child_is_told_also_if_it_was_pytorch_that_used_the_gpu(script):
    program = """
    import torch
    torch.ones(1, device="cuda")
    in_child(lambda: warpline.solve(a, b, device="cuda"))
    """
    assert "forked" in script(FORKING + program)[0]
    imported_late = """
        import os, torch
        torch.ones(1, device="cuda")
        if os.fork() == 0:
            import warpline
            try:
                warpline.solve([[1]], [1], device="cuda")
            except warpline.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "fork" in script(imported_late)[0]


def test_python_ends_cleanly_with_everything_alive(script, device):
    program = """
        import sys, threading, numpy as np, warpline

        device, a = sys.argv[1], np.eye(900)
        kept = warpline.cholesky(a, device=device), warpline.upload([a] * 70, device)[0].__dlpack__()
        started = threading.Event()

        def solve_for_ever():
            while True:
                warpline.solve(a, a, device=device)
                started.set()

        threading.Thread(target=solve_for_ever, daemon=True).start()
        print(started.wait())
    """
    assert script(program, device) == ["True"]


def test_threads_do_not_pile_up_and_can_be_given_back(script):
    counts = script("""
        import os, time, numpy as np, warpline

        def threads():
            return len(os.listdir("/proc/self/task"))

        before = threads()
        for budget in range(1, 50):
            warpline.logdet(np.eye(3), device="cpu", device_memory=budget, threads=1)
        print(threads() - before)
        warpline.empty_cache()
        while threads() > before:
            time.sleep(0.01)
    """)
    assert 0 < int(counts[0]) < 12
