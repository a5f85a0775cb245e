"""Bad matrices and options."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import warpline
from numpy.linalg import LinAlgError


def solve(a, **options):
    return warpline.solve(a, np.ones(len(a)), **options)


CHOOSING = {
    "solve": solve,
    "mixed": partial(solve, precision="mixed"),
    "inv": warpline.inv,
    "slogdet": warpline.slogdet,
}
DEFINITE = {f"{name}-pos": partial(each, assume_a="pos") for name, each in CHOOSING.items()} | {
    "cholesky": warpline.cholesky,
    "logdet": warpline.logdet,
}
CALLS = CHOOSING | DEFINITE | {"solve-gen": partial(solve, assume_a="gen"), "lu": warpline.lu}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


@pytest.fixture(params=DEFINITE)
def definite(request):
    return DEFINITE[request.param]


def test_an_indefinite_matrix_fails_at_scipys_minor(device, definite, spd):
    a = spd(400)
    a[250, 250] = -1
    assert scipy.linalg.lapack.dpotrf(a)[1] == 251
    with pytest.raises(LinAlgError, match="not positive definite.* order 251"):
        definite(a, device=device)
    assert warpline.solve([[4]], [2], device=device) == [0.5]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named_by_its_index(device, call, spd, order, value):
    a = spd(300).copy(order)
    a[7, 260] = value
    with pytest.raises(ValueError, match=r"infs or NaNs: a\[7, 260\] is") as raised:
        call(a, device=device)
    assert not isinstance(raised.value, LinAlgError)


def test_a_right_hand_side_that_is_not_finite_is_blamed(device):
    b = [[1, 1], [1, 1], [1, np.nan]]
    with pytest.raises(ValueError, match=r"b\[2, 1\] is NaN"):
        warpline.solve(np.eye(3), b, device=device)
    with pytest.raises(ValueError, match=r"b\[2, 1\] is NaN"):
        warpline.cholesky(np.eye(3), device=device).solve(b)


def test_an_asymmetric_matrix_is_not_half_read(device, definite):
    with pytest.raises(LinAlgError, match=r"not symmetric: a\[1, 0\] is 2.0, but a\[0, 1\] is 1.0"):
        definite(np.array([[4, 1], [2, 5]]), device=device)


def test_a_complex_symmetric_matrix_is_not_hermitian(device, definite):
    with pytest.raises(LinAlgError, match=r"not Hermitian: a\[1, 0\] is \(1.0\+1.0j\)"):
        definite(np.array([[4, 1 + 1j], [1 + 1j, 5]]), device=device)
    for assume_symmetric in (False, True):
        with pytest.raises(LinAlgError, match=r"not Hermitian.*a\[1, 1\]"):
            definite(np.diag([4, 5 + 1j]), assume_symmetric=assume_symmetric, device=device)


def test_assuming_symmetry_assumes_a_definite_matrix(device):
    with pytest.raises(LinAlgError, match="not positive definite"):
        solve(np.diag([1, -1]), assume_symmetric=True, device=device)
    with pytest.raises(ValueError, match="cannot go with 'gen'"):
        solve(np.eye(2), assume_symmetric=True, assume_a="gen", device=device)


def test_an_unknown_assumption_or_transposition_is_named():
    with pytest.raises(ValueError, match="assume_a must be None, 'pos' or 'gen', not 'sym'"):
        solve(np.eye(2), assume_a="sym")
    with pytest.raises(ValueError, match="trans must be .* not 'X'"):
        warpline.lu(np.eye(2)).solve([1, 1], trans="X")


def test_a_matrix_must_be_square(device, call):
    with pytest.raises(LinAlgError, match="3 x 2, not square"):
        call(np.ones((3, 2)), device=device)


def test_shapes_must_match(device):
    with pytest.raises(ValueError, match="right-hand side is 2 x 1, and must be 3 x 1"):
        warpline.solve(np.eye(3), np.ones(2), device=device)
    with pytest.raises(ValueError, match="right-hand side is 2 x 1, and must be 3 x 1"):
        warpline.cholesky(np.eye(3), device=device).solve(np.ones(2))
    with pytest.raises(ValueError, match=r"a is \(3, 3\), and b is \(2,\)"):
        warpline.matmul(np.eye(3), np.ones(2), device=device)


def test_a_solution_that_overflows_is_an_error(device):
    with pytest.raises(LinAlgError, match="overflows"):
        warpline.solve([[1e-300]], [1e300], device=device)
    with pytest.raises(ValueError, match="b holds values beyond the range of float32"):
        warpline.solve([[1]], [1e300], precision="f32", device=device)


@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        (np.eye(2, dtype=np.clongdouble), TypeError, "complex ones of at most 128"),
        (np.eye(2, dtype=np.longdouble), TypeError, "at most 64 bits"),
        ([["1", "0"], ["0", "1"]], TypeError, "real numbers"),
        (None, TypeError, "not object"),
        (np.ones(2), ValueError, r"must be 2-D, and has the shape \(2,\)"),
        (np.ones((2, 2, 3)), LinAlgError, "2 x 3, not square"),
        (np.ma.masked_equal(np.eye(2), 0), ValueError, "masked"),
        (scipy.sparse.eye(2), TypeError, "sparse"),
    ],
)
def test_what_is_no_dense_matrix_of_numbers_is_refused(a, error, message):
    with pytest.raises(error, match=message):
        warpline.solve(a, np.ones(2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "tpu"}, ValueError, "device must be auto, cpu, cuda"),
        ({"device": -1}, ValueError, "device must be"),
        ({"device": "cuda:99"}, warpline.DeviceError, "cuda:99|NVIDIA driver"),
        ({"device_memory": "much"}, ValueError, "device_memory.*4GiB"),
        ({"device_memory": -1}, ValueError, "device_memory"),
        ({"device": "sim:1", "device_memory": 1}, MemoryError, "budget is 1 B"),
        ({"precision": "half"}, ValueError, "precision must be"),
        ({"precision": "mixed"}, ValueError, "for solve, 'mixed'"),
        ({"threads": 0}, ValueError, "threads must be"),
        ({"threads": 1.5}, TypeError, "integer"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        warpline.cholesky(np.eye(2), **options)


def test_a_result_too_large_for_the_host_is_a_memory_error():
    with pytest.raises(MemoryError, match="not enough memory"):
        warpline.matmul(np.empty((1 << 24, 0)), np.empty((0, 1 << 24)))
