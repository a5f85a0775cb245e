"""Cholesky, QR, eigenvalues and singular values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._linalg import stacks
from .._linalg.call import Call, Output
from .._linalg.libraries import NUMPY, library_of
from .._linalg.numpy_linalg import NAMES, EighResult, QRResult, SVDResult
from ._dispatch import begin, matrix_shape, routed
from ._routing import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["cholesky", "eigh", "eigvalsh", "qr", "svd", "svdvals"]


@routed()
def cholesky(a: Any, /, *, upper: bool = False, **options: Unpack[Options]) -> Any:
    """Return the lower or the upper Cholesky factor, from that triangle of `a` alone."""
    call, (a,) = begin(options, a)
    matrix_shape(a, is_square=True)
    return call.result(stacks.cholesky(call, a, upper))


@routed()
def qr(a: Any, mode: str = "reduced", **options: Unpack[Options]) -> Any:
    """Return Q and R, or R alone. The signs of R's rows may differ from LAPACK's."""
    if mode not in ("reduced", "complete", "r"):
        if library_of([a]) is not NUMPY:
            raise ValueError(f"on a GPU, mode must be 'reduced', 'complete' or 'r', not {mode!r}")
        return NAMES["qr"](a, mode)
    call, (a,) = begin(options, a)
    m, n = matrix_shape(a)
    k = m if mode == "complete" else min(m, n)
    factors = call.run(_core.stack_qr, [a], None if mode == "r" else Output((m, k)), Output((k, n)))
    return call.result(*factors) if mode == "r" else QRResult(*map(call.result, factors))


@routed()
def eigh(a: Any, UPLO: str = "L", **options: Unpack[Options]) -> Any:
    """Return the ascending eigenvalues and the eigenvectors, from one triangle of `a`."""
    call, (a,) = begin(options, a)
    values, vectors = _eigh(call, a, UPLO, True)
    return EighResult(call.result(values, is_matrix=False), call.result(vectors))


@routed()
def eigvalsh(a: Any, UPLO: str = "L", **options: Unpack[Options]) -> Any:
    """Return the ascending eigenvalues, from one triangle of `a`."""
    call, (a,) = begin(options, a)
    return call.result(_eigh(call, a, UPLO, False)[0], is_matrix=False)


@routed()
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Return U, the descending singular values and Vh, or those values alone."""
    call, (a,) = begin(options, a)
    if not compute_uv:
        return call.result(singular_values(call, a, hermitian), is_matrix=False)
    s, u, vh = decompose(call, a, hermitian, full_matrices)
    return SVDResult(call.result(u), call.result(s, is_matrix=False), call.result(vh))


@routed()
def svdvals(x: Any, /, **options: Unpack[Options]) -> Any:
    """Return the descending singular values."""
    call, (x,) = begin(options, x)
    return call.result(singular_values(call, x, False), is_matrix=False)


def _eigh(call: Call, a: Any, triangle: str, with_vectors: bool) -> list[Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    n, _ = matrix_shape(a, is_square=True)
    outputs = Output((n,), is_real=True), Output((n, n)) if with_vectors else None
    return call.run(_core.stack_eigh, [a], triangle.upper() == "U", *outputs)


def singular_values(call: Call, a: Any, is_hermitian: bool) -> Any:
    """Return the singular values in the working type."""
    if is_hermitian:
        s = abs(_eigh(call, a, "L", False)[0])
        return call.library.take_along_last_axis(s, (-s).argsort(-1))
    values = Output((min(matrix_shape(a)),), is_real=True)
    return call.run(_core.stack_svd, [a], values, None, None)[0]


def decompose(call: Call, a: Any, is_hermitian: bool, is_full: bool) -> list[Any]:
    """Return the singular values, U and Vh in the working type."""
    if is_hermitian:
        values, vectors = _eigh(call, a, "L", True)
        take, order = call.library.take_along_last_axis, (-abs(values)).argsort(-1)
        values, u = take(values, order), take(vectors, order[..., None, :])
        v = call.library.xp.where(values[..., None, :] < 0, -u, u)
        return [abs(values), u, call.library.contiguous(v.conj().swapaxes(-1, -2))]
    m, n = matrix_shape(a)
    k = min(m, n)
    u, vh = ((m, m), (n, n)) if is_full else ((m, k), (k, n))
    return call.run(_core.stack_svd, [a], Output((k,), is_real=True), Output(u), Output(vh))
