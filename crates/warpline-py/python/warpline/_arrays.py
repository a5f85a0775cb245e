"""Turning arguments into the arrays that the compiled half takes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def as_array(value: ArrayLike) -> Array:
    """Return an array with all that the value means."""
    # NumPy itself would drop the mask, and wrap the whole of a sparse matrix as one object.
    if type(value) is not np.ndarray:
        if np.ma.is_masked(value):
            raise ValueError("masked arrays are not supported")
        if hasattr(value, "toarray"):
            raise TypeError("sparse matrices are not supported: call toarray() first")
    return np.asarray(value)


def row_major(value: ArrayLike) -> Array:
    """Return a contiguous array in the machine's byte order."""
    array = as_array(value)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def check_numbers(dtype: np.dtype[Any], name: str) -> None:
    """Refuse a type whose values `complex128` does not hold."""
    if not np.can_cast(dtype, np.complex128):
        raise TypeError(
            f"{name} must hold real numbers of at most 64 bits, or complex ones of at most 128, "
            f"not {dtype}"
        )


def numeric(value: ArrayLike, name: str, axes: tuple[int, ...]) -> Array:
    """Return an array of real or complex numbers that has one of these numbers of axes."""
    array = as_array(value)
    check_numbers(array.dtype, name)
    if array.ndim not in axes:
        expected = " or ".join(f"{count}-D" for count in axes)
        raise ValueError(f"{name} must be {expected}, and has the shape {array.shape}")
    return array
