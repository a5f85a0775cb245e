"""Least squares and eigenvalues that are hard to get right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from warpline import linalg


def assert_numpys_answer(a, b, device, tolerance=1e-10, **options):
    x, residuals, rank, s = linalg.lstsq(a, b, device=device, **options)
    expected = np.linalg.lstsq(a, b)
    assert rank == expected[2]
    assert_allclose(x, expected[0], 0, tolerance * abs(expected[0]).max(), strict=True)
    assert_allclose(residuals, expected[1], 1e-6, strict=True)
    assert_allclose(s, expected[3], 0, 1e-13 * s[0])


@pytest.mark.parametrize("rows", [30, 20_000])
@pytest.mark.parametrize("kind", [float, complex])
def test_a_repeated_column_gives_the_shortest_solution(device, normal, rows, kind):
    a = normal((rows, 8), kind)
    a[:, 5] = a[:, 2]
    assert_numpys_answer(a, normal((rows, 2), kind), device)


@pytest.mark.parametrize("cols", [9, 3000])
def test_more_columns_than_rows_give_the_shortest_solution(device, normal, cols):
    assert_numpys_answer(normal((8, cols)), normal(8), device)


@pytest.mark.parametrize("rows", [50, 20_000])
def test_a_polynomial_of_degree_12_keeps_its_digits(device, normal, rows):
    # The condition number is near 1e9, so the normal equations would leave no digit.
    a, coefficients = np.vander(np.linspace(0, 1, rows), 13), normal(13)
    assert_allclose(linalg.lstsq(a, a @ coefficients, device=device)[0], coefficients, 0, 1e-5)
    assert_numpys_answer(a, a @ coefficients + 1e-3 * normal(rows), device, 1e-5)


def test_the_rows_may_far_exceed_the_budget(accelerator, normal):
    a = normal((400_000, 16))
    assert_numpys_answer(a, normal(len(a)), accelerator, device_memory="16MiB")


@pytest.mark.parametrize("shape", [(150, 150), (40, 12, 12), (3, 70, 70)])
@pytest.mark.parametrize("gap", [0, 1e-14, 1e-9])
def test_vectors_of_clustered_eigenvalues_stay_orthogonal(device, normal, dtype, shape, gap):
    n, tolerance = shape[-1], 1000 * np.finfo(dtype).eps
    values = np.arange(n) // (n // 3) + gap * np.arange(n)
    q = np.linalg.qr(normal(shape, np.result_type(dtype, float))).Q
    a = (q * values @ q.conj().mT).astype(dtype)
    w, v = linalg.eigh(a, device=device)
    u, s, vh = linalg.svd(a, device=device)
    assert abs(w - values).max() < tolerance
    assert abs(a @ v - v * w[..., None, :]).max() < tolerance
    assert abs(u * s[..., None, :] @ vh - a).max() < tolerance
    for vectors in (v, u, vh):
        assert abs(vectors.conj().mT @ vectors - np.eye(n)).max() < tolerance
