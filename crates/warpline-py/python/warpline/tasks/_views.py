"""The arrays that a body gets, on the memory that the runtime has chosen."""

import sys
import weakref
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ._data import Data, Shape, numpy_dtype


class Owner:
    """The base of one view and of all that is made from it, so it shows whether any is left."""

    __slots__ = ("__array_interface__", "__cuda_array_interface__", "__weakref__", "datum")

    __array_interface__: dict[str, Any]
    __cuda_array_interface__: dict[str, Any]
    datum: object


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
    """One datum of a task. It does not keep that alive, which the runtime's window would not see."""

    __slots__ = ("datum", "dtype", "is_pitched", "is_read", "name", "shape")

    def __init__(self, name: str, data: Data, mode: str) -> None:
        self.name, self.is_read, self.datum = name, mode == "Read", weakref.ref(data._datum)
        self.shape, self.is_pitched = data._shape, data._is_pitched
        self.dtype = data._region.dtype()

    def view(self, owner: Owner, place: tuple[int, int], library: str, gpu: int | None) -> Any:
        """Return an array at this address and pitch."""
        (address, pitch), shape = place, self.shape
        typestr, size, is_other = _stored_as(self.dtype)
        if 0 in shape:
            return self._empty(library, gpu)
        owner.datum = self.datum()
        strides = _strides(shape, size, pitch if self.is_pitched else None)
        if library == "cupy":
            cupy = sys.modules["cupy"]
            span = size + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, span, owner, gpu), 0)
            return cupy.ndarray(shape, numpy_dtype(self.dtype), memory, strides)
        # PyTorch has no read-only tensors.
        data = (address, self.is_read and library == "numpy")
        layout = {
            "version": 3,
            "data": data,
            "shape": shape,
            "strides": strides,
            "typestr": typestr,
        }
        if gpu is None:
            owner.__array_interface__ = layout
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

    def _empty(self, library: str, gpu: int | None) -> Any:
        xp = sys.modules[library]
        if library != "torch":
            return xp.empty(self.shape, numpy_dtype(self.dtype))
        device = "cpu" if gpu is None else f"cuda:{gpu}"
        return xp.empty(self.shape, dtype=getattr(xp, self.dtype), device=device)
