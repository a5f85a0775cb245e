"""Solutions, determinants, factors and products of stacks, with NumPy's broadcasting.

The operands are NumPy's arrays or arrays on a GPU, and the results are in the working type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _core
from .call import Call, Output, Shape, in_stack
from .precision import epsilon, is_complex
from .system import Checks, check_determinant

NOT_FINITE = "array must not contain infs or NaNs"


def solve(call: Call, a: Any, b: Any, allows_singular: bool = False) -> Any:
    """Return the solutions. `b` is a vector if it has one axis, and otherwise matrices."""
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise _mismatch(a, b)

    def solve_columns(b: Any) -> Any:
        if _is_tiled(call, a):
            return _tiled(call, _core.solve, [a, b], _checks(allows_singular), False)
        return call.run(_core.stack_solve, [a, b], Output(tuple(b.shape[-2:])), allows_singular)[0]

    columns = b[:, None] if b.ndim == 1 else b
    with locating(call, lambda: {"a": a, "b": columns}):
        x = _sharing(call, solve_columns, a, columns)
    return x[..., 0] if b.ndim == 1 else x


def inv(call: Call, a: Any, allows_singular: bool = False) -> Any:
    """Return the inverses."""
    if _is_tiled(call, a):
        # The inverse comes by columns, and NumPy's is by rows.
        with locating(call, lambda: {"a": a}):
            return _tiled(call, _core.inverse, [a.T], _checks(allows_singular)).T
    return call.run(_core.stack_solve, [a, None], Output(tuple(a.shape[-2:])), allows_singular)[0]


def slogdet(call: Call, a: Any, allows_singular: bool = True) -> list[Any]:
    """Return the signs and the logarithms."""
    if not _is_tiled(call, a):
        outputs = Output(()), Output((), is_real=True)
        return call.run(_core.stack_slogdet, [a], *outputs, allows_singular)
    sign, log, rcond, refusal = _tiled(call, _core.determinant, [a], _checks(allows_singular))
    check_determinant(log, rcond, refusal)
    return [np.asarray(complex(*sign) if is_complex(call.work) else sign[0]), np.asarray(log)]


def cholesky(call: Call, a: Any, upper: bool = False) -> Any:
    """Return the factors, from the triangle that they have the shape of."""
    if upper:
        with locating(call, lambda: {"a": call.library.xp.triu(a)}):
            return cholesky(call, a.swapaxes(-1, -2)).swapaxes(-1, -2)
    return call.run(_core.stack_cholesky, [a], Output(tuple(a.shape[-2:])))[0]


def matmul(call: Call, a: Any, b: Any) -> Any:
    """Return the products. An operand with one axis is a vector."""
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise _mismatch(a, b)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    shape = _broadcast(left, right) + tuple(a.shape[-2:-1]) + tuple(b.shape[1:][-1:])
    if math.prod(right.shape[:-2]) == 1:
        left = left.reshape((math.prod(left.shape[:-1]), left.shape[-1]))
        right = right.reshape(right.shape[-2:])

    def multiply(right: Any) -> Any:
        if _is_tiled(call, left):
            return _tiled(call, _core.matmul, [left, right])
        output = Output((left.shape[-2], right.shape[-1]))
        return call.run(_core.stack_matmul, [left, right], output)[0]

    return _sharing(call, multiply, left, right).reshape(shape)


def _is_tiled(call: Call, a: Any) -> bool:
    """Return whether this is one matrix on the host, which then need not fit on a device."""
    return call.library.device == "cpu" and a.ndim == 2


def _tiled(call: Call, routine: Callable[..., Any], inputs: list[Any], *others: object) -> Any:
    return routine(call.rt, *map(call.cast, inputs, "ab"), *others)


def _checks(allows_singular: bool) -> Checks:
    return Checks(None, epsilon(np.float64), allows_singular)


def _mismatch(a: Any, b: Any) -> ValueError:
    return ValueError(f"shapes do not match: a is {tuple(a.shape)}, and b is {tuple(b.shape)}")


def _broadcast(a: Any, b: Any) -> Shape:
    try:
        return np.broadcast_shapes(tuple(a.shape[:-2]), tuple(b.shape[:-2]))
    except ValueError:
        raise _mismatch(a, b) from None


def _sharing(call: Call, linear: Callable[[Any], Any], a: Any, b: Any) -> Any:
    """Apply each matrix of `a` once, to the columns of all the matrices of `b` that share it."""
    xp, axes, own = call.library.xp, _broadcast(a, b), tuple(a.shape[:-2])
    if axes == own:
        return linear(b)
    padded = (1,) * (len(axes) - len(own)) + own
    shared = tuple(i for i, size in enumerate(padded) if size == 1)
    beside_columns = tuple(range(-1 - len(shared), -1))
    b = xp.moveaxis(xp.broadcast_to(b, axes + tuple(b.shape[-2:])), shared, beside_columns)
    kept, columns = tuple(b.shape[: -2 - len(shared)]), tuple(b.shape[-1 - len(shared) :])
    x = linear(b.reshape((*own, a.shape[-1], math.prod(columns))))
    x = xp.moveaxis(x.reshape((*kept, x.shape[-2], *columns)), beside_columns, shared)
    return call.library.contiguous(x)


@contextmanager
def locating(call: Call, operands: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Name a value that is not finite by its place in the operands before they were rearranged."""
    try:
        yield
    except ValueError as error:
        for name, x in operands().items() if NOT_FINITE in str(error) else ():
            if found := first(call, ~call.library.xp.isfinite(x)):
                flat, row, col = found
                value = x.reshape((-1, *x.shape[-2:]))[found].item()
                located = ValueError(f"{NOT_FINITE}: {name}[{row}, {col}] is {value}")
                raise in_stack(located, flat, tuple(x.shape[:-2])) from None
        raise


def first(call: Call, mask: Any) -> tuple[int, int, int] | None:
    """Return the matrix, the row and the column of the first value that is true."""
    if not mask.any():
        return None
    # PyTorch has no argmax of booleans.
    at = int(mask.reshape(-1).view(call.library.xp.uint8).argmax())
    matrix, within = divmod(at, mask.shape[-2] * mask.shape[-1])
    return matrix, *divmod(within, mask.shape[-1])
