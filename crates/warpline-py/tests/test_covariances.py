"""Covariances that were computed, and so are symmetric only to rounding."""

import numpy as np
import pytest
import warpline
from numpy.testing import assert_allclose


def rbf(x, y, length):
    return np.exp(-(((x[:, None] - y) / length) ** 2).sum(2) / 2)


def kernel_inverse(rng, n, noise):
    x = rng.random((n, 2))
    return np.linalg.inv(rbf(x, x, 0.3) + noise * np.eye(n))


def innovation(rng, n, noise):
    """H P Hᵀ + R, after some steps of a Kalman filter that never symmetrises P."""
    f = np.eye(2 * n) + 0.1 * np.eye(2 * n, k=n)
    h, p = rng.standard_normal((n, 2 * n)), 100 * np.eye(2 * n)
    for _ in range(10):
        p = f @ p @ f.T + 0.01 * np.eye(2 * n)
        s = h @ p @ h.T + noise * np.eye(n)
        p = p - p @ h.T @ np.linalg.inv(s) @ h @ p
    return s


def posterior(rng, n, noise):
    """A Gaussian process's, with the usual jitter."""
    x, new = rng.random((200, 2)), rng.random((n, 2))
    k, cross = rbf(x, x, 0.3) + noise * np.eye(200), rbf(x, new, 0.3)
    return rbf(new, new, 0.3) - cross.T @ np.linalg.solve(k, cross) + 1e-6 * np.eye(n)


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("n", [6, 300])
@pytest.mark.parametrize("make", [kernel_inverse, innovation, posterior])
def test_a_computed_covariance_is_solved_and_factored(device, make, n, noise, rng):
    a, b = make(rng, n, noise), rng.standard_normal(n)
    assert not np.array_equal(a, a.T)
    x, log = np.linalg.solve(a, b), np.linalg.slogdet(a)[1]
    rounding = 100 * np.finfo(float).eps * np.linalg.cond(a) * abs(x).max()
    for assume_a in (None, "pos"):
        assert_allclose(warpline.solve(a, b, assume_a, device=device), x, rtol=0, atol=rounding)
    factor = warpline.cholesky(a, device=device)
    assert_allclose(factor.lower(), np.linalg.cholesky((a + a.T) / 2), atol=1e-6 * a.max() ** 0.5)
    assert warpline.logdet(a, device=device) == pytest.approx(log, rel=1e-8)


@pytest.mark.parametrize("n", [6, 300])
@pytest.mark.parametrize("make", [kernel_inverse, innovation, posterior])
def test_the_factor_of_a_computed_covariance_solves(device, make, n, rng):
    a, b = make(rng, n, 1e-2), rng.standard_normal(n)
    factor, x = warpline.cholesky(a, device=device), np.linalg.solve(a, b)
    assert_allclose(factor.solve(b), x, rtol=0, atol=2e-8 * abs(x).max())
    assert factor.logdet == pytest.approx(np.linalg.slogdet(a)[1], rel=1e-8)


@pytest.mark.parametrize("make", [kernel_inverse, posterior])
def test_so_does_that_of_an_ill_conditioned_one(device, make, rng):
    a, b = make(rng, 300, 1e-6), rng.standard_normal(300)
    x = np.linalg.solve(a, b)
    assert_allclose(
        warpline.cholesky(a, device=device).solve(b), x, rtol=0, atol=1e-6 * abs(x).max()
    )


def test_a_factor_refuses_triangles_that_disagree_until_they_are_averaged(device):
    a, b = np.array([[1.0, 1.0 + 1e-8], [1.0, 1.0 + 1e-6]]), np.array([1.0, 2.0])
    with pytest.raises(np.linalg.LinAlgError, match=r"pass \(a \+ a.conj\(\).T\) / 2"):
        warpline.cholesky(a, device=device).solve(b)
    mean = (a + a.T) / 2
    assert_allclose(warpline.cholesky(mean, device=device).solve(b), np.linalg.solve(mean, b), 1e-8)
