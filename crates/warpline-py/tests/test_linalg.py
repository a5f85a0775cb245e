"""Results, against SciPy's."""

import doctest
import gc
import operator
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import warpline
from numpy.testing import assert_allclose, assert_array_equal


def unaligned(a):
    moved = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def field(a):
    records = np.zeros(a.shape, [("value", a.dtype), ("flag", np.uint8)])
    records["value"] = a
    return records["value"]


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


BORROWED = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "block of rows": lambda a: np.pad(a, 3, constant_values=np.nan)[3:-3, 3:-3],
    "block of columns": lambda a: np.pad(np.asfortranarray(a), 3)[3:-3, 3:-3],
    "every other row": lambda a: a.repeat(2, 0)[::2],
    "read-only": read_only,
}
LAYOUTS = BORROWED | {
    "every other element": lambda a: a.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "backwards": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "a record's field": field,
}


def close(found, expected, tolerance=1e-11):
    assert np.shape(found) == np.shape(expected)
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("n", [1, 2, 191, 193, 600, 2100])
def test_results_are_scipys(device, n, spd, rng):
    a, b = spd(n), rng.standard_normal((n, 3))
    x, factor = scipy.linalg.solve(a, b, assume_a="pos"), warpline.cholesky(a, device=device)
    close(warpline.solve(a, b, device=device), x)
    close(warpline.solve(a, b[:, 1], device=device), x[:, 1])
    close(factor.solve(b), x)
    close(factor.solve(b[:, 1]), x[:, 1])
    close(factor.lower(), scipy.linalg.cholesky(a, lower=True))
    assert factor.logdet == pytest.approx(np.linalg.slogdet(a)[1], rel=1e-11)
    assert warpline.logdet(a, device=device) == pytest.approx(factor.logdet, rel=1e-12)
    assert (factor.device, factor.shape, factor.dtype) == (device, (n, n), np.float64)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_and_is_left_unchanged(device, layout, spd, rng):
    plain = spd(300), rng.standard_normal((300, 5))
    a, b = map(LAYOUTS[layout], plain)
    x = scipy.linalg.solve(*plain)
    close(warpline.solve(a, b, device=device), x)
    close(warpline.solve(a, b[:, 2], device=device), x[:, 2])
    close(warpline.cholesky(a, device=device).solve(b), x)
    close(warpline.matmul(b.T, a, device=device), plain[1].T @ plain[0])
    assert warpline.logdet(a, device=device) == pytest.approx(np.linalg.slogdet(plain[0])[1])
    assert_array_equal(a, plain[0])
    assert_array_equal(b, plain[1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_general_matrix_of_any_type_may_have_any_layout(device, layout, dtype, normal):
    plain = normal((130, 130), dtype), normal((130, 5), np.result_type(dtype, np.complex64))
    a, b = map(LAYOUTS[layout], plain)
    x, tolerance = np.linalg.solve(*plain), max(1e-10, 10 * np.finfo(dtype).eps)
    factor = warpline.lu(a, device=device)
    close(warpline.solve(a, b, device=device), x, tolerance)
    close(warpline.solve(a, b[:, 2], device=device), x[:, 2], tolerance)
    close(factor.solve(b), x, tolerance)
    close(pickle.loads(pickle.dumps(factor)).solve(b), x, tolerance)
    close(warpline.inv(a, device=device), np.linalg.inv(plain[0]), tolerance)
    close(warpline.slogdet(a, device=device), np.array(np.linalg.slogdet(plain[0])), tolerance)
    close(warpline.matmul(a, b, device=device), plain[0] @ plain[1], tolerance)
    close(warpline.matmul(b.T, a, device=device), plain[1].T @ plain[0], tolerance)
    assert_array_equal(a, plain[0])
    assert_array_equal(b, plain[1])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_layouts_without_runs_of_memory_are_copied(layout, dtype, hpd):
    a, b = LAYOUTS[layout](hpd(400, dtype)), np.ones(400)
    tracemalloc.start()
    warpline.solve(a, b)
    warpline.solve(a, 1j * b)
    warpline.solve(a, a, assume_a="gen")
    warpline.lu(a).solve(a)
    warpline.inv(a)
    warpline.cholesky(a)
    warpline.logdet(a)
    warpline.matmul(a, a)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (peak < a.nbytes / 4) == (layout in BORROWED)


def test_broadcast_and_overlapping_rows_are_read_as_numpy_reads_them(device):
    repeated = np.broadcast_to(np.arange(5.0), (4, 5))
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(7.0), 3)
    assert_array_equal(warpline.matmul(repeated, windows, device=device), repeated @ windows)


def test_a_mapped_file_is_solved_in_place(device, spd, tmp_path):
    a = spd(200)
    np.save(tmp_path / "a.npy", a)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    close(warpline.solve(mapped, a.sum(1), device=device), np.ones(200))


@pytest.mark.parametrize(
    ("a", "b"),
    [((5, 7), (7, 3)), ((7,), (7, 3)), ((5, 7), (7,)), ((7,), (7,)), ((1, 1), (1, 1))]
    + [
        ((0, 4), (4, 2)),
        ((3, 0), (0, 2)),
        ((3, 4), (4, 0)),
        ((0,), (0,)),
        ((450, 700), (700, 210)),
    ],
)
def test_products_have_numpys_shapes(device, a, b, rng):
    a, b = rng.standard_normal(a), rng.standard_normal(b)
    product = warpline.matmul(a, b, device=device)
    close(product, a @ b)
    assert type(product) is type(a @ b)


def test_nan_passes_through_a_product(device):
    a = np.array([[np.nan, 1], [np.inf, 1], [1, 1]])
    assert_array_equal(warpline.matmul(a, np.ones(2), device=device), [np.nan, np.inf, 2])


def test_empty_systems_have_empty_solutions(device):
    assert warpline.solve(np.empty((0, 0)), np.empty(0), device=device).shape == (0,)
    assert warpline.solve(np.eye(3), np.empty((3, 0)), device=device).shape == (3, 0)
    assert warpline.cholesky(np.empty((0, 0)), device=device).solve([]).shape == (0,)
    assert warpline.logdet(np.empty((0, 0)), device=device) == 0
    assert warpline.solve(np.eye(3), np.empty((3, 0), complex), device=device).shape == (3, 0)
    for assume_a in (None, "gen"):
        assert warpline.inv(np.empty((0, 0)), assume_a=assume_a, device=device).shape == (0, 0)
        assert warpline.slogdet(np.empty((0, 0)), assume_a=assume_a, device=device) == (1, 0)
    factor = warpline.lu(np.empty((0, 0)), device=device)
    for each in (factor, pickle.loads(pickle.dumps(factor))):
        assert (each.solve([]).shape, each.inv().shape, each.upper().shape) == (
            (0,),
            (0, 0),
            (0, 0),
        )


@pytest.mark.parametrize(
    ("a", "b", "precision", "result"),
    [
        (np.float32, np.float32, None, np.float32),
        (np.float16, np.float32, None, np.float32),
        (np.float32, np.float64, None, np.float64),
        (np.int64, np.float32, None, np.float64),
        (np.uint8, np.bool_, None, np.float64),
        (np.float32, np.float32, "f64", np.float64),
        (np.float64, np.float64, "f32", np.float32),
        (np.float32, np.float32, "mixed", np.float64),
        (np.complex64, np.complex64, None, np.complex64),
        (np.complex64, np.float16, None, np.complex64),
        (np.float32, np.complex64, None, np.complex64),
        (np.float64, np.complex64, None, np.complex128),
        (np.complex64, np.float64, None, np.complex128),
        (np.complex64, np.int64, None, np.complex128),
        (np.float32, np.complex128, None, np.complex128),
        (np.complex64, np.float32, "f64", np.complex128),
        (np.complex128, np.float64, "f32", np.complex64),
        (np.float64, np.complex128, "f32", np.complex64),
        (np.float32, np.complex64, "mixed", np.complex128),
        (np.complex64, np.float32, "mixed", np.complex128),
    ],
)
def test_the_type_follows_the_inputs_unless_a_precision_is_named(device, a, b, precision, result):
    a, b = np.array([[4, 2], [2, 5]], a), np.ones(2, b)
    x = warpline.solve(a, b, precision=precision, device=device)
    assert x.dtype == result
    assert_allclose(x, [3 / 16, 2 / 16], rtol=1e-6)
    if precision != "mixed":
        products = (warpline.matmul(*each, precision=precision) for each in [(a, b), (b, a)])
        assert [(each.dtype, each.tolist()) for each in products] == [(result, [6, 7])] * 2


def test_each_precision_reaches_its_own_accuracy(device, spd, rng):
    a, b = spd(500), rng.standard_normal(500)
    x = scipy.linalg.solve(a, b)
    close(warpline.solve(a, b, precision="mixed", device=device), x, 1e-12)
    close(warpline.solve(a, b, precision="f32", device=device), x, 1e-4)
    factor = warpline.cholesky(a, precision="f32", device=device)
    assert factor.dtype == factor.solve(b).dtype == factor.lower().dtype == np.float32
    close(factor.solve(b), x, 1e-4)
    close(warpline.matmul(a, a, precision="f32", device=device), a @ a, 1e-5)


def test_mixed_precision_falls_back_where_f32_breaks_down(device):
    a = np.array([[1, 1], [1, 1 + 1e-12]])
    assert_allclose(warpline.solve(a, [1, 1], precision="mixed", device=device), [1, 0], atol=1e-9)


def test_the_rounding_of_a_shorter_type_is_no_asymmetry(device, spd):
    a = spd(50).astype(np.float32)
    a[3, 9] = np.nextafter(a[9, 3], np.float32(9))
    expected = scipy.linalg.solve(a.astype(float), np.ones(50))
    close(warpline.solve(a, np.ones(50), device=device), expected, 1e-7)
    close(warpline.cholesky(a, device=device).solve(np.ones(50)), expected, 1e-7)


def test_assuming_symmetry_reads_only_the_lower_triangle(device, spd):
    a = spd(250)
    half = np.where(np.tri(250, dtype=bool), a, np.nan)
    for each in (half, np.asfortranarray(half)):
        close(warpline.solve(each, a.sum(1), assume_symmetric=True, device=device), np.ones(250))


def test_a_matrix_beyond_the_budget_passes_through_it(accelerator, spd, rng):
    a, b = spd(1000), rng.standard_normal(1000)
    x = scipy.linalg.solve(a, b)
    for budget in ("1MiB", 1_000_000):
        options = {"device": accelerator, "device_memory": budget}
        close(warpline.solve(a, b, **options), x)
        close(warpline.cholesky(a, **options).solve(b), x)
        close(warpline.matmul(a, a, **options), a @ a)


def test_several_devices_share_a_factor(spd):
    a = spd(500)
    factor = warpline.cholesky(a, device="sim:2")
    assert factor.device == "sim:2"
    close(factor.solve(a.sum(1)), np.ones(500))


def test_further_solves_send_only_the_right_hand_side(accelerator, spd):
    a = spd(600)
    b, factor = a.sum(1), warpline.cholesky(a, device=accelerator)
    runtime = warpline._runtimes.runtime(accelerator, None, None)
    a[:] = np.nan
    warpline.empty_cache()
    gc.collect()
    before = runtime.bytes_to_device()
    for _ in range(3):
        close(factor.solve(b), np.ones(600))
    assert runtime.bytes_to_device() - before == 3 * b.nbytes


def test_a_factor_is_not_changed_through_its_copies(device, spd):
    a = spd(20)
    factor = warpline.cholesky(a, device=device)
    factor.lower()[:] = 0
    np.asarray(factor)[:] = 0
    close(np.asarray(factor) @ np.asarray(factor).T, a)


def test_a_pickled_factor_solves_on_the_cpu(device, spd):
    a = spd(200)
    factor = warpline.cholesky(a, device=device)
    copy = pickle.loads(pickle.dumps(factor))
    assert (copy.device, copy.logdet) == ("cpu", factor.logdet)
    close(copy.solve(a.sum(1)), np.ones(200))


def test_threads_share_a_factor_and_keep_their_failures_apart(device, spd):
    a = spd(400)
    factor = warpline.cholesky(a, device=device)

    def work(scale):
        with pytest.raises(np.linalg.LinAlgError):
            warpline.logdet(-a, device=device)
        return factor.solve(scale * a.sum(1)) + warpline.solve(a, scale * a.sum(1), device=device)

    with ThreadPoolExecutor(4) as pool:
        for scale, x in enumerate(pool.map(work, range(1, 13)), 1):
            close(x, np.full(400, 2.0 * scale))


@pytest.mark.parametrize(
    "name",
    ["solve", "inv", "slogdet", "logdet", "cholesky", "lu", "matmul", "upload"]
    + ["LU.solve_lower", "Cholesky.multiply_lower"],
)
def test_the_examples_in_docstrings_hold(name):
    documented = operator.attrgetter(name)(warpline)
    (examples,) = doctest.DocTestFinder().find(documented, globs=vars(warpline))
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert (failed, attempted > 0) == (0, True)
