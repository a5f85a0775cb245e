"""Solutions, inverses, determinants and products."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from .._linalg import small, stacks
from .._linalg.libraries import NUMPY, library_of
from .._linalg.numpy_linalg import SlogdetResult
from .._linalg.small import SMALL
from . import _routing
from ._dispatch import begin, matrix_shape, routed
from ._routing import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["det", "inv", "matmul", "slogdet", "solve"]

_numpy_matmul = np.matmul


def solve(a: Any, b: Any, **options: Unpack[Options]) -> Any:
    if not options and _routing.forced is None and b is not None:
        x = small.solve(a, b)
        if x is not None:
            return x
    return _solve(a, b, **options)


@routed(operands=2, is_always_ours=True)
def _solve(a: Any, b: Any, **options: Unpack[Options]) -> Any:
    """Solve `a @ x == b`. A matrix that is singular to working precision is a `LinAlgError`."""
    call, (a, b) = begin(options, a, b)
    matrix_shape(a, is_square=True)
    return call.result(stacks.solve(call, a, b))


def inv(a: Any, **options: Unpack[Options]) -> Any:
    if not options and _routing.forced is None:
        inverse = small.solve(a, None)
        if inverse is not None:
            return inverse
    return _inv(a, **options)


@routed(is_always_ours=True)
def _inv(a: Any, **options: Unpack[Options]) -> Any:
    """Return the inverse. A matrix that is singular to working precision is a `LinAlgError`."""
    call, (a,) = begin(options, a)
    matrix_shape(a, is_square=True)
    return call.result(stacks.inv(call, a))


@routed()
def slogdet(a: Any, **options: Unpack[Options]) -> Any:
    """Return the sign of the determinant, and the natural logarithm of its magnitude."""
    call, (a,) = begin(options, a)
    matrix_shape(a, is_square=True)
    return SlogdetResult(*(call.result(x, is_matrix=False) for x in stacks.slogdet(call, a)))


@routed()
def det(a: Any, **options: Unpack[Options]) -> Any:
    """Return the determinant."""
    call, (a,) = begin(options, a)
    matrix_shape(a, is_square=True)
    sign, log = stacks.slogdet(call, a)
    return call.result(sign * call.library.xp.exp(log), is_matrix=False)


def matmul(x1: Any, x2: Any, /, **options: Unpack[Options]) -> Any:
    if (
        type(x1) is ndarray is type(x2)
        and x1.size + x2.size < SMALL
        and not options
        and _routing.forced is None
    ):
        return _numpy_matmul(x1, x2)
    return _matmul(x1, x2, **options)


@routed(operands=2)
def _matmul(x1: Any, x2: Any, /, **options: Unpack[Options]) -> Any:
    """Return `x1 @ x2`, computed in its own type. Only single and double precision are ours."""
    library = library_of((x1, x2))
    types = [np.asarray(x).dtype if library is NUMPY else library.dtype(x) for x in (x1, x2)]
    if np.result_type(*types).char not in "fdFD":
        return library.xp.matmul(x1, x2)
    call, (x1, x2) = begin(options, x1, x2, widens=False)
    return call.result(stacks.matmul(call, x1, x2))


# These three look for a small call first, at less cost than the general way.
for _front, _general in [(solve, _solve), (inv, _inv), (matmul, _matmul)]:
    _front.__module__, _front.__doc__ = _general.__module__, _general.__doc__
