"""Giving a function the arrays of PyTorch, CuPy or JAX, and returning the same kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _capture
from .._arrays import as_array
from .libraries import NUMPY, Library, Torch, adopt, library_of
from .precision import is_single, result_type


def dispatch(
    name: str,
    on_matrices: Callable[..., Any],
    on_stacks: Callable[..., Any],
    operands: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """Call `on_stacks` for stacks and for arrays on a GPU, and otherwise `on_matrices`."""
    library = library_of(operands)

    def function(*arrays: Any) -> Any:
        is_plain = library.device == "cpu" and all(x.ndim <= 2 for x in arrays)
        return (on_matrices if is_plain else on_stacks)(*arrays, options)

    if library is NUMPY:
        return function(*map(as_array, operands))
    return apply(library, name, function, operands, options)


def apply(
    library: Library,
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """Return `function(*operands)`, which gets NumPy's arrays, or arrays on the library's GPU."""
    if library.device != "cpu" and _capture.is_open():
        raise RuntimeError(f"{name} waits for the GPU, so a CUDA graph cannot capture it")

    def compute(*operands: Any) -> Any:
        if library.device != "cpu":
            with library.current():
                return function(*operands)
        views = [library.view(x) for x in operands]
        result = function(*views)
        return _from_host(library, result, options.get("precision"), views[0].dtype)

    with library.current():
        operands = [adopt(library, x) for x in operands]
    if isinstance(library, Torch):
        from . import gradients

        if gradients.are_wanted(operands):
            return gradients.record(name, compute, operands, options)
    return compute(*operands)


def _from_host(library: Library, result: Any, precision: str | None, dtype: np.dtype[Any]) -> Any:
    if isinstance(result, tuple):
        parts = [_from_host(library, each, precision, dtype) for each in result]
        return getattr(result, "_make", tuple)(parts)
    array = np.asarray(result)
    # One matrix's determinant is made of Python's numbers, which have lost its precision.
    if type(result) in (float, complex) and is_single(result_type(precision, dtype)):
        array = array.astype(result_type("f32", array.dtype))
    return library.from_host(array)
