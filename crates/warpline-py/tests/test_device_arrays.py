"""The arrays of PyTorch, CuPy and JAX in linear algebra."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
import warpline
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from warpline import linalg
from warpline._runtimes import runtime

CUDA = pytest.mark.cuda
UNARY = [linalg.inv, linalg.cholesky, linalg.det, linalg.slogdet, linalg.qr, linalg.eigh]
UNARY += [linalg.eigvalsh, linalg.svd, linalg.svdvals, linalg.pinv, linalg.matrix_rank]
UNARY += [warpline.inv, warpline.slogdet, warpline.logdet]
BINARY = [linalg.solve, linalg.matmul, warpline.solve, warpline.matmul]


@pytest.fixture(
    params=[
        "torch-cpu",
        "jax-cpu",
        *[pytest.param(f"{name}-gpu", marks=CUDA) for name in ("torch", "cupy", "jax")],
    ]
)
def library(request):
    """Has `put` and `get`, to and from the library's arrays."""
    name, place = request.param.split("-")
    if name == "torch":
        device = "cpu" if place == "cpu" else "cuda:0"
        put, get = lambda x: torch.tensor(x, device=device), lambda x: x.numpy(force=True)
    elif name == "cupy":
        import cupy

        put, get = cupy.asarray, cupy.asnumpy
    else:
        put, get = lambda x: jax.device_put(x, jax.devices(place)[0]), np.asarray
    with jax.enable_x64():
        yield SimpleNamespace(put=put, get=get)


def check(library, call, *arrays, **keywords):
    """Compare a call on the library's arrays with that on NumPy's."""
    tensors = [library.put(x) for x in arrays]
    found, expected = call(*tensors, **keywords), call(*arrays, **keywords)
    tolerance = 2e-4 if arrays[0].dtype.char in "fF" else 1e-10
    if isinstance(expected, tuple):
        assert type(found) is type(expected)
    else:
        found, expected = [found], [expected]
    for x, y in zip(found, expected, strict=True):
        assert (type(x), x.device) == (type(tensors[0]), tensors[0].device)
        x = library.get(x)
        assert x.shape == np.shape(y)
        assert x.dtype == getattr(y, "dtype", x.dtype)
        if call in (linalg.qr, linalg.eigh, linalg.svd):
            x, y = abs(x), abs(y)
        assert_allclose(x, y, tolerance, tolerance)


@pytest.mark.parametrize("axes", [(), (2, 3), (0,)])
def test_a_result_is_of_the_same_kind_on_the_same_device(library, axes, dtype, normal):
    q = np.linalg.qr(normal((*axes, 5, 5), np.result_type(dtype, float))).Q
    a = (q * np.arange(1, 6) @ q.conj().mT).astype(dtype)
    for call in UNARY:
        check(library, call, a)
    for call in BINARY:
        for shape in [(5,), (5, 2), (4, 1, 1, 5, 2)]:
            check(library, call, a, normal(shape, dtype))


def test_keywords_work_on_any_array(library, normal, hpd):
    a, tall = normal((2, 5, 5), complex), normal((40, 3))
    check(library, linalg.lstsq, tall, normal(40))
    check(library, linalg.lstsq, tall.T.copy(), normal((3, 2)))
    check(library, linalg.svd, tall, full_matrices=False)
    check(library, linalg.qr, tall, mode="r")
    check(library, linalg.eigh, a, UPLO="U")
    check(library, linalg.svd, a, hermitian=True)
    check(library, linalg.svd, a, hermitian=True, compute_uv=False)
    check(library, linalg.pinv, a, rcond=[0.1, 0.5])
    check(library, linalg.matrix_rank, a, tol=2)
    check(library, linalg.matrix_rank, tall[0])
    check(library, linalg.cholesky, hpd(5, complex), upper=True)
    check(library, linalg.inv, np.array([[2, 1], [1, 1]]))
    check(library, warpline.matmul, np.array([[2, 1], [1, 1]]), np.array([1, 2]))
    check(library, warpline.inv, np.tril(hpd(5, complex)), assume_symmetric=True)
    check(library, warpline.inv, hpd(5, np.float32), precision="f64", assume_a="pos")


def test_any_layout_is_read_and_left_unchanged(library, normal):
    values = normal((3, 8, 8), complex)
    a = library.put(values)
    for view in (
        lambda x: x.swapaxes(1, 2),
        lambda x: x.conj().swapaxes(1, 2),
        lambda x: x[::2, 1::2, :4],
        lambda x: x[1, 2:, 2:],
        lambda x: x.conj().imag,
        lambda x: x[:, :1, :1],
    ):
        assert_allclose(library.get(linalg.inv(view(a))), np.linalg.inv(view(values)), 1e-9)
    assert (library.get(a) == values).all()


def test_lists_and_numpys_arrays_go_to_the_tensors_device(library):
    a, b = np.array([[2.0, 0], [0, 4]]), np.array([8.0, 2])[::-1]
    for call in (linalg.solve, warpline.solve):
        for x in (call(library.put(a), b), call(a.tolist(), library.put(b.copy()))):
            assert x.device == library.put(a).device
            assert_allclose(library.get(x), [1, 2])


def test_errors_are_those_for_numpys_arrays(library):
    a = np.array([[np.eye(2), np.ones((2, 2))]] * 2)
    for call in (linalg.inv, warpline.inv, warpline.slogdet):
        with pytest.raises(LinAlgError, match=r"^matrix \(0, 1\) of the stack: .*singular"):
            call(library.put(a))
    with pytest.raises(ValueError, match=r"b\[1, 0\] is (nan|NaN)"):
        linalg.solve(library.put(a[0, 0]), [1, np.nan])
    with pytest.raises(LinAlgError, match=r"not symmetric: a\[1, 0\] is 2.0"):
        warpline.logdet(library.put(np.array([[4.0, 1], [2, 5]])))
    with pytest.raises(LinAlgError, match="not positive definite"):
        warpline.logdet(library.put(-np.eye(2)))


@pytest.mark.parametrize(("precision", "dtype"), [(None, np.float32), ("f64", np.float64)])
def test_a_determinant_has_the_precision_of_the_call(library, precision, dtype):
    log = warpline.logdet(library.put(np.eye(2, dtype=np.float32)), precision=precision)
    assert library.get(log).dtype == dtype


def test_jax_without_doubles_gets_singles(torch_device):
    place = jax.devices("cpu" if torch_device == "cpu" else "gpu")[0]
    x = linalg.solve(jax.device_put(np.array([[2, 0], [0, 4]]), place), np.array([2.0, 8]))
    assert_allclose(np.asarray(x), np.float32([1, 2]), 1e-6, strict=True)


def test_arrays_that_cannot_be_read_together_or_at_all_are_refused():
    eye = torch.eye(2)
    with pytest.raises(TypeError, match="one library, not PyTorch and JAX"):
        linalg.solve(eye, jax.numpy.ones(2))
    with pytest.raises(ValueError, match="one device, not cpu and meta"):
        warpline.matmul(eye, eye.to("meta"))
    with pytest.raises(ValueError, match="not on meta"):
        linalg.inv(eye.to("meta"))
    with pytest.raises(TypeError, match="sparse"):
        linalg.inv(eye.to_sparse())
    with pytest.raises(TypeError, match="bfloat16 is unsupported"):
        linalg.inv(eye.bfloat16())
    with pytest.raises(TypeError, match="under jax.jit"):
        jax.jit(linalg.inv)(np.eye(2))


@CUDA
def test_options_that_a_gpus_array_rules_out_are_refused():
    a = torch.eye(2, dtype=torch.float64, device="cuda:0")
    assert warpline.inv(a, device=a.device).equal(a)
    with pytest.raises(ValueError, match="one device, not cuda:0 and cpu"):
        linalg.solve(a, a.cpu())
    with pytest.raises(ValueError, match="device is 'cpu', but the arrays are on cuda:0"):
        linalg.inv(a, device="cpu")
    with pytest.raises(ValueError, match="mode must be"):
        linalg.qr(a, "raw")
    for precision in ("f32", "mixed"):
        with pytest.raises(ValueError, match=f"precision='{precision}'"):
            warpline.solve(a, a, precision=precision)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        a += 1
        with pytest.raises(RuntimeError, match="cannot capture"):
            linalg.inv(a)


@CUDA
def test_a_tensor_is_neither_copied_nor_sent_through_the_host():
    a = torch.randn(2048, 2048, dtype=torch.float64, device="cuda:0")
    b, rt = a.sum(1), runtime("cuda:0", None, None)
    torch.cuda.reset_peak_memory_stats()
    sent, held = rt.bytes_to_device(), torch.cuda.memory_allocated()
    for x in (linalg.solve(a, b), warpline.solve(a.T.conj(), a[0]), linalg.matmul(a, b)):
        assert x.is_cuda
    assert torch.cuda.max_memory_allocated() - held < a.nbytes / 8
    assert rt.bytes_to_device() - sent < a.nbytes / 8


@CUDA
def test_a_call_waits_for_pytorchs_stream():
    a, b = torch.zeros(300, 300, device="cuda:0"), torch.ones(300, device="cuda:0")
    eye = torch.eye(300, device="cuda:0")
    # The first calls load kernels, which may itself wait for all streams.
    linalg.solve(eye, b), linalg.matmul(eye, b), a.copy_(eye), a.mul_(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for call, expected in [(linalg.solve, 0.5), (linalg.matmul, 4)]:
            torch.cuda._sleep(1_000_000_000)
            a.mul_(2)
            assert not stream.query()
            assert (call(a, b) - expected).abs().max() < 1e-5


@CUDA
def test_a_call_waits_for_cupys_stream():
    import cupy

    source = """extern "C" __global__ void late(double* x) {
        for (long long start = clock64(); clock64() - start < 1000000000;) {}
        *x *= 2;
    }"""
    late, a, b = cupy.RawKernel(source, "late"), cupy.eye(300), cupy.ones(300)
    late.compile(), linalg.solve(a, b), linalg.matmul(a, b)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for call, expected in [(linalg.solve, 0.5), (linalg.matmul, 4)]:
            late((1,), (1,), (a,))
            assert not stream.done
            assert abs(call(a, b)[0] - expected) < 1e-12
