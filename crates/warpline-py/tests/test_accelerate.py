"""`warpline.accelerate` takes over large calls, and gives what NumPy and SciPy would."""

import inspect
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from scipy.linalg import cholesky
from warpline import accelerate
from warpline.accelerate import _route
from warpline.linalg import _routing

# A square matrix of this order is just large enough.
N = 190

# Expressions whose values do not depend on the signs of vectors. `h` is Hermitian and positive
# definite, and `low` and `up` are its triangles with noise in the other one.
CALLS = {
    "numpy.linalg": [
        "solve(a, b)",
        "inv(a=a)",
        "det(a)",
        "slogdet(a)",
        "cholesky(low)",
        "lstsq(tall, tall[:, :2] ** 2, rcond=None)[::3]",
        "pinv(tall)",
        "matrix_rank(a)",
        "abs(qr(tall)[1])",
        "eigh(up, 'U')[0]",
        "eigvalsh(low)",
        "svd(tall, False)[1]",
        "norm(a, 2)",
        "solve(np.stack([a, h]), b)",
    ],
    "scipy.linalg": [
        "solve(a, b[:, 0])",
        "solve(a, b.tolist(), assume_a='gen')",
        "solve(a.real, b.real, transposed=True)",
        "solve(up, b, assume_a='pos')",
        "solve(low, b, lower=True, assume_a='pos')",
        "solve(up, b, assume_a='her')",
        "solve(low, b, lower=True, assume_a='sym')",
        "inv(a)",
        "det(a * 10)",
        "cholesky(up)",
        "cholesky(low, lower=True)",
        "cho_solve(cho_factor(up), b)",
        "cho_solve(cho_factor(low, lower=True), b[:, 0])",
        "cho_solve((a, False), b)",
        "solve_triangular(a, b)",
        "solve_triangular(a, b, 'C', lower=True)",
        "solve_triangular(a, h, 1, unit_diagonal=True)",
        "lstsq(tall, tall[:, 0] ** 2)",
        "lstsq(tall.T, b, lapack_driver='gelss')",
        "lstsq(np.hstack([tall, tall[:, :1]]), tall[:, :2] ** 2, 1e-5)[:3]",
        "pinv(tall, atol=0.9, return_rank=True)",
        "abs(qr(tall, mode='r')[0])",
        "np.matmul(*qr(tall))",
        "abs(qr(tall, mode='economic')[0])",
        "abs(eigh(low, subset_by_index=[N - 2, N - 1])[1])",
        "eigvalsh(up, lower=False, subset_by_value=(1.5, 3))",
        "eigvalsh(a, low)",
        "abs(eigh(a, up, lower=False, subset_by_index=[0, 1])[1])",
        "abs(svd(tall, full_matrices=False)[0][:, 0])",
        "svdvals(tall)",
    ],
}


@pytest.fixture(autouse=True)
def uninstall():
    yield
    accelerate.uninstall()


def places():
    return {row.place for row in accelerate.report()}


def assert_same(found, expected, tolerance):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    scale = abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize(("dtype", "order"), [("d", "C"), ("f", "C"), ("D", "F")])
@pytest.mark.parametrize(("module", "call"), [(m, call) for m in CALLS for call in CALLS[m]])
def test_a_large_call_is_ours_and_gives_the_same(module, call, dtype, order, device, normal, hpd):
    if call == "det(a * 10)" and dtype == "f":
        pytest.skip("SciPy's own may overflow in single precision")
    h, a = hpd(N, dtype), normal((N, N), dtype) / 50 + np.eye(N, dtype=dtype)
    arrays = {"a": a, "h": h, "b": normal((N, 3), dtype), "tall": normal((300, N), dtype) / 10}
    arrays |= {"low": np.tril(h) + np.triu(a, 1), "up": np.triu(h) + np.tril(a, -1)}
    arrays = {name: np.asarray(each, order=order) for name, each in arrays.items()}
    library = scipy.linalg if module == "scipy.linalg" else np.linalg
    names = vars(library) | {"np": np, "N": N} | arrays
    expected, before = eval(call, names), pickle.dumps(arrays)

    accelerate.install(device)
    found = eval(call, names)
    assert places() == {device}, accelerate.report()
    assert_same(found, expected, 2e-3 if dtype == "f" else 1e-10)
    assert pickle.dumps(arrays) == before


@pytest.mark.parametrize("name", ["cholesky", "inv", "pinv", "eigh", "svd", "qr"])
def test_results_have_scipys_memory_order(name, spd):
    def orders():
        result = getattr(scipy.linalg, name)(spd(N))
        return [each.strides for each in (result if isinstance(result, tuple) else [result])]

    expected = orders()
    accelerate.install("cpu")
    assert orders() == expected and places() == {"cpu"}


def test_a_result_overwrites_the_argument_that_scipy_would_put_it_in(spd, normal):
    a, b = spd(N), normal(N)
    expected = scipy.linalg.solve_triangular(a, b)
    accelerate.install("cpu")
    scipy.linalg.solve_triangular(a, b, overwrite_b=True)
    assert np.allclose(b, expected) and places() == {"cpu"}


@pytest.mark.parametrize("lower", [False, True])
def test_a_definite_solve_makes_no_copy_of_the_matrix(spd, normal, lower):
    a, b = spd(600), normal((600, 1))
    accelerate.install("cpu")
    tracemalloc.start()
    scipy.linalg.solve(a, b, lower=lower, assume_a="pos")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < a.size / 2 and places() == {"cpu"}


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda a: scipy.linalg.qr(a, pivoting=True), "pivoting=True"),
        (lambda a: np.linalg.qr(a, "raw"), "mode='raw'"),
        (lambda a: scipy.linalg.solve(np.triu(a), a), "triangular"),
        (lambda a: scipy.linalg.lstsq(a, a, lapack_driver="gelsy")[0], "gelsy"),
        (lambda a: np.linalg.inv(np.ma.array(a)), "MaskedArray"),
        (lambda a: np.linalg.det((a > 0.05).astype(np.int8)), "int8"),
        (lambda a: np.linalg.inv(a * np.nan), "NaN"),
        (lambda a: np.linalg.solve(a, a[0] * np.inf), "NaN"),
    ],
)
def test_what_we_cannot_honour_stays_and_the_report_says_why(call, reason, spd):
    a = spd(N)
    expected = call(a)
    accelerate.install("cpu")
    np.testing.assert_equal(call(a), expected)
    (row,) = accelerate.report()
    assert row.function.startswith(row.place) and reason in row.reason


def test_nan_in_the_triangle_that_is_not_read_is_refused_unless_unchecked(spd, device):
    a = spd(N)
    expected, a[-1, 0] = cholesky(a), np.nan
    accelerate.install(device)
    with pytest.raises(ValueError, match="infs or NaNs"):
        cholesky(a)
    assert np.allclose(cholesky(a, check_finite=False), expected)
    assert places() == {"scipy", device}


@pytest.mark.parametrize("solve", [np.linalg.solve, scipy.linalg.solve])
def test_a_singular_system_is_refused(solve, normal, device):
    a = normal((N, N - 1)) @ normal((N - 1, N))
    accelerate.install(device)
    with pytest.raises(LinAlgError, match="^Singular matrix") as caught:
        solve(a, a[0])
    assert places() == {device} and "allow_singular" not in str(caught.value)


def test_a_device_that_is_out_of_memory_falls_back(spd, accelerator):
    a = spd(N)
    accelerate.install(accelerator, device_memory=1024)
    assert np.allclose(np.linalg.inv(a) @ a, np.eye(N))
    (row,) = accelerate.report()
    assert row.place == "numpy" and "MemoryError" in row.reason


def test_small_calls_are_left_alone_and_large_ones_that_do_not_gain_stay(spd):
    accelerate.install()
    np.linalg.inv(spd(100))
    assert not accelerate.report()
    np.linalg.inv(spd(N))
    assert [(row.place, row.reason) for row in accelerate.report()] == [
        ("numpy", "a GPU would not be faster")
    ]


def test_the_gpu_is_started_once_the_calls_that_stayed_have_taken_as_long(monkeypatch):
    monkeypatch.setattr(_route, "_FIRST_GPU", "sim:1")
    session, rt = _route.Session({}), _routing.runtime_of({"device": "sim:1"})
    uploads = [rt.bytes_to_device()]
    for seconds in [*[0.005] * 300, 0.6, 0.6, 5]:
        session.note_no_gain(seconds)
        uploads.append(rt.bytes_to_device())
    assert np.flatnonzero(np.diff(uploads)).tolist() == [301]


def test_functions_stay_the_same_objects_and_uninstall_restores_them(spd):
    def describe():
        functions = np.linalg.svd, scipy.linalg.eigh, cholesky
        seen = pickle.dumps, inspect.signature, inspect.getsource, inspect.getdoc, id
        return [look(function) for function in functions for look in seen]

    before, code = describe(), cholesky.__code__
    accelerate.install("cpu")
    accelerate.load_ipython_extension(None)
    assert describe() == before
    cholesky(spd(N))
    accelerate.uninstall()
    cholesky(spd(N))
    assert describe() == before and cholesky.__code__ is code
    assert [row.calls for row in accelerate.report()] == [1]


def test_an_array_with_its_own_functions_still_gets_the_call():
    class Lazy:
        size = 10**8

        def __array_function__(self, function, *_):
            return {np.linalg.inv: "its own"}[function]

    accelerate.install("cpu")
    assert np.linalg.inv(Lazy()) == "its own"


def test_the_report_sums_the_calls_of_all_threads(spd):
    accelerate.install("cpu")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(np.linalg.inv, [spd(N)] * 12))
    (row,) = accelerate.report()
    assert row[:5] == ("numpy.linalg.inv", ((N, N),), "cpu", "", 12)
    assert repr(accelerate.report()).splitlines()[1].split()[1:4] == [f"{N}x{N}", "cpu", "12"]


def test_scipy_is_taken_over_when_it_is_imported_and_not_before(script):
    source = """
        import sys, numpy, warpline.accelerate
        warpline.accelerate.install("cpu")
        warpline.accelerate.install("cpu")
        numpy.linalg.det(numpy.eye(200))
        print("scipy" in sys.modules)
        from scipy.linalg import det
        det(numpy.eye(200))
        print(*sorted(f"{row.function} {row.calls}" for row in warpline.accelerate.report()))
    """
    assert script(source) == ["False", "numpy.linalg.det 1 scipy.linalg.det 1"]
