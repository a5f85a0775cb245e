"""What a kept factor does, on its device and after pickling."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import warpline
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

FORMS = {"N": lambda a: a, "T": lambda a: a.T, "C": lambda a: a.conj().T}
SOLVES = ["solve", "solve_lower", "solve_upper"]


@pytest.fixture(params=["cholesky", "lu"])
def method(request):
    return request.param


@pytest.fixture(params=["fresh", "pickled"])
def keep(request, device):
    """Factors by the named method."""

    def make(method, a, **options):
        factor = getattr(warpline, method)(a, device=device, **options)
        assert factor.device == device
        if request.param == "pickled":
            factor = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(factor))))
            assert factor.device == "cpu"
        return factor

    return make


def assert_solves(a, x, b, dtype):
    """Holds the backward error below the threshold of LAPACK's tests."""
    assert (x.dtype, x.shape) == (dtype, b.shape)
    a, x = a.astype(complex), x.astype(complex)
    scale = np.linalg.norm(a, 1) * abs(x).sum(0) * np.finfo(dtype).eps
    assert np.all(abs(b - a @ x).sum(0) < 30 * scale)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("precision", [None, "f32"])
def test_a_factor_solves_in_every_form(keep, method, dtype, order, precision, normal, hpd):
    n = 210
    a = (hpd(n, dtype) if method == "cholesky" else normal((n, n), dtype)).copy(order)
    factor, b = keep(method, a, precision=precision), normal((n, 3), dtype).copy(order)
    dtype = np.dtype(dtype if precision is None else "F" if a.dtype.kind == "c" else "f")
    lower, upper = factor.lower(), factor.upper()
    assert (factor.shape, factor.dtype, lower.dtype, upper.dtype) == ((n, n), dtype, dtype, dtype)
    assert_solves(lower, upper, a, dtype)
    for name, matrix in zip(SOLVES, (a, lower, upper)):
        for trans, form in FORMS.items():
            assert_solves(form(matrix), getattr(factor, name)(b, trans=trans), b, dtype)
        assert_solves(matrix, getattr(factor, name)(b[:, 1]), b[:, 1], dtype)
    assert_solves(a, factor.inv(), np.eye(n), dtype)
    expected = np.linalg.slogdet(a.astype(complex))
    assert (factor.sign, factor.logdet) == pytest.approx(expected, rel=1e-3 if precision else 1e-9)
    assert type(factor.sign) is (complex if dtype.kind == "c" else float)
    assert 0.05 < factor.rcond * np.linalg.cond(a.astype(complex)) < 20


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("types", ["dd", "dD", "fF", "Dd"])
def test_a_factor_takes_many_columns_of_either_kind(keep, method, order, types, normal, hpd):
    a = hpd(200, types[0]) if method == "cholesky" else normal((200, 200), types[0])
    factor, b = keep(method, a), normal((200, 1400), types[1]).copy(order)
    assert factor.dtype == a.dtype
    for trans in "NC":
        assert_solves(FORMS[trans](a), factor.solve(b, trans), b, np.result_type(a, b))


def test_scipys_numbers_name_the_same_forms(normal):
    a, b = normal((9, 9), complex), normal(9, complex)
    for trans in range(3):
        expected = scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b, trans)
        assert_allclose(warpline.lu(a).solve(b, trans), expected)


@pytest.mark.parametrize("order", "CF")
def test_choleskys_factor_and_its_products_are_numpys(keep, dtype, order, normal, hpd):
    a, z = hpd(210, dtype).copy(order), normal((210, 4), dtype).copy(order)
    factor, lower = keep("cholesky", a), np.linalg.cholesky(a)
    tolerance = {"rtol": 0, "atol": 200 * np.finfo(dtype).eps}
    assert_allclose(factor.lower(), lower, **tolerance)
    assert_array_equal(factor.upper(), factor.lower().conj().T)
    for each in (z, z[:, 1], z * 1j):
        product = factor.multiply_lower(each)
        assert product.dtype == each.dtype
        assert_allclose(product, lower @ each, **tolerance)
    assert warpline.logdet(a) == pytest.approx(factor.logdet)


@pytest.mark.parametrize("order", "CF")
def test_lus_factors_are_triangular_but_for_an_order(keep, order, normal):
    factor = keep("lu", normal((50, 50)).copy(order))
    for each in (factor.lower(), factor.upper().T):
        assert sorted(np.flatnonzero(row)[-1] for row in each) == list(range(50))


def test_a_factor_is_not_changed_through_what_it_returns(keep, method, hpd):
    a = hpd(20, complex)
    factor = keep(method, a)
    for each in (factor.lower(), factor.upper(), factor.inv()):
        each[:] = 0
    assert_allclose(factor.lower() @ factor.upper(), a, atol=1e-13)


def test_a_singular_factor_refuses_all_solves(keep, method):
    a = np.array([[1, 1], [1, 1 + 2.0**-52]])
    factor = keep(method, a)
    assert factor.rcond < 1e-15
    assert_allclose(factor.lower() @ factor.upper(), a)
    for name in SOLVES:
        with pytest.raises(LinAlgError, match="singular"):
            getattr(factor, name)([1, 1])
    for use in (factor.inv, lambda: factor.sign, lambda: factor.logdet):
        with pytest.raises(LinAlgError, match="singular"):
            use()
    assert_array_equal(keep(method, a, allow_singular=True).solve([1, 1]), [1, 0])


def test_a_singular_covariance_can_be_sampled(keep):
    factor = keep("cholesky", [[1, 1], [1, 1 + 2.0**-52]])
    assert_array_equal(factor.multiply_lower([3, 1]), [3, 3 + 2.0**-26])


@pytest.mark.parametrize("order", "CF")
def test_the_factors_of_a_matrix_with_a_pivot_of_zero_multiply_to_it(keep, order, normal):
    for n, zero in [(3, 0), (40, 7), (250, 100)]:
        a = normal((n, n)).copy(order)
        a[zero] = a[:, zero] = 0
        factor = keep("lu", a, allow_singular=True)
        assert (factor.sign, factor.logdet, factor.rcond) == (0, -np.inf, 0)
        assert_allclose(factor.lower() @ factor.upper(), a, atol=1e-11)
        with pytest.raises(LinAlgError, match="singular"):
            factor.solve(np.ones(n))


def test_a_factor_checks_what_goes_in_and_out(keep, method):
    factor = keep(method, np.diag([1, 1, 1e-300]))
    for name in SOLVES:
        solve = getattr(factor, name)
        with pytest.raises(ValueError, match="right-hand side is 2 x 1, and must be 3 x 1"):
            solve([1, 1])
        with pytest.raises(ValueError, match=r"b\[2, 1\] is NaN"):
            solve([[1, 1], [1, 1], [1, np.nan]])
    with pytest.raises(LinAlgError, match="overflows"):
        factor.solve([1, 1, 1e300])
    with pytest.raises(LinAlgError, match="the solution is too small for f32"):
        keep(method, [[1e30]], precision="f32").solve([1e-30])
    with pytest.raises(LinAlgError, match="the right-hand side is too small for f32"):
        keep(method, np.diag([1, 1e-30]), precision="f32").solve([1e-25, 1e-50])


def test_further_solves_by_lu_do_not_send_the_matrix(accelerator, normal):
    a = normal((400, 400))
    b, factor = a.sum(1), warpline.lu(a, device=accelerator)
    runtime = warpline._runtimes.runtime(accelerator, None, None)
    a[:] = np.nan
    before = runtime.bytes_to_device()
    assert_allclose(factor.solve(b), 1)
    assert runtime.bytes_to_device() - before < 10 * b.nbytes


def test_several_devices_share_lus_factors(normal):
    a = normal((500, 500))
    factor = warpline.lu(a, device="sim:2")
    assert repr(factor) == "<warpline.LU float64 (500, 500) on sim:2>"
    assert_allclose(factor.solve(a.sum(0), "T"), 1)


def test_pickles_keep_their_format():
    class Stored:
        def __init__(self, *reduced):
            self.reduced = reduced

        def __reduce__(self):
            return self.reduced

    lower, rest = np.array([[2.0, 0], [1, 2]]), (2, np.float32, None, (np.float64, 0.4, None))
    for stored, b, sign in [
        (Stored(warpline.Cholesky, (lower, 0.5, *rest)), [8, 12], 1),
        (Stored(warpline.LU, ([lower[::-1], lower.T], -1 + 0j, 0.5, *rest)), [12, 8], -1),
    ]:
        factor = pickle.loads(pickle.dumps(stored))
        assert (factor.sign, factor.logdet, factor.rcond, factor.dtype) == (sign, 0.5, 0.4, "f")
        assert_array_equal(factor.solve(b), [1, 2])
