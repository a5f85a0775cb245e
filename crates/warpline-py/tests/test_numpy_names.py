"""`warpline.linalg` on NumPy's arrays: its names, its results, and which calls are ours."""

import inspect
import pickle

import numpy as np
import pytest
import warpline
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from warpline import linalg
from warpline.linalg import _routing

UNARY = "inv cholesky det slogdet qr eigh eigvalsh svd svdvals pinv matrix_rank".split()  # noqa: SIM905
OURS = [*UNARY, "solve", "lstsq", "matmul"]


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def assert_same(ours, theirs, signs_may_differ=False):
    assert type(ours) is type(theirs)
    for x, y in zip(parts(ours), parts(theirs), strict=True):
        assert (type(x), np.shape(x)) == (type(y), np.shape(y))
        assert np.asarray(x).dtype == np.asarray(y).dtype
        tolerance = 1e-5 if np.asarray(x).dtype.char in "fF" else 1e-9
        x, y = (abs(x), abs(y)) if signs_may_differ else (x, y)
        assert_allclose(x, y, tolerance, tolerance)


def compare(name, *arguments, device, **keywords):
    ours = getattr(linalg, name)(*arguments, **keywords, device=device)
    theirs = getattr(np.linalg, name)(*arguments, **keywords)
    assert_same(ours, theirs, name in ("qr", "eigh", "svd"))
    return ours


def test_every_other_name_is_numpys_own_object():
    assert sorted(linalg.__all__) == sorted(np.linalg.__all__)
    differing = [x for x in linalg.__all__ if getattr(linalg, x) is not getattr(np.linalg, x)]
    assert sorted(differing) == sorted(OURS)


@pytest.mark.parametrize("name", OURS)
def test_a_function_has_numpys_parameters_and_then_the_options(name):
    function = getattr(linalg, name)
    *ours, _ = inspect.signature(function).parameters.values()
    theirs = inspect.signature(getattr(np.linalg, name)).parameters.values()
    assert [(x.name, x.kind, x.default) for x in ours] == [
        (x.name, x.kind, x.default) for x in theirs
    ]
    assert f"numpy.linalg.{name}" in function.__doc__
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("axes", [(), (1,), (2, 3), (2, 0)])
def test_results_are_numpys(device, name, axes, dtype, normal):
    if name == "lstsq" and axes:
        return
    g = normal((*axes, 5, 5), dtype)
    a = g @ g.conj().swapaxes(-1, -2) + np.eye(5, dtype=dtype) if name == "cholesky" else g
    others = [] if name in UNARY else [normal((*axes, 5, 2), dtype)]
    compare(name, a, *others, device=device)


@pytest.mark.parametrize("shape", [(7, 3), (2, 3, 7), (0, 3), (2, 3, 0), (300, 4)])
def test_a_matrix_need_not_be_square(device, shape, normal):
    a = normal(shape, complex)
    for name in ("svdvals", "pinv", "qr"):
        compare(name, a, device=device)
    compare("qr", a, "r", device=device)
    compare("svd", a, False, device=device)
    q, r = linalg.qr(a, "complete", device=device)
    u, s, vh = linalg.svd(a, device=device)
    assert_allclose(q @ r, a, atol=1e-12)
    assert_allclose(u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :], a)
    assert q.shape == u.shape == (*shape[:-1], shape[-2])


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("kind", [np.ndarray.tolist, np.asmatrix, np.int8, np.asfortranarray])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_lists_integers_and_matrices_give_what_they_do_in_numpy(name, kind):
    a = kind(np.array([[4.0, 1, 0], [1, 5, 2], [0, 2, 7]]))
    compare(name, *[a] * (1 if name in UNARY else 2), device="cpu")


def test_keywords_are_numpys(device, normal):
    a, tolerances = normal((2, 6, 6), complex), np.array([0.1, 0.6])
    for name in ("eigh", "eigvalsh"):
        compare(name, a=a, UPLO="u", device=device)
    for name in ("svd", "pinv", "matrix_rank"):
        compare(name, a, hermitian=True, device=device)
    compare("svd", a, compute_uv=False, hermitian=True, device=device)
    compare("cholesky", a + 30 * np.eye(6), upper=True, device=device)
    compare("qr", a, mode="raw", device=device)
    for keywords in ({"rtol": tolerances}, {"rtol": None}, {"rcond": 0.5}):
        compare("pinv", a, **keywords, device=device)
    for keywords in ({"rtol": tolerances}, {"tol": 2}):
        compare("matrix_rank", A=a, **keywords, device=device)
    for rcond in (-1, 0, 0.5, 2):
        compare("lstsq", b=a[1, 0], a=a[0, :, :4], rcond=rcond, device=device)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        *[(name, [(3,)]) for name in UNARY if name not in ("matrix_rank", "pinv")],
        *[(name, [(3, 2)]) for name in ("inv", "cholesky", "det", "slogdet", "eigh")],
        *[(name, [(3, 3), b]) for name in ("solve", "lstsq", "matmul") for b in [(), (2,), (2, 3)]],
        *[(name, [(2, 3, 3), (4, 3, 3)]) for name in ("solve", "lstsq", "matmul")],
    ],
)
def test_wrong_shapes_are_numpys_errors(name, shapes, normal):
    arrays, kinds = [normal(shape) for shape in shapes], []
    for call in (getattr(np.linalg, name), lambda *x: getattr(linalg, name)(*x, device="cpu")):
        with pytest.raises(ValueError) as raised:
            call(*arrays)
        kinds.append(raised.type)
    assert kinds[0] is kinds[1]


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}])
def test_wrong_arguments_are_named(options):
    with pytest.raises(TypeError, match="float16 is unsupported"):
        linalg.inv(np.eye(2, dtype=np.float16), **options)
    with pytest.raises(TypeError, match="devise"):
        linalg.eigh(np.eye(2), devise="cpu", **options)
    with pytest.raises(TypeError, match="missing 1 required"):
        linalg.lstsq(np.eye(2), **options)
    with pytest.raises(TypeError, match="not object"):
        linalg.solve(np.eye(2), None, **options)
    with pytest.raises(ValueError, match="device_memory"):
        linalg.det(np.eye(2), device_memory="much", **options)
    with pytest.raises(ValueError, match="threads must be"):
        linalg.matmul(np.eye(2), np.eye(2), threads=0, **options)


@pytest.mark.parametrize("n", [2, 8, 96, 97, 300])
def test_a_singular_matrix_is_refused_at_every_size(n, dtype, rng):
    a = rng.integers(1, 99, (n, n)).astype(dtype)
    a[:, -1] = 3 * a[:, :-1].sum(1)
    for each in (a, a.tolist(), a[None]):
        with pytest.raises(LinAlgError, match="Singular matrix"):
            linalg.solve(each, np.ones(n, dtype))
        with pytest.raises(LinAlgError, match="Singular matrix"):
            linalg.inv(each)


def test_refusals_have_numpys_words_and_no_option_that_it_lacks():
    with pytest.raises(LinAlgError, match="^Matrix is not positive definite"):
        linalg.cholesky(-np.eye(2), device="cpu")
    with pytest.raises(LinAlgError, match=r"^Singular matrix[^(]*$"):
        linalg.inv([[1, 1], [1, 1 + 2**-52]])


def test_a_large_inverse_is_stored_by_rows(normal):
    assert linalg.inv(normal((200, 200))).flags.c_contiguous


@pytest.mark.parametrize("axes", [(), (3,)])
def test_a_singular_matrix_has_a_determinant(device, axes):
    compare("slogdet", np.ones((*axes, 4, 4)), device=device)
    assert_array_equal(linalg.det(np.ones((*axes, 4, 4)), device=device), 0)


@pytest.mark.parametrize("name", [name for name in OURS if name != "matmul"])
def test_a_nan_is_a_linalg_error(device, name):
    a = np.eye(3)
    a[2, 1] = np.nan
    with pytest.raises(LinAlgError, match=r"infs or NaNs: a\[2, 1\]"):
        getattr(linalg, name)(a, *[np.ones(3)] * (name not in UNARY), device=device)


@pytest.mark.parametrize("name", OURS)
def test_a_small_call_starts_no_runtime(name, dtype, hpd):
    arrays = [hpd(8, dtype)] * (1 if name in UNARY else 2)
    warpline.empty_cache()
    for each in (arrays, [x.tolist() for x in arrays]):
        assert_same(getattr(linalg, name)(*each), getattr(np.linalg, name)(*each))
    assert not warpline._runtimes._kept


def test_large_stacks_and_tall_systems_are_ours_even_without_a_gpu():
    stack, tall = np.empty((5000, 16, 16)), np.empty((200_000, 64))
    assert all(_routing.is_ours(name, stack) for name in ("inv", "eigh", "svd"))
    assert _routing.is_ours("lstsq", tall, tall[:, 0])
    assert _routing.is_ours("solve", np.empty((200, 200)), np.empty((3, 200, 1)))
    assert not _routing.is_ours("eigh", np.empty((200, 200)))
    assert not _routing.is_ours("eigh", np.ma.array(stack))
    assert not _routing.is_ours("matmul", *[np.empty((20_000, 20_000), np.int8)] * 2)


def test_a_class_with_its_own_linear_algebra_keeps_it():
    class Lazy:
        def __array_function__(self, function, *_):
            return function.__name__

    assert [getattr(linalg, name)(Lazy()) for name in UNARY] == UNARY


def test_numpys_functions_may_be_replaced_with_ours(monkeypatch):
    for name in OURS:
        monkeypatch.setattr(np.linalg, name, getattr(linalg, name))
    assert_array_equal(np.linalg.pinv(np.eye(2)), np.eye(2))
    assert np.linalg.qr(np.eye(2), "raw", device="cpu")[1].shape == (2,)


def test_a_forked_child_of_a_gpus_user_computes_on_the_cpu(script, accelerator):
    program = """
        import os, sys
        import numpy as np
        from warpline import linalg

        a = np.tile(2 * np.eye(8), (1000, 1, 1))
        linalg.inv(a, device=sys.argv[1])
        if os.fork() == 0:
            print(linalg.inv(a).sum(), linalg.eigvalsh(a).sum())
            sys.exit()
        os.wait()
    """
    assert script(program, accelerator) == ["4000.0 16000.0"]
