"""Whether a call on NumPy's arrays is ours or NumPy's."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from .. import _core
from .._arrays import Array
from .._errors import DeviceError
from .._linalg.small import SMALL
from .._runtimes import Device, Size, name_of, runtime


class Options(TypedDict, total=False):
    """The keywords that our functions take beside NumPy's."""

    device: Device
    device_memory: Size | None
    threads: int | None


# The device that stands for "auto" while `forcing` is in effect.
forced: Device | None = None

_TYPES = "?" + np.typecodes["AllInteger"] + "fdFD"

# What LAPACK takes on one core for an m x n matrix with m >= n, as the operations that a large
# product does in that time: a multiple of m n², and one of n³.
_SQUARE = {"solve": 2 / 3, "inv": 2, "cholesky": 1 / 3, "det": 2 / 3, "slogdet": 2 / 3, "matmul": 0}
_ORTHOGONAL = {
    "qr": (5, 0),
    "lstsq": (4, 5),
    "eigh": (8, 0),
    "eigvalsh": (3, 0),
    "svd": (10, 10),
    "svdvals": (4, 3),
    "pinv": (12, 10),
    "matrix_rank": (4, 3),
}


@contextmanager
def forcing(device: Device | None) -> Iterator[None]:
    """Run every call that names no device with our code on this one, in all threads. For tests."""
    global forced
    before, forced = forced, device
    try:
        yield
    finally:
        forced = before


def runtime_of(options: Options) -> _core.Runtime:
    """Return the runtime for arrays on the host."""
    device = name_of(options.get("device", "auto"))
    rest = options.get("device_memory"), options.get("threads")
    if device != "auto" or forced is not None:
        return runtime(forced if device == "auto" and forced is not None else device, *rest)
    try:
        return runtime("auto", *rest)
    except DeviceError:
        # NumPy works in a forked child, whatever its parent did.
        return runtime("cpu", *rest)


def is_demanded(options: Options) -> bool:
    """Return whether the options are such as only our code can honour."""
    return (
        forced is not None
        or name_of(options.get("device", "auto")) != "auto"
        or options.get("threads") is not None
    )


def is_plain(x: object) -> bool:
    """Return whether NumPy would take this as its values, and not hand the call to its class."""
    return not _overrides(x, "__array_function__") and not isinstance(x, np.ma.MaskedArray)


def is_ours(name: str, *operands: Any, options: Options | None = None) -> bool:
    """Return whether the function of this name gains from our code, or has to run it.

    The operands are its one or two array arguments. A small call starts no runtime.
    """
    options = options or {}
    if is_demanded(options):
        return True
    if not all(map(is_plain, operands)):
        return False
    a, *_ = arrays = [np.asarray(x) for x in operands]
    if sum(x.size for x in arrays) < SMALL and options.get("device_memory") is None:
        return False
    rt = runtime_of(options)
    if a.ndim < 2 or any(x.ndim == 0 or x.dtype.char not in _TYPES for x in arrays):
        return False
    dtype = np.result_type(*arrays)
    is_special = any(_overrides(x, "__array_ufunc__") for x in operands)
    if name == "matmul" and (is_special or dtype.kind not in "fc"):
        return False
    if _gains_on_cpu(name, *arrays):
        return True
    flops = _operations(name, *arrays) * (4 if dtype.kind == "c" else 1)
    is_single = name == "matmul" and dtype.char in "fF"
    return rt.uses_gpu(flops, 2.0 * sum(x.nbytes for x in arrays), is_single)


def _overrides(x: object, protocol: str) -> bool:
    usual = getattr(np.ndarray, protocol)
    return getattr(type(x), protocol, usual) is not usual


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def _count(x: Array) -> int:
    return math.prod(x.shape[:-2])


def _gains_on_cpu(name: str, a: Array, b: Array | None = None) -> bool:
    """Our code is about as fast on a core as LAPACK, so it gains where NumPy wastes cores."""
    short, long = sorted(a.shape[-2:])
    is_stack = _count(a) >= 16 and a.size >= 4 * SMALL
    if name == "matmul":
        return is_stack and b is not None and max(long, *b.shape[-2:]) <= 64
    # NumPy factors a matrix again for each right-hand side of a stack.
    if name == "solve" and b is not None and _count(b) > _count(a):
        return True
    # It goes through a stack on one core, and reads a long matrix once for each panel.
    is_long = name in _ORTHOGONAL and long >= 16 * short and a.size >= 8 * SMALL
    return (is_stack and short <= 256) or is_long


def _operations(name: str, a: Array, b: Array | None = None) -> float:
    """Return the operations that all cores would do in a large product while NumPy does this."""
    short, long = map(float, sorted(a.shape[-2:]))
    if name in _ORTHOGONAL:
        # These gain much less from more cores than a product does.
        first, second = _ORTHOGONAL[name]
        each = (first * long + second * short) * short**2 * math.sqrt(_cores())
    else:
        each = _SQUARE[name] * short**3
    if b is None:
        return _count(a) * each
    columns: int = b.shape[-1] if b.ndim > 1 else 1
    return _count(a) * each + max(_count(a), _count(b)) * 2 * short * long * columns
