"""SciPy's solvers, for arguments that it has accepted. `_scipy` gives the results their form."""

from typing import Any

import numpy as np

from .. import _linalg, linalg
from .._arrays import Array
from .._linalg.precision import is_single, result_type
from ..linalg._routing import Options
from ._route import Declined
from ._triangles import check_no_stack, check_unread, mirrored, substitute

__all__ = ["cho_solve", "det", "inv", "lstsq", "solve", "solve_triangular"]

_DEFINITE = ("pos", "positive definite")


def solve(
    a: Array,
    b: Array,
    *,
    options: Options,
    lower: bool,
    assume_a: str | None,
    transposed: bool,
    check_finite: bool,
) -> Any:
    if transposed:
        a, lower = a.swapaxes(-1, -2), not lower
    if assume_a not in _DEFINITE:
        return linalg.solve(_general(a, assume_a, lower, check_finite), b, **options)
    check_no_stack(a, b)
    check_unread(a, check_finite)
    if lower:
        return _linalg.solve(a, b, assume_symmetric=True, **options)
    # The lower triangle of the transpose is that of the conjugate, with no copy.
    return _linalg.solve(a.T, b.conj(), assume_symmetric=True, **options).conj()


def inv(
    a: Array,
    *,
    options: Options,
    check_finite: bool,
    assume_a: str | None = "gen",
    lower: bool = False,
) -> Any:
    if assume_a not in _DEFINITE:
        return linalg.inv(_general(a, assume_a, lower, check_finite), **options)
    check_no_stack(a)
    check_unread(a, check_finite)
    inverse = _linalg.inv(a if lower else a.T, assume_symmetric=True, **options)
    return inverse if lower else inverse.T


def _general(a: Array, assume_a: str | None, lower: bool, check_finite: bool) -> Array:
    """Return the whole matrix, unless it has a structure that SciPy solves in far fewer steps."""
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        check_unread(a, check_finite)
        return mirrored(a, lower, assume_a.startswith("her"))
    if assume_a not in (None, "gen", "general"):
        raise Declined(f"assume_a={assume_a!r}")
    if assume_a is None and a.ndim == 2 and not (a[0, -1] and a[-1, 0]):
        from scipy.linalg import bandwidth

        if min(widths := bandwidth(a)) == 0 or max(widths) == 1:
            raise Declined("the matrix is triangular or tridiagonal")
    return a


def det(a: Array, *, options: Options) -> Any:
    # SciPy's is double even for single input, whose range it soon exceeds.
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return linalg.det(a.astype(result_type("f64", a.dtype), copy=False), **options)


def cho_solve(c: Array, b: Array, *, options: Options, lower: bool, check_finite: bool) -> Any:
    check_no_stack(c, b)
    check_unread(c, check_finite)
    return substitute(c, b, [(lower, trans) for trans in ("NC" if lower else "CN")], options)


def solve_triangular(
    a: Array,
    b: Array,
    *,
    options: Options,
    trans: int | str,
    lower: bool,
    unit_diagonal: bool,
    check_finite: bool,
) -> Any:
    check_no_stack(a, b)
    check_unread(a, check_finite)
    if unit_diagonal:
        if b.size < a.size / 16:
            raise Declined("unit_diagonal=True, with too few columns to pay for a copy")
        a = a.copy("K")
        np.einsum("...ii->...i", a)[...] = 1
    return substitute(a, b, [(lower, trans if isinstance(trans, str) else "NTC"[trans])], options)


def epsilon(*arrays: Array) -> float:
    """Return the ε of the type that SciPy would compute in, on which its default cutoffs rest."""
    return 2.0**-23 if all(is_single(each.dtype) for each in arrays) else 2.0**-52


def lstsq(
    a: Array, b: Array, *, options: Options, cond: float | None, lapack_driver: str | None
) -> Any:
    from scipy.linalg import lstsq as original

    check_no_stack(a, b)
    # This one finds the rank by pivoting.
    if (lapack_driver or original.default_lapack_driver) == "gelsy":
        raise Declined("lapack_driver='gelsy'")
    if cond is None:
        cond = epsilon(a, b)
    elif not 0 < cond < 1:
        raise Declined(f"cond={cond!r}")
    x, residuals, rank, s = linalg.lstsq(a, b, cond, **options)
    if rank < a.shape[1] < len(a):
        # Some versions give none then, and others NaN.
        residuals = original(np.zeros((2, 1), x.dtype), np.zeros((2, *b.shape[1:]), x.dtype))[1]
    elif b.ndim == 1 and residuals.size:
        residuals = residuals[0]
    return x, residuals, rank, s
