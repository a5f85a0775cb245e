"""CUDA kernels as tasks."""

from types import SimpleNamespace

import numpy as np
import pytest
import warpline
from warpline.tasks import Kernel, Runtime, Sum, Write

SOURCE = """
// __global__ void chain(float commented) {
extern "C" __global__ void chain(unsigned* x, unsigned step) { *x = 3 * *x + step; }

extern "C" __global__ void __launch_bounds__(32) numbers(
    double out[], signed char a, unsigned short b, int c, long long d, size_t e, /* 32 bits */ float f,
    const double g, bool h, float2 z
) {
    double all[] = {(double)a, (double)b, (double)c, (double)d, (double)e, f, g, (double)h, z.x, z.y};
    for (int i = 0; i < 10; i++) out[i] = all[i];
}

extern "C" __global__ void add(const float* __restrict__ x, float* total) { atomicAdd(total, x[threadIdx.x]); }

extern "C" __global__ void fill(int* x, size_t pitch, int value) { x[blockIdx.y * pitch + threadIdx.x] = value; }
"""


def chain_on_cpu(x, step):
    x[...] = 3 * x + step


def numbers_on_cpu(out, *values):
    out[:] = [*values[:-1], values[-1].real, values[-1].imag]


chain = Kernel(SOURCE, "chain", cpu=chain_on_cpu)
numbers = Kernel(SOURCE, "numbers", modes={"out": Write}, cpu=numbers_on_cpu)
NUMBERS = (-128, 65535, np.int8(-3), -(2**40), 2**63, 2, np.float32(0.5), True, 1 - 2j)


@pytest.fixture
def rt(device):
    with Runtime(device) as runtime:
        yield runtime


def chained(steps):
    x = 0
    for step in steps:
        x = (3 * x + step) % 2**32
    return x


def test_kernels_keep_their_order_on_any_place(rt):
    x, on_cpu = rt.zeros(1, np.uint32), chain.options(place="cpu")
    for step in range(1000):
        (on_cpu if step % 100 == 0 else chain)((1,), 1, (x, step))
    assert x.item() == chained(range(1000))


def test_kernels_can_be_recorded(rt):
    x = rt.zeros(1, np.uint32)
    rt.record(lambda: [chain(1, 1, (x, step)) for step in range(5)]).replay(3)
    assert x.item() == chained([*range(5)] * 3)


def test_numbers_get_the_types_that_the_source_declares(rt):
    numbers(1, 1, (out := rt.zeros(10), *NUMBERS))
    assert out.numpy().tolist() == [*NUMBERS[:-1], 1, -2]


@pytest.mark.parametrize(
    ("index", "value", "error"),
    [
        (0, 128, OverflowError),
        (1, -1, OverflowError),
        (1, 65536, OverflowError),
        (2, 1.0, TypeError),
        (3, 2**63, OverflowError),
        (5, 1e300, OverflowError),
        (5, np.complex64(1j), TypeError),
        (6, "1", TypeError),
        (7, 2, TypeError),
    ],
)
def test_a_number_that_does_not_fit_is_refused_by_name(index, value, error):
    values = [*NUMBERS[:index], value, *NUMBERS[index + 1 :]]
    with pytest.raises(error, match=f"`{'abcdefgh'[index]}` .* of kernel `numbers`"):
        numbers(1, 1, (Runtime("cpu").zeros(10), *values))


def test_a_wrong_call_is_refused_at_once():
    rt = Runtime("cpu")
    x = rt.zeros((2, 2), np.uint32)
    for error, message, arguments in [
        (TypeError, r"takes \(x, step\), and got 1", (1, 1, (x,))),
        (TypeError, "points to uint32, and the data is float64", (1, 1, (rt.zeros(1), 0))),
        (TypeError, "must be Data", (1, 1, (np.zeros(1, np.uint32), 0))),
        (ValueError, "gaps", (1, 1, (x[:, 1], 0))),
        (ValueError, "grid", (-1, 1, (x, 0))),
        (ValueError, "block", (1, (1, 1, 1, 1), (x, 0))),
    ]:
        with pytest.raises(error, match=message):
            chain(*arguments)
    with pytest.raises(warpline.DeviceError, match="needs a GPU"):
        Kernel(SOURCE, "chain")(1, 1, (x, 0))


def test_a_kernel_that_is_not_understood_is_refused():
    for message, options in [
        ("0 times", {"name": "missing"}),
        ("`real x` is not understood", {"signature": "real x"}),
        ("not understood", {"signature": "float** x"}),
        ("not understood", {"signature": "unsigned int"}),
        ("not understood", {"signature": "long double x"}),
        ("at most 16", {"signature": ", ".join(f"int a{i}" for i in range(17))}),
        ("`modes`", {"modes": {"step": Write}}),
        ("`pitches`", {"pitches": {"step": "x"}}),
    ]:
        with pytest.raises(ValueError, match=message):
            Kernel(SOURCE, **{"name": "chain"} | options)
    with pytest.raises(ValueError, match="options"):
        Kernel(SimpleNamespace(code=SOURCE, name="chain", options=("-DX",)))


def test_a_kernel_can_reduce(rt):
    add = Kernel(SOURCE, "add", modes={"total": Sum}, cpu=lambda x, to: np.add(to, x.sum(), out=to))
    total = rt.zeros((), np.float32)
    for chunk in rt.array(np.arange(100, dtype=np.float32)).chunks(10):
        add(1, 10, (chunk, total))
    assert total.item() == 4950


def test_a_kernel_gets_the_pitch_of_a_tile(rt):
    fill = Kernel(SOURCE, "fill", pitches={"pitch": "x"}, cpu=lambda x, value: x.fill(value))
    x = rt.array(np.zeros((4, 6), np.int32))
    for i, row in enumerate(x.tiles(2, 3)):
        for j, tile in enumerate(row):
            fill((1, 2), 3, (tile, 2 * i + j))
    assert np.array_equal(x, np.kron([[0, 1], [2, 3]], np.ones((2, 3))))


@pytest.mark.cuda
def test_a_kernel_comes_from_cupy_or_from_ptx():
    import cupy

    ptx = b""".version 7.0\n.target sm_70\n.address_size 64
        .visible .entry put(.param .u64 x, .param .u32 value) {
            .reg .u64 a; .reg .u32 v;
            ld.param.u64 a, [x]; ld.param.u32 v, [value]; st.u32 [a], v; ret;
        }"""
    x = Runtime("cuda:0").zeros(1, np.uint32)
    Kernel(ptx, "put", signature="unsigned* x, unsigned value")(1, 1, (x, 5))
    Kernel(cupy.RawKernel(SOURCE, "chain"))(1, 1, (x, 2))
    assert x.item() == 17


@pytest.mark.cuda
def test_a_kernel_that_cannot_be_launched_fails_its_task():
    rt = Runtime("cuda:0")
    for message, kernel, block in [
        ("undefined", Kernel(SOURCE + "__device__ int f() { return oops; }", "chain"), 1),
        ("chain", Kernel(SOURCE, "chain", signature="unsigned* x, size_t step"), 1),
        ("chain", chain, 4096),
    ]:
        kernel(1, block, (rt.zeros(1, np.uint32), 0))
        with pytest.raises(warpline.DeviceError, match=message):
            rt.wait()
