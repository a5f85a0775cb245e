"""Tasks beside the streams and the kernels of CuPy, PyTorch and Triton."""

import ctypes
import threading

import numpy as np
import pytest
import torch
from warpline.tasks import Kernel, Read, Runtime, Update, Write, task

pytestmark = pytest.mark.cuda

SOURCE = """extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }"""
# Keeps a stream busy for about 50 ms.
CYCLES = 100_000_000


@pytest.fixture
def rt():
    with Runtime("cuda:0") as runtime:
        yield runtime


@task(views="torch")
def increment(x: Update):
    torch.cuda._sleep(CYCLES // 10)
    x += 1


def test_raw_kernels_triton_pytorch_and_kernel_tasks_keep_their_order(rt):
    import cupy
    import triton
    import triton.language as tl

    @triton.jit
    def subtract(x, size: tl.constexpr):
        tl.store(x + tl.arange(0, size), tl.load(x + tl.arange(0, size)) - 3)

    raw = cupy.RawKernel(SOURCE, "twice")

    @task(views="cupy")
    def by_cupy(x: Update):
        raw((1,), (32,), (x,))

    @task(views="torch")
    def by_triton(x: Update):
        subtract[(1,)](x, 32)

    x, kernel, expected = rt.array(np.arange(32, dtype="f4")), Kernel(raw), np.arange(32)
    for _ in range(5):
        increment(x)
        by_cupy(x)
        increment(x)
        by_triton(x)
        kernel(1, 32, (x,))
        expected = ((expected + 1) * 2 + 1 - 3) * 2
    assert np.array_equal(x, expected)


def test_both_libraries_have_the_tasks_stream_and_their_handles_outlive_a_runtime():
    import cupy

    streams = []

    @task(views="cupy")
    def square(x: Update):
        streams.append(
            (cupy.cuda.get_current_stream().ptr, torch.cuda.current_stream().cuda_stream)
        )
        x[...] = cupy.asarray(torch.as_tensor(x @ x) @ torch.eye(8, dtype=torch.float64).cuda())

    for _ in range(3):
        square(x := Runtime("cuda:0").array(2 * np.eye(8)))
        assert np.array_equal(x, 4 * np.eye(8))
    assert all(one == other != 0 for one, other in streams)


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}, {"device_memory": 1024}], ids=str)
def test_a_tensor_that_is_still_being_written_is_copied_afterwards(options):
    rt = Runtime(**{"device": "cuda:0"} | options)
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros((300, 200), device="cuda")
        for value in (1, 2):
            torch.cuda._sleep(CYCLES)
            data = rt.array(x.fill_(value))
            x.fill_(0)
            assert (data.numpy() == value).all()


def test_a_tensor_that_is_still_being_written_is_borrowed_afterwards(rt):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros((4, 8), device="cuda")
        for value in (1, 5):
            torch.cuda._sleep(CYCLES)
            with rt.borrow(x.fill_(value)) as data:
                increment.options(place=0)(data)
                data[0] = -1
            assert x[:, 0].tolist() == [-1] + [value + 1] * 3
    with pytest.raises(ValueError, match="given back"):
        increment(data)


def test_cupys_arrays_are_copied_and_borrowed(rt):
    import cupy

    x = cupy.arange(6.0).reshape(2, 3)
    assert np.array_equal(rt.array(x.T), x.get().T)
    assert rt.array(x[:0]).numpy().shape == (0, 3)
    with rt.borrow(x) as data:
        increment(data[:, 1:])
    assert x.get().tolist() == [[0, 2, 3], [3, 5, 6]]
    with pytest.raises(BufferError, match="contiguous"), rt.borrow(x.T):
        pass
    with pytest.raises(ValueError, match="device"), Runtime("cpu").borrow(x):
        pass


def test_a_body_follows_the_callers_work_on_tensors_that_are_not_its_data(rt):
    weights = torch.zeros(4, device="cuda")

    @task(views="torch")
    def use(y: Write):
        y.copy_(weights)

    for value in (1, 2):
        torch.cuda._sleep(CYCLES)
        weights.fill_(value)
        use(y := rt.zeros(4, torch.float32))
        assert y.numpy().tolist() == [value] * 4


def test_kernels_run_while_a_body_is_blocked(rt):
    started, go = threading.Event(), threading.Event()

    @task(views="torch")
    def block(x: Read):
        started.set()
        assert go.wait(60)

    block(rt.zeros(1))
    started.wait()
    Kernel(SOURCE, "twice")(1, 1, (y := rt.array(np.float32(3)),))
    assert y.item() == 6
    go.set()


def test_kernels_run_while_the_gil_is_held(rt):
    twice, x = Kernel(SOURCE, "twice"), rt.array(np.float32(1))
    twice(1, 1, (x,))
    increment(other := rt.zeros(1))
    rt.wait()
    before = rt.stats()["kernels"]
    increment(other)
    for _ in range(10):
        twice(1, 1, (x,))
    # A PyDLL's functions keep the GIL.
    ctypes.PyDLL(None).sleep(1)
    assert rt.stats()["kernels"] == before + 10
