"""The types that calls compute in and return, and the conversions that lose nothing unasked."""

from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError

from .. import _core
from .._arrays import Array

Precision = Literal["f64", "f32"]
Scalar = type[np.inexact[Any]]

# By whether they are single, and complex.
_TYPES: dict[tuple[bool, bool], Scalar] = {
    (True, False): np.float32,
    (False, False): np.float64,
    (True, True): np.complex64,
    (False, True): np.complex128,
}
# Smaller arrays are converted sooner than the threads wake.
_CONVERT_ON_THREADS = 1 << 20
_LEAST_F32 = float(np.finfo(np.float32).smallest_normal)
_MOST_F32 = float(np.finfo(np.float32).max)


def is_complex(dtype: Scalar | np.dtype[Any]) -> bool:
    """Return whether the type has an imaginary part."""
    return np.dtype(dtype).kind == "c"


def is_single(dtype: Scalar | np.dtype[Any]) -> bool:
    """Return whether the type is made of floats no longer than f32."""
    dtype = np.dtype(dtype)
    return dtype.itemsize <= {"f": 4, "c": 8}.get(dtype.kind, 0)


def epsilon(dtype: Scalar | np.dtype[Any]) -> float:
    """Return the spacing of the type's values at 1, or 0 if it is not one of NumPy's floats."""
    dtype = np.dtype(dtype)
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" and dtype.isbuiltin < 2 else 0.0


def real_type(dtype: Scalar) -> Scalar:
    """Return the type of the real part."""
    return _TYPES[is_single(dtype), False]


def result_type(precision: str | None, *types: np.dtype[Any]) -> Scalar:
    """Return the type of the result for inputs of these types."""
    if precision not in (None, "f64", "f32"):
        raise ValueError(
            f"precision must be 'f64', 'f32' or, for solve, 'mixed', not {precision!r}"
        )
    single = all(map(is_single, types)) if precision is None else precision == "f32"
    return _TYPES[single, any(map(is_complex, types))]


def solving_type(precision: str | None, a: Array) -> Scalar:
    """Return the type to factor `a` in. As in NumPy, that is double even for single input."""
    return result_type("f64" if precision is None else precision, a.dtype)


def operand(
    rt: _core.Runtime,
    array: Array,
    name: str,
    dtype: Scalar,
    precision: str | None,
    by_rows: bool = False,
) -> Array:
    """Return the array in this type, and a vector as one column.

    Only a named precision may round it. It is copied only for a change of type, or if its rows are
    to be runs of memory and are not.
    """
    if precision is None:
        _check_exact(array, name)
    array = array[:, np.newaxis] if array.ndim == 1 else array
    is_arranged = not by_rows or array.shape[1] == 1 or array.strides[1] == array.itemsize
    if array.dtype == dtype and is_arranged:
        return array
    order: Literal["C", "K"] = "C" if by_rows else "K"
    if is_single(dtype) and not np.can_cast(array.dtype, dtype):
        return narrow(array, name, dtype, ValueError, order)
    if array.size < _CONVERT_ON_THREADS or array.dtype not in _TYPES.values():
        return array.astype(dtype, order)
    if dtype is np.float64:
        return _core.widen(rt, array)
    return _core.convert(rt, array, np.empty((0, 0), dtype), by_rows)[0]


def result(rt: _core.Runtime, columns: Array, dtype: Scalar, name: str = "the solution") -> Array:
    """Return a matrix or a stack that was computed, in the type of the result."""
    if columns.dtype == dtype:
        return columns
    if columns.ndim == 2 and columns.size >= _CONVERT_ON_THREADS:
        single, sizes = _core.convert(rt, columns, np.empty((0, 0), dtype), False)
        if np.all((sizes == 0) | (sizes >= _LEAST_F32) & (sizes <= _MOST_F32)):
            return single
    return narrow(columns, name, dtype, LinAlgError, axes=(-2,))


def _check_exact(array: Array, name: str) -> None:
    """Refuse integers that f64 would round."""
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return
    large = array[(array > 2**53) | (array < -(2**53))]
    with np.errstate(invalid="ignore"):
        rounded = large[large.astype(np.float64).astype(large.dtype) != large]
    if rounded.size > 0:
        raise ValueError(
            f"{name} holds {rounded[0]}, which float64 would round: convert it to float first"
        )


def narrow(
    array: Array,
    name: str,
    dtype: Scalar,
    error: type[Exception],
    order: Literal["C", "K"] = "K",
    axes: tuple[int, ...] = (0, 1),
) -> Array:
    """Return a matrix in a single type. Tiny values may vanish, but no whole row or column."""
    faults: set[str] = set()
    with np.errstate(over="call", under="call", call=lambda fault, _: faults.add(fault)):
        single = array.astype(dtype, order)
    if "overflow" in faults:
        raise error(f"{name} holds values beyond the range of {single.dtype}")
    if "underflow" in faults:
        for axis in [axis for axis in axes if array.shape[axis] > 1] or axes[:1]:
            sizes = np.abs(array).max(axis)
            if np.any((sizes > 0) & (sizes < _LEAST_F32)):
                raise error(f"{name} is too small for f32")
    return single
