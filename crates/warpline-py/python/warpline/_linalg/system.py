"""What every solve has in common: the checks of its matrix, and the way of its right-hand side."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from .. import _core
from .._arrays import Array
from .precision import Scalar, epsilon, is_complex, operand, result_type

Assumption = Literal["pos", "gen"]


class Checks(NamedTuple):
    """What is assumed of a matrix, and how it is checked. The compiled half reads these names."""

    is_definite: bool | None
    # The rounding that it has had in its own type, or None to read only the lower triangle.
    epsilon: float | None
    allows_singular: bool


def checks_of(
    a: Array, assume_a: str | None, assume_symmetric: bool, allow_singular: bool
) -> Checks:
    """Return the checks of one matrix for these options, or refuse them."""
    checks = checks_for(a.shape, a.dtype, assume_a, assume_symmetric, allow_singular)
    if assume_symmetric and is_complex(a.dtype):
        _check_diagonal_is_real(a)
    return checks


def checks_for(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    assume_a: str | None,
    assume_symmetric: bool,
    allow_singular: bool,
) -> Checks:
    """Return the checks of matrices of this shape and type for these options, or refuse them."""
    if assume_a not in (None, "pos", "gen"):
        raise ValueError(f"assume_a must be None, 'pos' or 'gen', not {assume_a!r}")
    if shape[0] != shape[1]:
        raise LinAlgError(f"the matrix is {shape[0]} x {shape[1]}, not square")
    if not assume_symmetric:
        is_definite = None if assume_a is None else assume_a == "pos"
        return Checks(is_definite, epsilon(dtype), bool(allow_singular))
    if assume_a == "gen":
        raise ValueError("assume_symmetric means assume_a='pos', and cannot go with 'gen'")
    return Checks(True, None, bool(allow_singular))


def _check_diagonal_is_real(a: Array) -> None:
    """Catch most complex symmetric matrices, whose lower triangle would be taken for Hermitian."""
    diagonal, tolerance = a.diagonal(), np.cbrt(epsilon(a.dtype))
    for i in np.flatnonzero(abs(diagonal.imag) > tolerance * abs(diagonal.real))[:1]:
        raise LinAlgError(
            f"the matrix is not Hermitian, as assume_symmetric takes it to be: a[{i}, {i}] is "
            f"{diagonal[i]}"
        )


def check_rows(b: Array, n: int) -> None:
    """Refuse a right-hand side that does not have n rows."""
    if len(b) != n:
        cols = b.shape[1] if b.ndim == 2 else 1
        raise ValueError(
            f"shapes do not match: the right-hand side is {len(b)} x {cols}, and must be "
            f"{n} x {cols}"
        )


def apply_to_columns(
    rt: _core.Runtime,
    linear: Callable[[Array], Array],
    work: Scalar,
    b: Array,
    precision: str | None,
) -> Array:
    """Apply a linear map that computes in the type `work` to a vector or a matrix.

    A real map takes the real and imaginary parts of a complex `b` as twice the columns.
    """
    if is_complex(work) or not is_complex(b.dtype):
        return linear(operand(rt, b, "b", work, precision))
    dtype = result_type(None, np.dtype(work), np.dtype(np.complex64))
    columns = operand(rt, b, "b", dtype, precision, by_rows=True)
    try:
        return np.ascontiguousarray(linear(columns.view(work))).view(dtype)
    except ValueError:
        # The compiled half counts the columns of the parts.
        for row, col in np.argwhere(~np.isfinite(columns))[:1]:
            raise ValueError(
                f"array must not contain infs or NaNs: b[{row}, {col}] is {columns[row, col]}"
            ) from None
        raise


def check_determinant(logdet: float, rcond: float, refusal: str | None) -> None:
    """Refuse a determinant that the compiled half gives as NaN."""
    if np.isnan(logdet):
        # The refusal is that of a solve, which nothing gets past a pivot of zero.
        hint = " (allow_singular=True goes on regardless)" if rcond == 0 else ""
        raise LinAlgError(f"{refusal}{hint}")
