"""Products."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from .. import _core
from .._arrays import Array, numeric
from .._runtimes import Device, Size, runtime
from . import checked_stacks, small, tensors
from .precision import Precision, is_single, operand, result_type
from .small import SMALL
from .system import apply_to_columns

_numpy_matmul = np.matmul


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | None = None,
    threads: int | None = None,
) -> Any:
    """Return `a @ b` for vectors, matrices and stacks, in floating point even for integers.

    The options are those of `solve`. As in NumPy, NaN and infinities pass through, and float32 and
    complex64 are multiplied in single precision. Unless a `precision` is named, a product of
    integers is exact or a `ValueError`.

    Examples
    --------
    >>> matmul([[1, 2], [3, 4]], [1, 1])
    array([3., 7.])
    """
    if device == "auto" and device_memory is threads is None is precision:
        if (
            type(a) is ndarray is type(b)
            and a.size + b.size < SMALL
            and a.dtype.char in "dfDF"
            and b.dtype.char in "dfDF"
        ):
            try:
                # `dot` starts sooner. It drops a NaN beside a zero if it takes one for a scalar.
                return a.dot(b) if a.ndim == 2 == b.ndim and len(b) > 1 else _numpy_matmul(a, b)
            except (ValueError, MemoryError, FloatingPointError, RuntimeWarning):
                # The usual way has its own messages, and takes no notice of an overflow.
                pass
        elif (product := small.matmul(a, b)) is not None:
            return product
    options = {
        "device": device,
        "device_memory": device_memory,
        "precision": precision,
        "threads": threads,
    }
    return tensors.dispatch("matmul", _matmul, checked_stacks.matmul, [a, b], options)


def _matmul(a: Array, b: Array, options: checked_stacks.Options) -> Array:
    a, b = numeric(a, "a", (1, 2)), numeric(b, "b", (1, 2))
    if a.shape[-1] != b.shape[0]:
        raise ValueError(f"shapes do not match: a is {a.shape}, and b is {b.shape}")
    rt = runtime(options["device"], options["device_memory"], options["threads"])
    precision = options["precision"]
    work = result_type(precision, a.dtype, b.dtype)
    if a.size >= b.size:
        # A real `a` stays real, since it is the larger one to copy.
        work = result_type("f32" if is_single(work) else "f64", a.dtype)
    left = operand(rt, a[np.newaxis] if a.ndim == 1 else a, "a", work, precision)

    def multiply(right: Array) -> Array:
        if precision is None and a.dtype.kind in "biu" and b.dtype.kind in "biu":
            _core.check_exact_product(rt, left, right)
        return _core.matmul(rt, left, right)

    columns = apply_to_columns(rt, multiply, work, b, precision)
    # The index makes a scalar of an array without axes.
    product: Array = columns.reshape(a.shape[:-1] + b.shape[1:])[()]
    return product
