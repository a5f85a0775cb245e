"""Giving results the form that the installed SciPy gives them.

Its versions differ in the types, the memory order and the containers of results, in which arguments
they overwrite, and in what they refuse. So SciPy is asked: it first gets a miniature of the call,
with the same options on matrices of a few rows, and our result is shaped after the one it returns.
"""

import inspect
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Array
from .._runtimes import runtime
from ..linalg._routing import Options
from . import _scipy_decompositions as decompositions
from . import _scipy_solvers as solvers
from ._route import Declined, Route

_FUNCTIONS = {
    name: getattr(module, name) for module in (solvers, decompositions) for name in module.__all__
}
# Our code refuses NaN in all that it reads, and overwriting follows the miniature.
_FOR_ALL = ("check_finite", "overwrite_a", "overwrite_b")


class ScipyRoute(Route):
    """Others, such as `null_space` and `polar`, gain because they call these."""

    module = "scipy.linalg"
    names = tuple(_FUNCTIONS)

    def compute(self, bound: inspect.BoundArguments, arrays: list[Array], options: Options) -> Any:
        if arrays[0].ndim < 2 or any(each.size == 0 or each.ndim == 0 for each in arrays):
            raise Declined("an argument is empty, or no matrix")
        function, given = _FUNCTIONS[self.name], dict(bound.arguments)
        first = given.pop(self.first)
        given.pop("b", None)
        known = inspect.signature(function).parameters
        for name in given.keys() - known.keys() - set(_FOR_ALL):
            if given[name] is not self.signature.parameters[name].default:
                raise Declined(f"{name}={given[name]!r}")

        a, *rest = miniatures = _miniatures(arrays)
        small = given | ({"subset_by_index": (0, 1)} if given.get("subset_by_index") else {})
        if self.first == "c_and_lower":
            a, given["lower"] = (a, first[1]), first[1]
        try:
            model = self.original(a, *rest, **small)
        except Exception:  # noqa: BLE001
            raise Declined("SciPy refuses the arguments") from None

        keywords = {name: value for name, value in given.items() if name in known}
        result = function(*arrays, options=options, **keywords)
        return _shaped_like(model, result, list(zip(miniatures, arrays, strict=True)))


def _miniatures(arrays: list[Array]) -> list[Any]:
    """Return identities with the arrays' types and layouts, whose lengths compare as theirs do."""
    lengths = sorted({1}.union(*(each.shape for each in arrays)))

    def shrink(array: Array) -> Array:
        shape = [1 + lengths.index(length) for length in array.shape]
        if array.flags.forc:
            small = np.empty_like(array, shape=shape)
        else:
            small = np.empty([*shape, 2], array.dtype)[..., 0]
        small[...] = np.eye(shape[-2], shape[-1]) if array.ndim > 1 else 1
        return small

    return list(map(shrink, arrays))


def _shaped_like(model: Any, result: Any, inputs: list[tuple[Array, Array]]) -> Any:
    """Return the result in the model's form. Each input comes after its miniature."""
    if isinstance(model, (tuple, list)):
        return type(model)(_shaped_like(*pair, inputs) for pair in zip(model, result, strict=True))
    # Some versions give a stack of QR's R without its tuple.
    result = np.asarray(result[0] if isinstance(result, tuple) else result)
    if np.iscomplexobj(model) or not np.iscomplexobj(result):
        result = result.astype(np.asarray(model).dtype, copy=False)
    if not isinstance(model, np.ndarray):
        return result if result.ndim else type(model)(result)
    for miniature, array in inputs:
        is_overwritten = np.may_share_memory(model, miniature) and array.flags.writeable
        # Programs do rely on `overwrite_b`, as scikit-learn's do.
        if is_overwritten and (array.shape, array.dtype) == (result.shape, result.dtype):
            array[...] = _by_columns(result) if array.flags.f_contiguous else result
            return array
    if model.flags.f_contiguous:
        return _by_columns(result)
    return _by_rows(result) if model.flags.c_contiguous else result


def _by_columns(x: Array) -> Array:
    return _by_rows(x.T).T


def _by_rows(x: Array) -> Array:
    if x.ndim != 2 or x.flags.c_contiguous:
        return np.asarray(x, order="C")
    return _core.convert(runtime("cpu", None, None), x, x, True)[0]
