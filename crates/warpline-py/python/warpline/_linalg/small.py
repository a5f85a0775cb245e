"""Small calls with default options, at about NumPy's cost.

Each function returns None unless all is clearly well. The usual way then gives the errors.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .. import _core
from .._arrays import Array
from .numpy_linalg import NAMES
from .precision import narrow

# Operands with fewer elements than this in all are never worth a runtime.
SMALL = 1 << 15

_MOST_ROWS = 96
_MOST_MATRICES = 100
_EXACT = 2.0**53


def solve(a: object, b: object) -> Array | None:
    """Return the solution, or the inverse if `b` is None."""
    x = _core.solve_small(a, b)
    if x is not None:
        return x
    left, right = _plain(a), _plain(a if b is None else b)
    if left is None or right is None:
        return None
    dtype = np.promote_types(left.dtype, right.dtype)
    work = np.complex128 if dtype.kind == "c" else np.float64
    x = _solve_each(np.asarray(left, work), None if b is None else np.asarray(right, work))
    if x is None or dtype == work:
        return x
    try:
        return narrow(
            x, "the solution", dtype.type, LinAlgError, axes=(-1 if right.ndim == 1 else -2,)
        )
    except LinAlgError:
        return None


def _solve_each(a: Array, b: Array | None) -> Array | None:
    """Solve one system or a short stack, with one right-hand side for all or one for each."""
    if a.ndim <= 2:
        return _core.solve_small(a, b)
    count, solutions = math.prod(a.shape[:-2]), []
    if count > _MOST_MATRICES:
        return None
    if b is None or b.ndim <= 2:
        sides: Any = [b] * count
    elif b.shape[:-2] == a.shape[:-2]:
        sides = b.reshape(count, *b.shape[-2:])
    else:
        return None
    for matrix, side in zip(a.reshape(count, *a.shape[-2:]), sides, strict=True):
        if (x := _core.solve_small(matrix, side)) is None:
            return None
        solutions.append(x)
    return np.array(solutions).reshape(a.shape[:-2] + solutions[0].shape)


def slogdet(a: object, is_definite: bool) -> tuple[Any, float] | None:
    """Return the sign and the logarithm, as Python's numbers."""
    square = _plain(a)
    if square is None or square.ndim != 2:
        return None
    square = np.asarray(square, np.complex128 if square.dtype.kind == "c" else np.float64)
    if _core.solve_small(square, np.zeros(len(square), square.dtype)) is None:
        return None
    if not is_definite:
        sign, log = NAMES["slogdet"](square)
        return sign.item(), float(log)
    if (square != square.conj().T).any():
        return None
    try:
        diagonal = NAMES["cholesky"](square).diagonal()
    except LinAlgError:
        return None
    return square.dtype.type(1).item(), 2 * float(np.log(diagonal.real).sum())


def matmul(a: object, b: object) -> Array | None:
    """Return the product of lists or integers. The caller has a shorter way for floats."""
    left, right = _plain(a), _plain(b)
    if left is None or right is None:
        return None
    try:
        # No sum of integers was rounded, and none of floats overflows.
        with np.errstate(all="ignore"):
            return left @ right if ((abs(left) @ abs(right)) < _EXACT).all() else None
    except ValueError:
        return None


def _plain(x: object) -> Array | None:
    """Return a small array of single or double values, which integers become."""
    if type(x) is list and len(x) <= _MOST_ROWS:
        x = np.asarray(x)
    if type(x) is not np.ndarray or not 0 < x.size < SMALL or x.ndim == 0:
        return None
    if x.dtype.char in "fdFD":
        return x
    if x.dtype.kind not in "biu":
        return None
    doubles = x.astype(np.float64)
    return doubles if abs(doubles).max() < _EXACT else None
