"""The way from a public function to NumPy's, or to our code with NumPy's types and errors."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.linalg import LinAlgError

from .._arrays import as_array, check_numbers
from .._linalg import tensors
from .._linalg.call import Call, runtime_for
from .._linalg.libraries import NUMPY, library_of
from .._linalg.numpy_linalg import NAMES
from .._linalg.precision import Scalar, is_complex, real_type, result_type
from .._linalg.small import SMALL
from .._linalg.stacks import NOT_FINITE
from . import _routing
from ._routing import Options

_F = TypeVar("_F", bound=Callable[..., Any])

_OPTIONS = frozenset(Options.__annotations__)
_OPTIONS_HELP = """

    The arguments, results and errors are those of `numpy.linalg.{}`. It also takes the arrays
    of PyTorch, CuPy and JAX, and the keywords `device`, `device_memory` and `threads` of
    `warpline.solve`.
    """


def routed(operands: int = 1, is_always_ours: bool = False) -> Callable[[_F], _F]:
    """Make our code, whose first arguments are arrays, the function of that name in NumPy."""

    def decorate(ours: _F) -> _F:
        name, parameters = ours.__name__.lstrip("_"), ours.__code__.co_varnames[:operands]
        numpys, takes_small = NAMES.get(name), name in NAMES and not is_always_ours

        def compute(arrays: Any, args: Any, kwargs: Any, options: Options) -> Any:
            if numpys and library_of(arrays) is NUMPY and not is_ours(arrays, kwargs, options):
                return numpys(*arrays, *args, **kwargs)
            try:
                return ours(*arrays, *args, **kwargs, **options)
            except ValueError as error:
                raise _as_numpys(error) from None

        def is_ours(arrays: Any, kwargs: Any, options: Options) -> bool:
            if is_always_ours and all(map(_routing.is_plain, arrays)):
                return True
            work = "svdvals" if kwargs.get("compute_uv") is False else name
            return _routing.is_ours(work, *arrays, options=options)

        @functools.wraps(ours)
        def public(*args: Any, **kwargs: Any) -> Any:
            if takes_small and _routing.forced is None and kwargs.keys().isdisjoint(_OPTIONS):
                size = 0
                for x in args[:operands]:
                    size += x.size if type(x) is np.ndarray else SMALL
                if size < SMALL and len(args) >= operands:
                    return NAMES[name](*args, **kwargs)
            if not kwargs.keys() >= set(parameters[len(args) :]):
                # Python says what is missing.
                return ours(*args, **kwargs)
            arrays = [*args[:operands], *map(kwargs.pop, parameters[len(args) :])]
            options = cast(Options, {key: kwargs.pop(key) for key in _OPTIONS & kwargs.keys()})
            if (library := library_of(arrays)) is NUMPY:
                return compute(arrays, args[operands:], kwargs, options)
            return tensors.apply(
                library,
                name,
                lambda *x: compute(x, args[operands:], kwargs, options),
                arrays,
                options,
            )

        public.__module__ = "warpline.linalg"
        public.__doc__ = (ours.__doc__ or "").rstrip() + _OPTIONS_HELP.format(name)
        return cast(_F, public)

    return decorate


def _as_numpys(error: ValueError) -> ValueError:
    """Give an error the class and the words that programs look for."""
    if not isinstance(error, LinAlgError) and NOT_FINITE not in str(error):
        return error
    message = re.sub(r" \(allow_singular=.*\)", "", str(error))
    message = message.replace("the matrix is singular", "Singular matrix: it is singular")
    worded = LinAlgError(message.replace("the matrix is not positive", "Matrix is not positive"))
    vars(worded).update(vars(error))
    return worded


@dataclass(frozen=True)
class TypedCall(Call):
    """A call that knows the type and the class of its results."""

    dtype: Scalar = np.float64
    # NumPy gives the matrices in a result the class of this argument.
    like: Any = None

    def result(self, x: Any, is_matrix: bool = True) -> Any:
        """Round a result to its type."""
        is_real = not is_complex(self.library.dtype(x))
        x = self.library.cast(x, real_type(self.dtype) if is_real else self.dtype)
        if self.library is not NUMPY:
            return x
        if x.ndim == 0:
            return x[()]
        return (
            self.like.__array_wrap__(x) if is_matrix and hasattr(self.like, "__array_wrap__") else x
        )


def begin(options: Options, *operands: Any, widens: bool = True) -> tuple[TypedCall, list[Any]]:
    """Return the call for these operands, and them as arrays."""
    for unknown in options.keys() - _OPTIONS:
        raise TypeError(f"got an unexpected keyword argument {unknown!r}")
    library = library_of(operands)
    arrays = [as_array(x) if library is NUMPY else x for x in operands]
    types = [library.dtype(x) for x in arrays]
    for each, name in zip(types, "ab", strict=False):
        if each.char in "gG" or (each.char == "e" and widens):
            raise TypeError(f"array type {each.name} is unsupported in linalg")
        check_numbers(each, name)
    dtype = library.supported(result_type(None, *(types if widens else [np.result_type(*types)])))
    if library is not NUMPY:
        return TypedCall(library, runtime_for(library, **options), dtype, dtype=dtype), arrays
    work = result_type("f64", *types) if widens else dtype
    like = operands[-1] if widens else max(operands, key=_priority)
    return TypedCall(NUMPY, _routing.runtime_of(options), work, dtype=dtype, like=like), arrays


def _priority(x: object) -> tuple[float, bool]:
    return getattr(x, "__array_priority__", -1e9), type(x) is not np.ndarray


def matrix_shape(a: Any, is_square: bool = False) -> tuple[int, int]:
    """Return the rows and the columns of each matrix, or refuse the array as NumPy does."""
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    rows, cols = a.shape[-2:]
    if is_square and rows != cols:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return rows, cols
