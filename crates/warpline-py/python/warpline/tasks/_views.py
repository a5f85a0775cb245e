"""The arrays that a body gets, on the memory that the runtime has chosen."""

import math
import sys
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._data import Data, Shape, numpy_dtype

# PyTorch has no read-only tensors, so on the host it gets a copy to read, up to this many bytes.
_COPY_FOR_PYTORCH = 1 << 20


class Owner:
    """The base of one view and of all that is made from it, so it shows whether any is left."""

    __array_interface__: dict[str, Any]
    __cuda_array_interface__: dict[str, Any]
    # What keeps host memory alive: the datum's region, or a copy.
    memory: Any = None
    # The layout of the runtime's elements, if this has a copy.
    original: dict[str, Any] | None = None

    def copy(self) -> None:
        """Move to a copy of the elements."""
        self.original = layout = self.__array_interface__
        self.memory = _array_at(layout).copy()
        data = (self.memory.__array_interface__["data"][0], layout["data"][1])
        self.__array_interface__ = layout | {"data": data, "strides": None}

    def write_back(self) -> None:
        if self.original is not None:
            _array_at(self.original)[...] = self.memory


def _array_at(layout: dict[str, Any]) -> Any:
    return np.asarray(SimpleNamespace(__array_interface__=layout))


@cache
def _stored_as(dtype: str) -> tuple[str, int, bool]:
    """Return a type of NumPy's own with the same size, that size, and whether it is another."""
    is_other = dtype.startswith(("bfloat16", "float8"))
    stored = np.dtype(("int16" if dtype == "bfloat16" else "int8") if is_other else dtype)
    return stored.str, stored.itemsize, is_other


@lru_cache(maxsize=1024)
def _strides(shape: Shape, size: int, pitch: int | None) -> Shape:
    strides, stride = [], size
    for length in reversed(shape):
        strides.append(stride)
        stride *= length
    if pitch is not None:
        strides[-1] = pitch * size
    return tuple(reversed(strides))


class Operand:
    """One datum of a task."""

    __slots__ = ("dtype", "hold", "is_partial", "is_pitched", "is_read", "name", "shape")

    def __init__(self, name: str, data: Data, mode: str) -> None:
        self.name, self.hold = name, data._datum.hold
        self.is_read, self.is_partial = mode == "Read", mode in ("Sum", "Min", "Max")
        self.shape, self.is_pitched = data._shape, data._is_pitched
        self.dtype = data._region.dtype()
        # A recording keeps its data in any case.
        if data.runtime._core.is_recording():
            self.hold.size = 0

    def view(self, owner: Owner, place: tuple[int, int], library: str, gpu: int | None) -> Any:
        """Return an array at this address and pitch."""
        (address, pitch), shape = place, self.shape
        typestr, size, is_other = _stored_as(self.dtype)
        if 0 in shape:
            return self._empty(library, gpu)
        # A partial result is in a buffer of the runtime's, which nothing here can keep.
        owner.memory = None if self.is_partial else self.hold.region
        strides = _strides(shape, size, pitch if self.is_pitched else None)
        if library == "cupy":
            cupy = sys.modules["cupy"]
            span = size + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, span, owner, gpu), 0)
            return cupy.ndarray(shape, numpy_dtype(self.dtype), memory, strides)
        is_read_only = self.is_read and library == "numpy"
        layout = {
            "version": 3,
            "data": (address, is_read_only),
            "shape": shape,
            "strides": strides,
            "typestr": typestr,
        }
        if gpu is None:
            owner.__array_interface__ = layout
            if owner.memory is None or (library == "torch" and self._is_guarded(size)):
                owner.copy()
            array = np.asarray(owner)
            if library == "numpy":
                return array.view(numpy_dtype(self.dtype)) if is_other else array
        torch = sys.modules["torch"]
        if gpu is None:
            tensor = torch.from_numpy(array)
        else:
            owner.__cuda_array_interface__ = layout
            tensor = torch.as_tensor(owner, device=torch.device("cuda", gpu))
        return tensor.view(getattr(torch, self.dtype)) if is_other else tensor

    def _is_guarded(self, size: int) -> bool:
        is_small = size * math.prod(self.shape) <= _COPY_FOR_PYTORCH
        return self.is_read and (is_small or self.hold.is_protected)

    def _empty(self, library: str, gpu: int | None) -> Any:
        xp = sys.modules[library]
        if library != "torch":
            return xp.empty(self.shape, numpy_dtype(self.dtype))
        device = "cpu" if gpu is None else f"cuda:{gpu}"
        return xp.empty(self.shape, dtype=getattr(xp, self.dtype), device=device)
