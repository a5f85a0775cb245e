"""Factors that are kept, for any number of solves."""

from __future__ import annotations

import os
import weakref
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._arrays import Array, numeric
from .._runtimes import Device, Size, runtime
from .host_factors import HostCholesky, HostLU
from .precision import (
    Precision,
    Scalar,
    is_complex,
    is_single,
    operand,
    result,
    result_type,
    solving_type,
)
from .system import apply_to_columns, check_determinant, check_rows, checks_of

Trans = Literal["N", "T", "C", 0, 1, 2]
# The type that it computes in, its rcond, and why it gives no solutions, if it does not.
_Found = tuple[Scalar, float, str | None]

_LETTERS: dict[Trans, str] = {"N": "N", "T": "T", "C": "C", 0: "N", 1: "T", 2: "C"}


def cholesky(
    a: ArrayLike,
    *,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | None = None,
    assume_symmetric: bool = False,
    allow_singular: bool = False,
    threads: int | None = None,
) -> Cholesky:
    """Factor a symmetric or Hermitian positive definite `a`, and keep the factor on its device.

    The options and the errors are those of `solve` with `assume_a="pos"`, except that there is no
    mixed precision. A matrix that is singular to working precision may still have a factor, for
    sampling. Then the factor's solves and its determinant raise the error.

    Examples
    --------
    >>> factor = cholesky([[4.0, 2.0], [2.0, 5.0]])
    >>> factor.solve([8.0, 12.0])
    array([1., 2.])
    """
    a = numeric(a, "a", (2,))
    rt, work = runtime(device, device_memory, threads), solving_type(precision, a)
    checks = checks_of(a, "pos", assume_symmetric, allow_singular)
    tiles, (_, log, rcond, refusal) = _core.factor(rt, operand(rt, a, "a", work, precision), checks)
    factor = tiles.triangles()[0] if tiles.device() == "cpu" else tiles
    dtype = result_type(precision, a.dtype)
    return Cholesky(factor, log, len(a), dtype, threads, (work, rcond, refusal))


def lu(
    a: ArrayLike,
    *,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | None = None,
    allow_singular: bool = False,
    threads: int | None = None,
) -> LU:
    """Factor a square `a` with partial pivoting, and keep the factors on their device.

    The options and the errors are those of `solve`, except that there is no mixed precision. A
    matrix that is singular to working precision has factors too. Their solves and their
    determinant raise the error.

    Examples
    --------
    >>> factor = lu([[0.0, 2.0], [1.0, 1.0]])
    >>> factor.solve([2.0, 4.0])
    array([3., 1.])
    >>> factor.solve([2.0, 4.0], trans="T")
    array([1., 2.])
    """
    a = numeric(a, "a", (2,))
    rt, work = runtime(device, device_memory, threads), solving_type(precision, a)
    checks = checks_of(a, "gen", False, allow_singular)
    square = operand(rt, a, "a", work, precision)
    tiles, (sign, log, rcond, refusal) = _core.factor(rt, square, checks)
    dtype = result_type(precision, a.dtype)
    return LU(tiles, complex(*sign), log, len(a), dtype, threads, (work, rcond, refusal))


class _Factor:
    """What `Cholesky` and `LU` have in common."""

    def __init__(
        self,
        storage: _core.Factor | HostCholesky | HostLU,
        determinant: tuple[complex, float],
        n: int,
        dtype: Scalar,
        threads: int | None,
        found: _Found,
    ) -> None:
        self._storage = storage
        self._sign, self._logdet = determinant
        self._n = n
        self._dtype = dtype
        self._threads = threads
        self._work, self._rcond, self._refusal = found

    @property
    def sign(self) -> Any:
        """The determinant of `a` divided by its magnitude. It is a float if `a` is real."""
        check_determinant(self._logdet, self._rcond, self._refusal)
        return self._sign if is_complex(self._work) else self._sign.real

    @property
    def logdet(self) -> float:
        """The natural logarithm of the magnitude of the determinant. `a` must not be singular."""
        check_determinant(self._logdet, self._rcond, self._refusal)
        return self._logdet

    @property
    def rcond(self) -> float:
        """An estimate of 1 / the condition number of `a`, with its rows and columns scaled."""
        return self._rcond

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `a`."""
        return (self._n, self._n)

    @property
    def dtype(self) -> np.dtype[np.inexact[Any]]:
        """The type of `lower()`. Solutions are double if this or `b` is, unless "f32" was named."""
        return np.dtype(self._dtype)

    @property
    def device(self) -> str:
        """Where the factor lies, such as "cpu" or "cuda:0"."""
        return self._storage.device()

    def solve(self, b: ArrayLike, trans: Trans = "N") -> Array:
        """Solve `a @ x == b` for n values or an n x k matrix. Only `b` and `x` travel.

        With `trans="T"` the matrix is `a.T`, and with "C" it is `a.conj().T`. SciPy's 0, 1 and 2
        mean the same as "N", "T" and "C".
        """
        return self._apply("solve", trans, b)

    def solve_lower(self, b: ArrayLike, trans: Trans = "N") -> Array:
        """Solve `lower() @ x == b`. The arguments are those of `solve`.

        Examples
        --------
        >>> cholesky([[4.0, 2.0], [2.0, 5.0]]).solve_lower([2.0, 7.0])
        array([1., 3.])
        """
        return self._apply("solve_lower", trans, b)

    def solve_upper(self, b: ArrayLike, trans: Trans = "N") -> Array:
        """Solve `upper() @ x == b`. The arguments are those of `solve`."""
        return self._apply("solve_upper", trans, b)

    def inv(self) -> Array:
        """Return the inverse of `a`."""
        self._check()
        inverse = self._storage.apply("solve", "N", None)
        return result(self._host(), inverse, self._dtype, "the inverse")

    def _check(self) -> None:
        if self._refusal is not None:
            raise LinAlgError(self._refusal)

    def _host(self) -> _core.Runtime:
        return runtime("cpu", None, self._threads)

    def _apply(self, method: str, trans: Trans, b: ArrayLike) -> Array:
        if trans not in _LETTERS:
            raise ValueError(f"trans must be 'N', 'T', 'C', 0, 1 or 2, not {trans!r}")
        b = numeric(b, "b", (1, 2))
        check_rows(b, self._n)
        if method != "multiply_lower":
            self._check()
        rt, named = self._host(), "f32" if is_single(self._work) else None
        x = apply_to_columns(
            rt, lambda b: self._storage.apply(method, _LETTERS[trans], b), self._work, b, named
        )
        return result(rt, x, result_type(named, self.dtype, b.dtype)).reshape(b.shape)

    def _found(self) -> _Found:
        return self._work, self._rcond, self._refusal

    def __repr__(self) -> str:
        return f"<warpline.{type(self).__name__} {self.dtype} {self.shape} on {self.device}>"


class Cholesky(_Factor):
    """The factor `L` of `a == L @ L.conj().T`, which `cholesky` returns.

    It stays on its device until it is dropped, as far as the budget allows. Threads may share it.
    A pickle of it is a factor on the CPU.
    """

    __module__ = "warpline"

    def __init__(
        self,
        factor: _core.Factor | Array,
        logdet: float,
        n: int,
        dtype: Scalar,
        threads: int | None,
        found: _Found | None = None,
    ) -> None:
        """Call `cholesky` instead."""
        if found is None:
            # A pickle of version 0.1 has no more than the factor, in the type it was computed in.
            *_, rcond, refusal = _core.examine(runtime("cpu", None, threads), np.asarray(factor))
            found = dtype, rcond, refusal
        storage = factor if isinstance(factor, _core.Factor) else HostCholesky(factor, threads)
        super().__init__(storage, (1 + 0j, logdet), n, dtype, threads, found)

    def multiply_lower(self, b: ArrayLike) -> Array:
        """Return `lower() @ b`, even if `a` is singular.

        For standard normal values in `b`, its columns are samples with the covariance `a`.

        Examples
        --------
        >>> cholesky([[4.0, 2.0], [2.0, 5.0]]).multiply_lower([1.0, 3.0])
        array([2., 7.])
        """
        return self._apply("multiply_lower", "N", b)

    def lower(self) -> Array:
        """Return a copy of `L` on the host, with zeros above the diagonal."""
        with np.errstate(under="ignore"):
            if isinstance(self._storage, HostCholesky):
                return self._storage.lower.astype(self._dtype)
            return self._storage.triangles()[0].astype(self._dtype, copy=False)

    def upper(self) -> Array:
        """Return `lower().conj().T`."""
        upper = self.lower().T
        return np.conjugate(upper, out=upper) if is_complex(self._dtype) else upper

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """Return `lower()`, for `numpy.asarray`."""
        if copy is False:
            raise ValueError("a factor cannot become an array without a copy")
        return np.asarray(self.lower(), dtype)

    def __reduce__(self) -> tuple[type[Cholesky], tuple[object, ...]]:
        storage = self._storage
        lower = storage.lower if isinstance(storage, HostCholesky) else storage.triangles()[0]
        return Cholesky, (lower, self._logdet, self._n, self._dtype, self._threads, self._found())


class LU(_Factor):
    """The factors of `a == lower() @ upper()`, which `lu` returns.

    They are triangular but for the pivoting, which reorders the rows of `lower()` or the columns
    of `upper()`. Neither need have a diagonal of ones.

    They stay on their device until they are dropped, as far as the budget allows. Threads may
    share them. A pickle of them is on the CPU.
    """

    __module__ = "warpline"

    def __init__(
        self,
        factors: _core.Factor | list[Array],
        sign: complex,
        logdet: float,
        n: int,
        dtype: Scalar,
        threads: int | None,
        found: _Found,
    ) -> None:
        """Call `lu` instead."""
        storage = HostLU(factors[0], factors[1], threads) if isinstance(factors, list) else factors
        super().__init__(storage, (sign, logdet), n, dtype, threads, found)
        if isinstance(storage, _core.Factor) and storage.device() == "cpu":
            _made_on_cpu[id(self)] = self

    def lower(self) -> Array:
        """Return a copy of the left factor on the host."""
        return result(self._host(), self._storage.triangles()[0], self._dtype, "the factor")

    def upper(self) -> Array:
        """Return a copy of the right factor on the host."""
        return result(self._host(), self._storage.triangles()[1], self._dtype, "the factor")

    def __reduce__(self) -> tuple[type[LU], tuple[object, ...]]:
        head = self._storage.triangles(), self._sign, self._logdet
        return LU, (*head, self._n, self._dtype, self._threads, self._found())


# Making plain arrays of LU's factors takes serial passes, so it is put off until a fork needs them.
_made_on_cpu: weakref.WeakValueDictionary[int, LU] = weakref.WeakValueDictionary()


def _before_fork() -> None:
    # This list is a snapshot, which other threads cannot change.
    for reference in _made_on_cpu.valuerefs():
        if (factor := reference()) is not None and isinstance(factor._storage, _core.Factor):
            lower, upper = factor._storage.triangles()
            factor._storage = HostLU(lower, upper, factor._threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
