"""What differs between the arrays of NumPy, PyTorch, CuPy and JAX. This imports none of them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Array, as_array
from .precision import Scalar


class Library:
    """An array library and one of its devices. This class is NumPy's."""

    name = "NumPy"
    # The module whose functions take the arrays.
    xp: Any = np
    device = "cpu"

    def dtype(self, x: Any) -> np.dtype[Any]:
        """Return NumPy's name for the type of the values."""
        dtype: np.dtype[Any] = x.dtype
        return dtype

    def supported(self, dtype: Scalar) -> Scalar:
        """Return the nearest type that the library has."""
        return dtype

    def cast(self, x: Any, dtype: Scalar) -> Any:
        return x.astype(dtype, copy=False)

    def contiguous(self, x: Any) -> Any:
        return self.xp.ascontiguousarray(x)

    def take_along_last_axis(self, x: Any, indices: Any) -> Any:
        return self.xp.take_along_axis(x, indices, -1)

    def from_host(self, array: Array) -> Any:
        return self.xp.asarray(array)

    def view(self, x: Any) -> Array:
        """Return an array that is on the CPU as NumPy's, without a copy."""
        return np.asarray(x)

    def current(self) -> AbstractContextManager[object]:
        """Make the device the library's current one."""
        return nullcontext()

    def operand(self, x: Any) -> Any:
        """Return a stack as the compiled half reads it. One by rows or by columns is not copied."""
        return x

    def empty(self, rt: _core.Runtime, shape: tuple[int, ...], dtype: Scalar) -> Any:
        """Return memory for the compiled half to write."""
        return self.xp.empty(shape, dtype)

    def filled(self, memory: Any) -> Any:
        """Return what `empty` gave as an array."""
        return memory


class Torch(Library):
    name = "PyTorch"

    def __init__(self, x: Any) -> None:
        self.xp, self.device = sys.modules["torch"], str(x.device)
        if x.layout != self.xp.strided:
            raise TypeError("sparse tensors are not supported: call to_dense() first")

    def dtype(self, x: Any) -> np.dtype[Any]:
        name = str(x.dtype).removeprefix("torch.")
        if not hasattr(np, name):
            raise TypeError(f"array type {name} is unsupported in linalg")
        return np.dtype(name)

    def cast(self, x: Any, dtype: Scalar) -> Any:
        return x.to(getattr(self.xp, dtype.__name__))

    def contiguous(self, x: Any) -> Any:
        return x.contiguous()

    def take_along_last_axis(self, x: Any, indices: Any) -> Any:
        return self.xp.take_along_dim(x, indices, -1)

    def from_host(self, array: Array) -> Any:
        # PyTorch has no read-only tensors, negative strides or foreign byte order.
        if not array.flags.writeable or min(array.strides, default=0) < 0:
            array = array.copy()
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        return self.xp.from_numpy(array).to(self.device)

    def view(self, x: Any) -> Array:
        dtype = self.dtype(x)
        return np.asarray(x.numpy(force=True), dtype)

    def current(self) -> AbstractContextManager[object]:
        return nullcontext() if self.device == "cpu" else self.xp.cuda.device(self.device)

    def operand(self, x: Any) -> Any:
        x = x.detach().resolve_conj().resolve_neg()
        return x if x.mT.is_contiguous() else x.contiguous()

    def empty(self, rt: _core.Runtime, shape: tuple[int, ...], dtype: Scalar) -> Any:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype.__name__), device=self.device)


class CuPy(Library):
    name = "CuPy"

    def __init__(self, x: Any) -> None:
        self.xp, self._ordinal = sys.modules["cupy"], x.device.id
        self.device = f"cuda:{self._ordinal}"

    def current(self) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = self.xp.cuda.Device(self._ordinal)
        return device

    def operand(self, x: Any) -> Any:
        return x if x.swapaxes(-1, -2).flags.c_contiguous else self.contiguous(x)


class Jax(Library):
    name = "JAX"

    def __init__(self, x: Any) -> None:
        self._jax = sys.modules["jax"]
        if isinstance(x, self._jax.core.Tracer):
            raise TypeError("Warpline cannot be called under jax.jit, jax.grad or jax.vmap")
        self._device, *others = x.devices()
        if others:
            raise ValueError("a JAX array must be on one device, and this one is on several")
        self.xp, platform = self._jax.numpy, self._device.platform
        self.device = f"cuda:{self._device.local_hardware_id}" if platform == "gpu" else platform

    def supported(self, dtype: Scalar) -> Scalar:
        nearest: Scalar = self._jax.dtypes.canonicalize_dtype(dtype).type
        return nearest

    def contiguous(self, x: Any) -> Any:
        return x

    def from_host(self, array: Array) -> Any:
        return self._jax.device_put(array, self._device)

    def empty(self, rt: _core.Runtime, shape: tuple[int, ...], dtype: Scalar) -> Any:
        # JAX's own arrays must never be written.
        return _core.empty(rt, shape, dtype.__name__)

    def filled(self, memory: Any) -> Any:
        if 0 in memory.shape:
            return self.from_host(np.empty(memory.shape, memory.dtype))
        return self._jax.dlpack.from_dlpack(memory)


NUMPY = Library()

_KINDS = [("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax)]


def _library_of(x: object) -> Library:
    if type(x) is not np.ndarray:
        for module, array, library in _KINDS:
            if isinstance(x, getattr(sys.modules.get(module), array, ())):
                return library(x)
    return NUMPY


def library_of(operands: Sequence[object]) -> Library:
    """Return the library and the device of the tensors among these, or else NumPy."""
    found = NUMPY
    for each in map(_library_of, operands):
        if found is NUMPY:
            found = each
        elif each is not NUMPY and each.name != found.name:
            raise TypeError(f"the arrays must be of one library, not {found.name} and {each.name}")
        elif each is not NUMPY and each.device != found.device:
            raise ValueError(
                f"the arrays must be on one device, not {found.device} and {each.device}"
            )
    if not found.device.startswith(("cpu", "cuda")):
        raise ValueError(f"arrays must be on the CPU or an NVIDIA GPU, not on {found.device}")
    return found


def adopt(library: Library, x: Any) -> Any:
    """Return an argument as an array of this library, on its device."""
    return library.from_host(as_array(x)) if _library_of(x) is NUMPY else x
