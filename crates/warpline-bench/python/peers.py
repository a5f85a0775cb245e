"""Linear algebra by other libraries, from NumPy to NumPy. Each is imported at its first call."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from race import GPU


def pytorch(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arrays: Any) -> Any:
        result = function(*(torch.from_numpy(each).to(GPU) for each in arrays))
        return to_numpy(result, lambda tensor: tensor.cpu().numpy())

    return call


def cupy(name: str, **options: Any) -> Callable[..., Any]:
    def call(*arrays: Any) -> Any:
        import cupy

        result = getattr(cupy.linalg, name)(*map(cupy.asarray, arrays), **options)
        # "A" keeps the layout, which saves a transposition.
        return to_numpy(result, lambda array: cupy.asnumpy(array, order="A"))

    return call


def nvmath_solve(a: Any, b: Any) -> Any:
    import nvmath

    return nvmath.linalg.direct_solver(a, b)


def to_numpy(result: Any, convert: Callable[[Any], Any]) -> Any:
    return tuple(map(convert, result)) if isinstance(result, tuple) else convert(result)


def empty_caches() -> None:
    torch.cuda.empty_cache()
    if (module := sys.modules.get("cupy")) is not None:
        module.get_default_memory_pool().free_all_blocks()
        module.get_default_pinned_memory_pool().free_all_blocks()
