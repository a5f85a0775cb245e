"""SciPy's decompositions, for arguments that it has accepted. `_scipy` gives the results their form."""

from functools import partial
from typing import Any

import numpy as np

from .. import linalg
from .._arrays import Array
from .._linalg.precision import result_type
from ..linalg._routing import Options
from ._route import Declined
from ._scipy_solvers import epsilon
from ._triangles import check_no_stack, check_unread, mirrored, substitute

__all__ = ["cho_factor", "cholesky", "eigh", "eigvalsh", "pinv", "qr", "svd", "svdvals"]


def cholesky(a: Array, *, options: Options, lower: bool, check_finite: bool) -> Any:
    check_unread(a, check_finite)
    return linalg.cholesky(a, upper=not lower, **options)


def cho_factor(a: Array, *, options: Options, lower: bool, check_finite: bool) -> Any:
    factor = cholesky(a, options=options, lower=lower, check_finite=check_finite)
    return factor, np.full(a.shape[:-2], lower)


def qr(a: Array, *, options: Options, mode: str) -> Any:
    if mode == "raw":
        raise Declined("mode='raw'")
    if mode != "r":
        return linalg.qr(a, "reduced" if mode == "economic" else "complete", **options)
    top = linalg.qr(a, "r", **options)
    # SciPy's R has all the rows of `a`.
    r = np.zeros(a.shape, top.dtype)
    r[..., : top.shape[-2], :] = top
    return (r,)


def eigh(
    a: Array,
    b: Array | None = None,
    *,
    options: Options,
    lower: bool,
    check_finite: bool,
    subset_by_index: Any,
    subset_by_value: Any,
    driver: str | None,
    eigvals_only: bool,
) -> Any:
    """All drivers mean the same result. A subset is cut from the whole, which costs little more."""
    n = a.shape[-1]
    first, last = (0, n - 1) if subset_by_index is None else map(int, subset_by_index)
    if not 0 <= first <= last < n:
        raise Declined(f"subset_by_index={subset_by_index!r}")
    if subset_by_value is not None:
        check_no_stack(a)
    check_unread(a, check_finite)
    if b is not None:
        check_no_stack(a, b)
        # With b = L Lᴴ, the values are those of L⁻¹ a L⁻ᴴ.
        b = b.astype(np.result_type(a, b), copy=False)
        factor = cholesky(b, options=options, lower=lower, check_finite=check_finite)
        divide = [(lower, "N" if lower else "C")]
        half = substitute(factor, mirrored(a, lower, True), divide, options)
        a = substitute(factor, half.conj().T, divide, options)
    solver = linalg.eigvalsh if eigvals_only else linalg.eigh
    found = solver(a, "L" if lower else "U", **options)
    w = found if eigvals_only else found[0]
    kept = slice(first, last + 1)
    if subset_by_value is not None:
        kept = slice(*np.searchsorted(w, subset_by_value, "right"))
    if eigvals_only:
        return w[..., kept]
    v = found[1][..., kept]
    if b is not None and v.size:
        v = substitute(factor, v, [(lower, "C" if lower else "N")], options)
    return w[..., kept], v


eigvalsh = partial(eigh, eigvals_only=True)


def svd(
    a: Array, *, options: Options, full_matrices: bool, compute_uv: bool, lapack_driver: str
) -> Any:
    """Both drivers mean the same result."""
    return linalg.svd(a, bool(full_matrices), compute_uv=bool(compute_uv), **options)


def svdvals(a: Array, *, options: Options) -> Any:
    return linalg.svdvals(a, **options)


def pinv(
    a: Array, *, options: Options, atol: float | None, rtol: float | None, return_rank: bool
) -> Any:
    u, s, vh = linalg.svd(a.astype(result_type("f64", a.dtype), copy=False), False, **options)
    rtol = max(a.shape[-2:]) * epsilon(a) if rtol is None else rtol
    is_kept = s > float(atol or 0) + float(rtol) * s[..., :1]
    scaled = vh * np.divide(1, s, np.zeros_like(s), where=is_kept)[..., None]
    inverse = linalg.matmul(u, scaled, **options).conj().swapaxes(-1, -2)
    return (inverse, is_kept.sum(-1)) if return_rank else inverse
