"""Whether a call on NumPy's arrays is ours or NumPy's."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from .. import _core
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

# The operations for an m x n matrix with m >= n, in units of m n², and of n³ beside them.
_OPERATIONS = {
    "solve": (2 / 3, 0),
    "inv": (2, 0),
    "cholesky": (1 / 3, 0),
    "det": (2 / 3, 0),
    "slogdet": (2 / 3, 0),
    "qr": (4, 0),
    "lstsq": (2, 8),
    "eigh": (9, 0),
    "eigvalsh": (4, 0),
    "svd": (6, 16),
    "svdvals": (2, 6),
    "pinv": (8, 16),
    "matrix_rank": (2, 6),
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
    a, *rest = arrays = [np.asarray(x) for x in operands]
    if sum(x.size for x in arrays) < SMALL and options.get("device_memory") is None:
        return False
    rt = runtime_of(options)
    if a.ndim < 2 or any(x.ndim == 0 or x.dtype.char not in _TYPES for x in arrays):
        return False
    count, (m, n) = max(math.prod(x.shape[:-2]) for x in arrays), a.shape[-2:]
    columns = rest[0].shape[-1] if rest and rest[0].ndim > 1 else len(rest)
    first, second = _OPERATIONS.get(name, (0, 0))
    each = (first * max(m, n) + second * min(m, n)) * min(m, n) ** 2 + 2 * m * n * columns
    dtype = np.result_type(*arrays)
    flops = count * each * (4 if dtype.kind == "c" else 1)
    if name == "matmul" and (
        dtype.kind not in "fc" or any(_overrides(x, "__array_ufunc__") for x in operands)
    ):
        return False
    is_single = name == "matmul" and dtype.char in "fF"
    if rt.uses_gpu(flops, 2.0 * sum(x.nbytes for x in arrays), is_single):
        return True
    return _gains_on_cpu(name, count, m, n, flops)


_TYPES = "?" + np.typecodes["AllInteger"] + "fdFD"


def _overrides(x: object, protocol: str) -> bool:
    usual = getattr(np.ndarray, protocol)
    return getattr(type(x), protocol, usual) is not usual


def _gains_on_cpu(name: str, count: int, m: int, n: int, flops: float) -> bool:
    """NumPy goes through a stack on one core, and its least squares are not blocked by rows."""
    if name == "lstsq":
        return m >= 16 * n and flops >= 1e8
    return name != "matmul" and count >= 16 and min(m, n) <= 256
