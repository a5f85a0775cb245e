"""A result is as accurate as NumPy's, or it is an error."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import warpline
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

SINGULAR = np.array([[1, 1], [1, 1 + 2.0**-52]])


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def rbf(n, rng):
    points = rng.random((n, 3))
    squares = ((points[:, None] - points) ** 2).sum(2)
    return (np.exp(-squares / 2) + 1e-4 * np.eye(n)).astype(np.float32)


@pytest.mark.parametrize("precision", [None, "mixed"])
def test_singular_matrices_are_refused(device, precision, rng):
    matrices = [SINGULAR, scipy.linalg.hilbert(13)]
    for n in (2, 3, 10, 50, 300):
        weights = np.triu(rng.random((n, n)), 1)
        matrices.append(np.diag((weights + weights.T).sum(1)) - weights - weights.T)
        x = np.c_[np.ones(9 * n), np.eye(n)[np.r_[:n, rng.integers(n, size=8 * n)]]]
        matrices.append(x.T @ x)
    for a in matrices:
        with pytest.raises(LinAlgError, match="singular|not positive definite"):
            warpline.solve(a, a.sum(1), precision=precision, device=device)
        with pytest.raises(LinAlgError, match="singular|not positive definite"):
            warpline.logdet(a, device=device)


def test_a_singular_factor_serves_for_sampling_only(device):
    factor = warpline.cholesky(SINGULAR, device=device)
    for each in (factor, pickle.loads(pickle.dumps(factor))):
        assert_allclose(each.lower() @ each.lower().T, SINGULAR)
        assert each.rcond < 1e-16
        with pytest.raises(LinAlgError, match="singular to working precision.*allow_singular"):
            each.solve([1, 1])
        with pytest.raises(LinAlgError, match="singular"):
            _ = each.logdet


def test_a_singular_matrix_can_be_allowed(device):
    options = {"allow_singular": True, "device": device}
    assert_array_equal(warpline.solve(SINGULAR, [1, 1], **options), [1, 0])
    assert_array_equal(warpline.cholesky(SINGULAR, **options).solve([1, 1]), [1, 0])
    assert warpline.logdet(SINGULAR, **options) == pytest.approx(-52 * np.log(2))


def test_rcond_is_that_of_the_equilibrated_matrix(device):
    a = scipy.linalg.hilbert(10)
    roots, units = np.sqrt(np.diag(a)), np.resize([1e140, 1e-140], 10)
    exact = 1 / np.linalg.cond(a / roots / roots[:, None])
    for each in (a, a * units * units[:, None]):
        assert warpline.cholesky(each, device=device).rcond == pytest.approx(exact, rel=0.05)


def test_a_pickle_without_rcond_gets_it_from_its_factor():
    class Version01:
        def __init__(self, a):
            self.arguments = np.linalg.cholesky(a), 0.5, 2, a.dtype.type, None

        def __reduce__(self):
            return warpline.Cholesky, self.arguments

    factor = pickle.loads(pickle.dumps(Version01(np.float32([[4, 2], [2, 5]]))))
    assert (factor.logdet, factor.dtype) == (0.5, np.float32)
    assert 0.38 < factor.rcond < 0.8
    assert_array_equal(factor.solve([8, 12]), [1, 2])
    with pytest.raises(LinAlgError, match="singular"):
        pickle.loads(pickle.dumps(Version01(SINGULAR))).solve([1, 1])


def test_f32_input_is_solved_as_accurately_as_by_numpy(device, rng):
    a, b = rbf(1100, rng), rng.standard_normal(1100, np.float32)
    exact, factor = np.linalg.solve(a.astype(float), b), warpline.cholesky(a, device=device)
    copy = pickle.loads(pickle.dumps(factor))
    for x in (warpline.solve(a, b, device=device), factor.solve(b), copy.solve(b)):
        assert x.dtype == np.float32
        assert error(x, exact) < 1e-7
    assert factor.lower().dtype == factor.dtype == np.float32
    logdet = np.linalg.slogdet(a.astype(float))[1]
    assert warpline.logdet(a, device=device) == pytest.approx(logdet, rel=1e-10)


def test_the_last_bit_of_an_ill_conditioned_matrix_is_not_ignored(device, rng):
    a, b = rbf(400, rng), rng.standard_normal(400, np.float32)
    a = np.where(np.triu(rng.random(a.shape) < 0.5, 1), np.nextafter(a, 0), a)
    exact = np.linalg.solve(a.astype(float), b)
    assert error(warpline.solve(a, b, assume_symmetric=True, device=device), exact) > 1e-3
    assert error(warpline.solve(a, b, device=device), exact) < 1e-7
    with pytest.raises(LinAlgError, match="not symmetric"):
        warpline.cholesky(a, device=device).solve(b)


def test_a_factor_bears_the_asymmetry_that_f32_arithmetic_leaves(device, rng):
    q = np.linalg.qr(rng.standard_normal((500, 500)))[0].astype(np.float32)
    a, b = (q * np.geomspace(1, 1e-4, 500, dtype=np.float32)) @ q.T, rng.random(500)
    assert not np.array_equal(a, a.T)
    assert error(warpline.cholesky(a, device=device).solve(b), np.linalg.solve(a, b)) < 3e-4
    # This is too much for a solve, and not for the log-determinant.
    a = (q * np.geomspace(1, 1e-5, 500, dtype=np.float32)) @ q.T
    logdet = np.linalg.slogdet(a.astype(float))[1]
    assert warpline.logdet(a, device=device) == pytest.approx(logdet, rel=1e-5)


def test_f16_is_not_half_read(device):
    a = np.float16([[10, 0.9], [0, 10]])
    assert_allclose(warpline.solve(a, [1, 1], device=device), [0.091, 0.1], rtol=1e-4)
    with pytest.raises(LinAlgError, match="not symmetric"):
        warpline.solve(a, np.ones(2, np.float16), assume_a="pos", device=device)
    a[0, 1] = 0.01
    assert_allclose(warpline.solve(a, [1, 1], device=device), [0.0999, 0.1], rtol=1e-6)


def test_an_f32_factor_does_not_narrow_the_right_hand_side(device):
    x = warpline.cholesky(np.eye(2, dtype="f4"), device=device).solve([1e-50, 1.0])
    assert (x.dtype, x.tolist()) == (np.float64, [1e-50, 1.0])


def test_what_is_too_small_for_f32_is_refused(device):
    options = {"precision": "f32", "device": device}
    with pytest.raises(ValueError, match="b is too small for f32"):
        warpline.solve(np.eye(2), [1e-50, 1e-50], **options)
    with pytest.raises(ValueError, match="a is too small for f32"):
        warpline.solve(np.diag([1, 1e-50]), [1, 1], **options)
    with pytest.raises(ValueError, match="a is too small for f32"):
        warpline.matmul([1e-50], [1e30], **options)
    with pytest.raises(LinAlgError, match="the right-hand side is too small for f32"):
        warpline.solve(np.diag([1, 1e-30]), [1e-25, 1e-50], **options)
    for precision in ("f32", None):
        with pytest.raises(LinAlgError, match="the solution is too small for f32"):
            warpline.solve(np.float32([[1e30]]), np.float32([1e-30]), precision=precision)
    with pytest.raises(LinAlgError, match="beyond the range of float32"):
        warpline.solve(np.float32([[1e-30]]), np.float32([1e30]))
    assert_array_equal(warpline.solve([[1, 1e-50], [1e-50, 1]], [2, 1e-50], **options), [2, 0])


def test_long_sums_keep_their_digits(device, rng):
    depth = 20_000_000 if device != "sim:1" else 300_000
    ones = np.ones(depth, np.float32)
    assert warpline.matmul(ones, ones, device=device) == depth
    x = rng.random((depth // 10, 3), np.float32)
    exact = x.astype(float).T @ x
    for each in (x, np.asfortranarray(x)):
        assert error(warpline.matmul(each.T, each[:, 0], device=device), exact[0]) < 1e-6
        assert error(warpline.matmul(each[:, 0], each, device=device), exact[0]) < 1e-6
        assert error(warpline.matmul(each.T, each, device=device), exact) < 1e-6


def test_a_product_of_integers_is_exact_or_an_error(device):
    assert warpline.matmul([2**52, 1], [1, 2**51 + 1], device=device) == 2**52 + 2**51 + 1
    for large in (2**53 + 1, -(2**53) - 1, 2**63 - 1, 2**64 - 1):
        with pytest.raises(ValueError, match=f"a holds {large}, which float64 would round"):
            warpline.matmul([large], [1], device=device)
    with pytest.raises(ValueError, match="b holds 9007199254740993"):
        warpline.solve([[1.0]], [2**53 + 1], device=device)
    with pytest.raises(ValueError, match="may reach 2\\^53"):
        warpline.matmul(np.int32([2**30 + 1]), np.int32([2**30 + 1]), device=device)
    assert warpline.matmul([2**53 + 1], [1], precision="f64", device=device) == 2**53
    assert warpline.matmul([2**60], [0.5], device=device) == 2**59
