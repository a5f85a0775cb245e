"""Factors that are plain arrays, which survive pickling and a fork.

They have the methods of `_core.Factor`, whose tiles belong to the threads of one process.
"""

from __future__ import annotations

import numpy as np

from .. import _core
from .._arrays import Array
from .._runtimes import runtime


class HostCholesky:
    """The lower triangle."""

    def __init__(self, lower: Array, threads: int | None) -> None:
        self.lower, self._threads = lower, threads

    def apply(self, method: str, trans: str, b: Array | None) -> Array:
        rt = runtime("cpu", None, self._threads)
        return _core.apply_cholesky(rt, self.lower, method, trans, b)

    def triangles(self) -> list[Array]:
        return [self.lower.copy("K")]

    def device(self) -> str:
        return "cpu"


class HostLU:
    """Two triangles, whose product is `a[rows][:, cols]`."""

    def __init__(self, lower: Array, upper: Array, threads: int | None) -> None:
        """Take factors that are triangular but for the order of their rows and columns."""
        self._rows, self._cols = _triangular_order(lower), _triangular_order(upper.T)
        self._lower, self._upper = lower[self._rows], upper[:, self._cols]
        self._threads = threads

    def apply(self, method: str, trans: str, b: Array | None) -> Array:
        if b is None:
            b = np.eye(len(self._lower), dtype=self._lower.dtype, order="F")
        sides = [
            ("solve_lower", (self._lower, True), self._rows),
            ("solve_upper", (self._upper, False), self._cols),
        ]
        # Transposing swaps the factors.
        (left, _, before), (right, _, after) = sides = sides if trans == "N" else sides[::-1]
        triangles = [triangle for name, triangle, _ in sides if method in (name, "solve")]
        orders = (
            None if method == right else before.tolist(),
            None if method == left else after.argsort().tolist(),
        )
        return _core.substitute(runtime("cpu", None, self._threads), triangles, trans, b, orders)

    def triangles(self) -> list[Array]:
        return [self._lower[self._rows.argsort()], self._upper[:, self._cols.argsort()]]

    def device(self) -> str:
        return "cpu"


def _triangular_order(matrix: Array) -> Array:
    """Return the rows in the order of their last values that are not zero."""
    if matrix.size == 0:
        return np.arange(0)
    trailing_zeros: Array = (matrix != 0)[:, ::-1].argmax(1)
    return np.argsort(-trailing_zeros, kind="stable")
