"""Making regions from the arrays of NumPy and of libraries that support DLPack."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Array, row_major
from ._data import Shape, size_of

# DLPack's types of CUDA memory and of managed memory.
_ON_GPU = (2, 13)


def dtype_name(dtype: Any) -> str:
    """Return the name of a type of NumPy or PyTorch."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    # NumPy knows these only once ml_dtypes is imported.
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8_")):
        return dtype
    return str(np.dtype(dtype).name)


def copy(rt: _core.TaskRuntime, values: Any) -> tuple[_core.Region, Shape]:
    """Return a region with a copy of the values, and their shape."""
    if _is_tensor(values):
        values = values.detach().resolve_conj().resolve_neg().contiguous()
    if (ordinal := _gpu_of(values)) is not None:
        with _its_device(values):
            if _library_of(values) == "cupy" and not values.flags.c_contiguous:
                values = values.copy("C")
            shape = tuple(values.shape)
            return _core.copy_from_gpu(rt, values, ordinal, size_of(shape)), shape
    array, dtype = _on_host(values) or (row_major(values), None)
    array = row_major(array)
    region = _core.Region.copy_of(rt, array, dtype or array.dtype.name, size_of(array.shape))
    return region, array.shape


def borrow(rt: _core.TaskRuntime, values: Any, writable: bool) -> tuple[_core.Region, Shape]:
    """Return a region in the array's own memory, and its shape."""
    if _is_tensor(values):
        if values.is_conj() or values.is_neg():
            raise ValueError("a conjugate or negative view cannot be borrowed: resolve it first")
        if values.requires_grad and writable:
            raise ValueError("autograd would not see the changes: borrow the tensor's detach()")
        values = values.detach()
    if writable and _library_of(values).startswith("jax"):
        raise ValueError("a JAX array is read-only: borrow it with writable=False")
    if (ordinal := _gpu_of(values)) is not None:
        shape = tuple(values.shape)
        with _its_device(values):
            return _core.adopt_array(rt, values, ordinal, size_of(shape), writable), shape
    found = _on_host(values)
    if found is None or isinstance(values, np.ma.MaskedArray):
        raise TypeError(f"only an array can be borrowed, not a {type(values).__name__}")
    array, dtype = found
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        raise ValueError(
            "only an aligned array that is contiguous by rows, in the machine's byte order, can be "
            "borrowed: borrow its transpose or the whole of it, or copy it with array()"
        )
    return _core.borrow_array(rt, array, dtype, size_of(array.shape), writable), array.shape


def _library_of(values: object) -> str:
    return type(values).__module__.partition(".")[0]


def _is_tensor(values: object) -> bool:
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def _its_device(values: Any) -> AbstractContextManager[object]:
    """Make the array's GPU current, since its library exports only from there."""
    context: AbstractContextManager[object] = nullcontext()
    if _is_tensor(values):
        context = sys.modules["torch"].cuda.device(values.device)
    elif _library_of(values) == "cupy":
        context = sys.modules["cupy"].cuda.Device(values.device.id)
    return context


def _gpu_of(values: Any) -> int | None:
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return None
    kind, ordinal = values.__dlpack_device__()
    return int(ordinal) if kind in _ON_GPU else None


def _on_host(values: Any) -> tuple[Array, str] | None:
    """Return a NumPy array in the same memory, and the name of the elements' type."""
    if isinstance(values, np.ndarray):
        return values, values.dtype.name
    if _is_tensor(values):
        dtype = dtype_name(values.dtype)
        if not hasattr(np, dtype):
            values = values.view(getattr(sys.modules["torch"], f"int{8 * values.element_size()}"))
        return values.numpy(), dtype
    if not hasattr(values, "__dlpack__"):
        return None
    array = np.from_dlpack(values)
    return array, array.dtype.name
