"""Matrices of which SciPy reads one triangle."""

import numpy as np

from .. import _core
from .._arrays import Array
from .._linalg.precision import result_type
from ..linalg._routing import Options, runtime_of
from ._route import NOT_FINITE, Declined, is_finite

# The rows of a strip that is mirrored at once, so that its transposition stays in the cache.
_STRIP = 128


def check_no_stack(*arrays: Array) -> None:
    """Decline a call that our code takes only for one matrix."""
    if any(each.ndim > 2 for each in arrays):
        raise Declined("a stack, with these arguments")


def check_unread(a: Array, check_finite: bool) -> None:
    """Decline a matrix with NaN in either triangle, if SciPy would refuse it."""
    if check_finite and not is_finite(a):
        raise Declined(NOT_FINITE)


def mirrored(a: Array, lower: bool, is_hermitian: bool) -> Array:
    """Return the whole of the matrices that are given by one triangle."""
    whole = a.copy("K")
    view = whole if lower else whole.swapaxes(-1, -2)
    for top in range(0, a.shape[-1], _STRIP):
        strip = view[..., top : top + _STRIP, top:]
        mirror = view[..., top:, top : top + _STRIP].swapaxes(-1, -2)
        is_above = np.triu(np.ones(strip.shape[-2:], bool), 1)
        np.copyto(strip, mirror.conj() if is_hermitian else mirror, where=is_above)
    if is_hermitian:
        diagonal = np.einsum("...ii->...i", whole)
        diagonal[...] = diagonal.real
    return whole


def substitute(a: Array, b: Array, steps: list[tuple[bool, str]], options: Options) -> Array:
    """Solve with triangles of `a` in turn. A step has whether it is lower, and BLAS's letter."""
    if not a.diagonal().all():
        raise Declined("the diagonal has a zero")
    dtype, rt = result_type(None, a.dtype, b.dtype), runtime_of(options)
    a, x = a.astype(dtype, copy=False), b.astype(dtype, copy=False).reshape(len(b), -1)
    for is_lower, trans in steps:
        x = _core.substitute(rt, [(a, bool(is_lower))], trans, x, (None, None))
    return x.reshape(b.shape)
