"""Solves, inverses and determinants of any square matrix, real or complex."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import warpline
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal


def backward_error(a, x, b, dtype):
    """The ratio that LAPACK's tests hold below 30, for the worst column."""
    a, x, b = (each.astype(complex) for each in (a, x, b))
    scale = np.linalg.norm(a, 1) * abs(x).sum(0) * np.finfo(dtype).eps
    return (abs(b - a @ x).sum(0) / scale).max()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [1, 2, 97, 420])
@pytest.mark.parametrize("kind", ["general", "definite", "indefinite"])
def test_the_backward_error_is_within_lapacks_threshold(device, dtype, order, n, kind, normal, hpd):
    a = normal((n, n), dtype) if kind == "general" else hpd(n, dtype)
    if kind == "indefinite":
        a[-1, -1] /= 100
    a, b = a.copy(order), normal((n, 3), dtype).copy(order)
    own = "f32" if np.finfo(dtype).bits == 32 else "mixed"
    for options in ({}, {"assume_a": "gen"}, {"precision": own}):
        x = warpline.solve(a, b, device=device, **options)
        assert x.dtype == dtype
        assert backward_error(a, x, b, dtype) < 30, options
    inverse = warpline.inv(a, device=device)
    assert inverse.dtype == dtype
    assert backward_error(a, inverse, np.eye(n), dtype) < 30
    sign, log = warpline.slogdet(a, device=device)
    assert type(sign) is (complex if a.dtype.kind == "c" else float)
    expected = np.linalg.slogdet(a.astype(complex))
    assert (sign, log) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("types", ["dd", "ff", "FF", "dD", "fF", "Dd", "Df"])
def test_a_million_elements_of_right_hand_sides_are_solved(device, order, types, normal):
    a, b = normal((40, 40), types[0]), normal((40, 27_000), types[1]).copy(order)
    x, dtype = warpline.solve(a, b, device=device), np.result_type(a, b)
    assert x.dtype == dtype
    assert backward_error(a, x, b, dtype) < 30


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_one_column_of_many_that_leaves_the_range_is_an_error(dtype):
    for scale, message in [(1e-30, "beyond the range"), (1e30, "too small for f32")]:
        a, b = (scale * np.eye(40)).astype(dtype), np.ones((40, 27_000), dtype)
        b[:, 20_000] = 1 / scale
        with pytest.raises(LinAlgError, match=message):
            warpline.solve(a, b)


def test_zeros_on_the_diagonal_need_a_pivot_from_the_last_tile(device, dtype):
    for n in (2, 301, 302):
        a, b = np.roll(np.eye(n, dtype=dtype), -1, 0), np.arange(n, dtype=dtype)
        for each in (a, np.asfortranarray(a)):
            assert_array_equal(warpline.solve(each, b, device=device), np.roll(b, 1))
            assert warpline.slogdet(each, device=device) == ((-1) ** (n - 1), 0)


def test_each_swap_turns_the_sign(device, spd):
    a = spd(300)
    log = np.linalg.slogdet(a)[1]
    for swaps, other in enumerate([299, 150, 1], 1):
        a[[0, other]] = a[[other, 0]]
        assert warpline.slogdet(a, device=device) == pytest.approx(((-1) ** swaps, log))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("scaled", ["rows", "columns", "both"])
def test_the_units_of_rows_and_columns_do_not_matter(device, order, dtype, scaled, normal, rng):
    plain, x = normal((120, 120), dtype), normal(120, dtype)
    rows, cols = (
        rng.choice([1e-140, 1e140] if scaled in (side, "both") else [1], 120)
        for side in ("rows", "columns")
    )
    a, b = (rows[:, None] * plain * cols).copy(order), rows * (plain @ x)
    factor = warpline.lu(a, device=device)
    copy = pickle.loads(pickle.dumps(factor))
    for found in (warpline.solve(a, b, device=device), factor.solve(b), copy.solve(b)):
        assert_allclose(found * cols, x, atol=1e-9)
    sign, log = np.linalg.slogdet(plain)
    expected = sign, log + np.log(rows).sum() + np.log(cols).sum()
    assert warpline.slogdet(a, device=device) == pytest.approx(expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("precision", [None, "mixed"])
def test_wilkinsons_matrix_is_solved_despite_its_growth(device, order, precision, normal):
    a, x = np.eye(100) - np.tri(100, k=-1), normal(100)
    a[:, -1] = 1
    for each in (a.copy(order), a.T.copy(order)):
        found = warpline.solve(each, each @ x, precision=precision, device=device)
        assert_allclose(found, x, atol=1e-11)
        factor = warpline.lu(each, device=device)
        assert_allclose(pickle.loads(pickle.dumps(factor)).solve(each @ x), x, atol=1e-11)
        assert (factor.sign, factor.logdet) == pytest.approx((1, 99 * np.log(2)))


def test_a_complex_symmetric_matrix_is_solved_as_it_is(device, normal, hpd):
    a, b = hpd(150, complex), normal(150, complex)
    a = np.tril(a) + np.tril(a, -1).T
    assert_allclose(warpline.solve(a, b, device=device), np.linalg.solve(a, b), atol=1e-10)
    assert_allclose(warpline.inv(a, device=device), np.linalg.inv(a), atol=1e-10)
    assert warpline.slogdet(a, device=device) == pytest.approx(np.linalg.slogdet(a))


def test_a_hermitian_matrix_may_be_given_by_its_lower_triangle(device, hpd):
    a = hpd(250, complex)
    half, log = np.where(np.tri(250, dtype=bool), a, np.nan), np.linalg.slogdet(a)[1]
    for each in (half, np.asfortranarray(half)):
        options = {"assume_symmetric": True, "device": device}
        assert_allclose(warpline.solve(each, a.sum(1), **options), 1)
        assert warpline.logdet(each, **options) == pytest.approx(log)


def test_a_real_matrix_stays_real_for_a_complex_right_hand_side(accelerator, normal):
    a, b = normal((300, 300)), normal((300, 2), complex)
    runtime = warpline._runtimes.runtime(accelerator, None, None)
    for call, exact in [(warpline.solve, np.linalg.solve), (warpline.matmul, np.matmul)]:
        before = runtime.bytes_to_device()
        assert_allclose(call(a, b, device=accelerator), exact(a, b), atol=1e-9)
        assert a.nbytes <= runtime.bytes_to_device() - before < 1.5 * a.nbytes


def test_a_complex_right_hand_side_is_blamed_by_its_own_columns(device):
    b = np.ones((3, 2), complex)
    with pytest.raises(ValueError, match="right-hand side is 3 x 2, and must be 2 x 2"):
        warpline.solve(np.eye(2), b, device=device)
    b[2, 1] = complex(1, np.inf)
    for a in (np.eye(3), 1j * np.eye(3)):
        with pytest.raises(ValueError, match=r"infs or NaNs: b\[2, 1\] is"):
            warpline.solve(a, b, device=device)


def test_complex_values_that_f32_cannot_hold_are_refused(device):
    options = {"precision": "f32", "device": device}
    with pytest.raises(ValueError, match="b holds values beyond the range of complex64"):
        warpline.solve([[1]], [1 + 1e300j], **options)
    with pytest.raises(ValueError, match="a is too small for f32"):
        warpline.solve(np.diag([1, 1e-50j]), [1, 1], **options)
    with pytest.raises(LinAlgError, match="the inverse holds values beyond"):
        warpline.inv(np.complex64([[1e-40j]]), device=device)
    assert_array_equal(warpline.solve([[4]], [4 + 1e-50j], **options), [1])


def singular_matrices(n, dtype, normal, rng):
    """Matrices that are singular, or would be but for one rounding of their values."""
    yield np.zeros((n, n))
    yield np.ones((n, n))
    yield np.triu(normal((n, n), dtype), 1)
    for rank in {1, n // 2, n - 1}:
        yield normal((n, rank), dtype) @ normal((rank, n), dtype)
    for first, last in [(0, n - 1), (n - 1, 0)]:
        for factor in (0, 1, 1 / 3):
            a = normal((n, n), dtype)
            a[last] = factor * a[first]
            yield a
    weights = rng.random((n, n))
    yield np.diag(weights.sum(1)) - weights
    yield np.eye(n) - weights / weights.sum(1, keepdims=True)
    yield (weights - weights.T)[: n - 1 + n % 2, : n - 1 + n % 2]
    yield np.arange(1.0, (n + 1) ** 2 + 1).reshape(n + 1, n + 1)
    g = normal((n, n - 1), dtype)
    yield (g * np.resize([1, -1], n - 1)) @ g.conj().T


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("n", [2, 3, 5, 10, 50, 200])
def test_singular_matrices_of_every_kind_are_refused(device, dtype, n, normal, rng):
    calls = [
        lambda a: warpline.solve(a, a.sum(1), device=device),
        lambda a: warpline.solve(a, a.sum(1), precision="mixed", device=device),
        lambda a: warpline.solve(a, a.sum(1), precision="f32", device=device),
        lambda a: warpline.inv(a, device=device),
        lambda a: warpline.slogdet(a, device=device),
        lambda a: warpline.lu(a, device=device).solve(a.sum(1)),
    ]
    for a in singular_matrices(n, dtype, normal, rng):
        for each in (a, a.T, a.T.copy()):
            for call in calls:
                with pytest.raises(LinAlgError, match="singular to working precision"):
                    call(each.astype(dtype))


def test_a_singular_matrix_can_be_allowed_unless_a_pivot_is_zero(device):
    a, options = np.array([[1, 1], [-1, -1 - 2.0**-52]]), {"allow_singular": True, "device": device}
    with pytest.raises(LinAlgError, match="allow_singular=True"):
        warpline.solve(a, [1, -1], device=device)
    assert_array_equal(warpline.solve(a, [1, -1], **options), [1, 0])
    assert_array_equal(warpline.lu(a, **options).solve([1, -1]), [1, 0])
    assert warpline.slogdet(a, **options) == pytest.approx((-1, -52 * np.log(2)))
    with pytest.raises(LinAlgError, match="allow_singular=True"):
        warpline.slogdet([[1, 2], [2, 4]], device=device)
    assert warpline.slogdet([[1, 2], [2, 4]], **options) == (0, -np.inf)
    with pytest.raises(LinAlgError, match=r"singular to working precision[^(]*$"):
        warpline.solve([[1, 2], [2, 4]], [1, 2], **options)


def test_the_determinant_is_that_of_both_triangles(device):
    a = scipy.linalg.hilbert(6)
    a[2, 4] *= 1 + 1e-6
    assert warpline.slogdet(a, device=device) == pytest.approx(np.linalg.slogdet(a), rel=1e-9)


def test_a_general_matrix_beyond_the_budget_passes_through_it(accelerator, normal):
    a, b = normal((700, 700)), normal((700, 2))
    options = {"device": accelerator, "device_memory": "2MiB"}
    for x in (warpline.solve(a, b, **options), warpline.lu(a, **options).solve(b)):
        assert backward_error(a, x, b, float) < 30
