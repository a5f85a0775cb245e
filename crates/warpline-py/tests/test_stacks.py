"""Stacks of matrices: broadcasting, the index in an error, and the options of the solver."""

import numpy as np
import pytest
import warpline
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from warpline import linalg
from warpline._runtimes import runtime

AXES = [(), (1,), (3,), (2, 1), (2, 3), (1, 1, 3), (0, 1)]


@pytest.fixture(params=[warpline, linalg], ids=["warpline", "linalg"])
def module(request):
    return request.param


@pytest.fixture
def definite(hpd):
    return lambda dtype=float: np.array([[hpd(5, dtype) for _ in range(3)] for _ in range(2)])


@pytest.mark.parametrize("name", ["solve", "matmul"])
def test_leading_axes_broadcast(device, module, name, normal):
    for left in AXES:
        for right in [(4,), *[(*axes, 4, 2) for axes in AXES]]:
            a, b = normal((*left, 4, 4)), normal(right, complex)
            try:
                expected = getattr(np.linalg, name)(a, b)
            except ValueError:
                with pytest.raises(ValueError, match="shapes do not match"):
                    getattr(module, name)(a, b, device=device)
            else:
                found = getattr(module, name)(a, b, device=device)
                assert_allclose(found, expected, 1e-9, strict=True)


def test_short_stacks_start_no_runtime(module, dtype, normal):
    a = normal((2, 3, 4, 4), dtype)
    warpline.empty_cache()
    assert_allclose(module.inv(a), np.linalg.inv(a), 1e-6, strict=True)
    for b in (normal(4, dtype), normal((4, 2), dtype), normal((2, 3, 4, 1), dtype)):
        assert_allclose(module.solve(a, b), np.linalg.solve(a, b), 1e-6, strict=True)
    assert not warpline._runtimes._kept


def test_a_vector_multiplies_from_either_side(device, module, normal):
    v, stack = normal(4), normal((2, 4, 4))
    for a, b in [(v, stack), (stack, v), (v, v), (v, stack[:1]), (stack[:, :, :0], v[:0])]:
        assert_allclose(module.matmul(a, b, device=device), a @ b, strict=True)


@pytest.mark.parametrize("name", ["solve", "matmul"])
def test_a_shared_matrix_travels_once(accelerator, name, normal):
    one, vectors = normal((200, 200)), normal((50, 200, 1))
    rt = runtime(accelerator, None, None)
    pairs = [(one, vectors), (np.array([[one], [one]]), vectors), (vectors.mT, one)]
    for a, b in pairs[: 2 if name == "solve" else 3]:
        before = rt.bytes_to_device()
        getattr(linalg, name)(a, b, device=accelerator)
        assert rt.bytes_to_device() - before < 4 * (a.nbytes + b.nbytes)


def test_one_singular_matrix_in_100000_is_named_within_the_budget(device, normal):
    a, b = normal((100_000, 4, 4)), np.ones(4)
    options = {"device": device, "device_memory": "4MiB"}
    assert_allclose(linalg.solve(a, b, **options), np.linalg.solve(a, b), 1e-6, 1e-9)
    a[[76_543, 99_000], 3] = a[[76_543, 99_000], 0]
    with pytest.raises(LinAlgError, match="^matrix 76543 of the stack: .*singular") as raised:
        linalg.solve(a, b, **options)
    assert raised.value.index == (76_543,)
    with pytest.raises(LinAlgError, match=r"^matrix \(76, 543\) of the stack") as raised:
        linalg.inv(a.reshape(100, 1000, 4, 4), **options)
    assert raised.value.index == (76, 543)


def test_an_error_has_the_index_in_its_own_operand(device, module, normal):
    a, b = normal((2, 1, 4, 4)), normal((5, 1, 3, 4, 2))
    b[4, 0, 2, 3, 1] = np.inf
    with pytest.raises(ValueError, match=r"^matrix \(4, 0, 2\) .* b\[3, 1\] is inf") as raised:
        module.solve(a, b, device=device)
    assert raised.value.index == (4, 0, 2)
    a[1] = 1
    with pytest.raises(LinAlgError, match=r"^matrix \(1, 0\) of the stack: .*singular"):
        module.solve(a, b[:4], device=device)
    with pytest.raises(LinAlgError, match="^(the|Singular) matrix"):
        module.solve(a[1, 0], b[:4], device=device)


def test_only_the_triangle_that_is_read_can_be_blamed(device, definite):
    a = definite()
    a[0, 0, 3, 1] = a[1, 2, 0, 4] = np.nan
    for call in (
        lambda: linalg.cholesky(a, upper=True, device=device),
        lambda: linalg.eigh(a, "U", device=device),
    ):
        with pytest.raises(LinAlgError, match=r"^matrix \(1, 2\) .* a\[0, 4\] is"):
            call()


@pytest.mark.parametrize("assume_a", [None, "gen", "pos"])
def test_the_solver_takes_stacks(device, dtype, definite, assume_a):
    a, options = definite(dtype), {"device": device, "assume_a": assume_a}
    expected = np.linalg.slogdet(a)
    assert_allclose(warpline.solve(a, a[0], **options), np.linalg.solve(a, a[0]), 0, 1e-6)
    assert_allclose(warpline.inv(a, **options), np.linalg.inv(a), 0, 1e-6, strict=True)
    for found, each in zip(warpline.slogdet(a, **options), expected, strict=True):
        assert_allclose(found, each, 1e-6, strict=True)
    assert_allclose(warpline.logdet(a, device=device), expected[1], 1e-6, strict=True)


def test_an_assumption_is_checked_for_each_matrix(device, definite):
    a = definite()
    a[0, 1, 0, 1] += 1e-9
    assert_allclose(warpline.logdet(a, device=device), np.linalg.slogdet(a)[1], 1e-12)
    a[1, 0, 1, 2] += 1
    with pytest.raises(LinAlgError, match=r"^matrix \(1, 0\) .*not symmetric: a\[2, 1\]"):
        warpline.inv(a, assume_a="pos", device=device)
    lower = warpline.logdet(np.tril(a), assume_symmetric=True, device=device)
    assert_allclose(lower, 2 * np.log(np.linalg.cholesky(a).diagonal(0, 2, 3)).sum(2))
    a[1, 0] = -np.eye(5)
    with pytest.raises(LinAlgError, match=r"^matrix \(1, 0\) .*not positive definite"):
        warpline.solve(a, np.ones(5), "pos", device=device)
    a[0, 2, 0, 3] = np.nan
    with pytest.raises(ValueError, match=r"^matrix \(0, 2\) .* a\[0, 3\] is nan"):
        warpline.logdet(a, device=device)


def test_a_singular_matrix_in_a_stack_needs_leave(device):
    a = np.array([np.eye(2), [[1, 1], [1, 1 + 2**-52]]])
    for call in (warpline.inv, warpline.slogdet, warpline.logdet):
        with pytest.raises(LinAlgError, match="^matrix 1 of the stack: .*singular"):
            call(a, device=device)
    options = {"device": device, "allow_singular": True}
    assert_array_equal(warpline.solve(a, [1, 1], **options), [[1, 1], [1, 0]])
    assert_allclose(warpline.slogdet(a, **options)[1], [0, -52 * np.log(2)])


def test_the_types_of_a_stack_follow_the_rules_for_one_matrix(device, definite):
    a = definite()
    assert warpline.inv(a, precision="f32", device=device).dtype == np.float32
    assert warpline.inv(np.float32(a), precision="f64", device=device).dtype == np.float64
    with pytest.raises(ValueError, match="'mixed' is only for solving with one matrix"):
        warpline.solve(a, a, precision="mixed", device=device)
    with pytest.raises(LinAlgError, match="too small for f32"):
        warpline.solve(np.float32([[[1]], [[1e30]]]), np.float32([1e-30]), device=device)
    assert_array_equal(warpline.matmul([[[2**26]]], [[2**26]], device=device), [[[2.0**52]]])
    with pytest.raises(ValueError, match="may round this product of integers"):
        warpline.matmul([[[2**27 + 1]]], [[2**27 + 1]], device=device)


def test_small_calls_of_the_solver_start_no_runtime(dtype, hpd):
    a = hpd(8, dtype)
    warpline.empty_cache()
    calls = [(warpline.inv, 1), (warpline.slogdet, 1), (warpline.logdet, 1)]
    calls += [(warpline.solve, 2), (warpline.matmul, 2)]
    cases = [(call, [x] * n) for call, n in calls for x in (a, a.tolist(), [[2, 1], [1, 3]])]
    results = [call(*arguments) for call, arguments in cases]
    assert not warpline._runtimes._kept
    for found, (call, arguments) in zip(results, cases, strict=True):
        expected = call(*arguments, device="cpu")
        assert type(found) is type(expected)
        assert_allclose(found, expected, 1e-5, 1e-6, strict=True)
