"""Least squares, pseudo-inverses and ranks, which all drop the small singular values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.linalg import LinAlgError

from .. import _core
from .._linalg import stacks
from .._linalg.call import Call, Output
from .._linalg.libraries import NUMPY, adopt
from .._linalg.precision import epsilon, real_type
from ._decompositions import decompose, singular_values
from ._dispatch import begin, matrix_shape, routed
from ._routing import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["lstsq", "matrix_rank", "pinv"]

# To `pinv`, an `rtol` of None differs from none.
_UNSET: Any = vars(np)["_NoValue"]


@routed(operands=2)
def lstsq(a: Any, b: Any, rcond: float | None = None, **options: Unpack[Options]) -> Any:
    """Return the shortest `x` with the least `|a @ x - b|`, residuals, rank and singular values."""
    call, (a, b) = begin(options, a, b)
    columns = b[:, None] if b.ndim == 1 else b
    for each in (a, columns):
        if each.ndim != 2:
            raise LinAlgError(f"{each.ndim}-dimensional array given. Array must be two-dimensional")
    (m, n), (rows, k) = a.shape, columns.shape
    if rows != m:
        raise LinAlgError("Incompatible dimensions")
    if rcond is not None:
        # LAPACK takes any other to mean the unit roundoff.
        rcond = float(rcond) if 0 < rcond < 1 else epsilon(call.work) / 2
    outputs = Output((n, k)), Output((k,), is_real=True), Output((min(m, n),), is_real=True)
    x, norms, s, (rank,) = call.run(_core.stack_lstsq, [a, columns], rcond, *outputs)
    return (
        call.result(x[:, 0] if b.ndim == 1 else x),
        call.result(norms**2 if rank == n < m else norms[:0]),
        np.int32(rank) if call.library is NUMPY else adopt(call.library, np.int32(rank)),
        call.result(s, is_matrix=False),
    )


@routed()
def pinv(
    a: Any,
    rcond: Any = None,
    hermitian: bool = False,
    *,
    rtol: Any = _UNSET,
    **options: Unpack[Options],
) -> Any:
    """Return the pseudo-inverse, without the singular values up to `rcond` times the largest."""
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    call, (a,) = begin(options, a)
    if rtol is None:
        rcond = max(matrix_shape(a)) * epsilon(call.dtype)
    elif rtol is not _UNSET:
        rcond = rtol
    elif rcond is None:
        # NumPy's default is for values that were computed in double precision.
        rcond = 1e-15 * epsilon(call.work) / epsilon(np.float64)
    s, u, vh = decompose(call, a, hermitian, is_full=False)
    is_kept = s > _for_each(call, rcond) * s[..., :1]
    with np.errstate(over="ignore"):
        reciprocals = is_kept / call.library.xp.where(is_kept, s, 1)
    if call.library.xp.isinf(reciprocals).any():
        raise LinAlgError("the result overflows its element type")
    # Conjugating the scaled Vh and the product spares a copy of U, which may be tall.
    transposed = stacks.matmul(call, u, reciprocals[..., None] * vh)
    return call.result(call.library.contiguous(transposed.conj().swapaxes(-1, -2)))


@routed()
def matrix_rank(
    A: Any,
    tol: Any = None,
    hermitian: bool = False,
    *,
    rtol: Any = None,
    **options: Unpack[Options],
) -> Any:
    """Return the number of singular values above `tol`, or above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    call, (a,) = begin(options, A)
    if a.ndim < 2:
        rank = int((a != 0).any())
        return rank if call.library is NUMPY else adopt(call.library, rank)
    s = singular_values(call, a, hermitian)
    if tol is not None:
        return (s > _for_each(call, tol)).sum(-1)
    rtol = max(a.shape[-2:]) * epsilon(call.dtype) if rtol is None else rtol
    return (s > _for_each(call, rtol) * s[..., :1]).sum(-1)


def _for_each(call: Call, tolerance: Any) -> Any:
    """Return a number, or one for each matrix, with an axis for the singular values."""
    tolerance = np.asarray(tolerance) if call.library is NUMPY else adopt(call.library, tolerance)
    return call.library.cast(tolerance, real_type(call.work))[..., None]
