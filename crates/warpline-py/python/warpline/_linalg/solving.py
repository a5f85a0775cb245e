"""Solutions, inverses and determinants, each in one call."""

from __future__ import annotations

from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _core
from .._arrays import Array, numeric
from .._runtimes import Device, Size, runtime
from . import checked_stacks, small, tensors
from .checked_stacks import Options
from .precision import Precision, is_complex, operand, result, result_type, solving_type
from .system import Assumption, Checks, apply_to_columns, check_determinant, check_rows, checks_of


def solve(
    a: ArrayLike,
    b: ArrayLike,
    assume_a: Assumption | None = None,
    allow_singular: bool = False,
    *,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | Literal["mixed"] | None = None,
    assume_symmetric: bool = False,
    threads: int | None = None,
) -> Any:
    """Solve `a @ x == b` for a square `a`, real or complex.

    Parameters
    ----------
    a, b
        An n x n matrix, and n values or an n x k matrix. They may have any layout, and are only
        read. Either may be a stack of matrices, and the leading axes broadcast. The arrays of
        PyTorch, CuPy and JAX give one of their kind on their device, and PyTorch's carry gradients.
        Those on a GPU are solved there, in their own precision.
    assume_a
        By default it uses Cholesky if `a` proves symmetric (Hermitian, if complex) and positive
        definite, and LU otherwise. "pos" refuses any other matrix. "gen" goes straight to LU.
    allow_singular
        Solve even if `a` is singular to working precision. No digit of the result need be right.
        A pivot of zero is still an error.
    device
        "auto" uses a GPU if there is one and the job gains from it. Otherwise "cpu", "cuda" for all
        GPUs, "cuda:0", "cuda:0,1", a number or a `torch.device`.
    device_memory
        The budget on each GPU, in bytes or such as "4GiB". A larger matrix passes through it in
        blocks. The default is 90% of what is free at the first use.
    precision
        "f64", "f32", or "mixed", which factors in f32, refines to an f64 residual and falls back to
        f64 where that fails. By default it computes in f64, as NumPy does, and returns f32 if no
        input is longer than that. "f32" is faster, and less accurate. For complex numbers, this is
        the type of each part. "mixed" is for one matrix on the host.
    assume_symmetric
        Read only the lower triangle of `a`, and do not check it. A NaN there then shows as a matrix
        that is not positive definite. It implies "pos", so a complex `a` is taken to be Hermitian.
    threads
        The CPU threads to use. The default is one for each core.

    Returns
    -------
    A new array of `b`'s shape with the leading axes of both, which is complex if `a` or `b` is.

    Raises
    ------
    numpy.linalg.LinAlgError
        If `a` is not square, is not what was assumed, is singular to working precision or cannot be
        factored stably, or if the solution is beyond the range of its type.
    ValueError
        If the shapes do not match, or a value is infinite, NaN or would be lost in conversion.
    MemoryError
        If the host has too little, or the budget holds not even a few tiles.
    DeviceError
        If a device that is named is missing, or fails.

    Examples
    --------
    >>> solve([[4.0, 2.0], [2.0, 5.0]], [[8.0, 4.0], [12.0, 2.0]], device="cpu")
    array([[1., 1.],
           [2., 0.]])
    >>> solve([[0, 2], [1, 1]], [2 + 2j, 4 + 3j])
    array([3.+2.j, 1.+1.j])
    """
    is_default = device == "auto" and device_memory is threads is None is precision
    is_plain = is_default and assume_a in (None, "gen") and not assume_symmetric
    if is_plain and b is not None and (x := small.solve(a, b)) is not None:
        return x
    options = _options(
        assume_a, allow_singular, assume_symmetric, device, device_memory, precision, threads
    )
    return tensors.dispatch("solve", _solve, checked_stacks.solve, [a, b], options)


def inv(
    a: ArrayLike,
    *,
    assume_a: Assumption | None = None,
    allow_singular: bool = False,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | None = None,
    assume_symmetric: bool = False,
    threads: int | None = None,
) -> Any:
    """Return the inverse of a square `a`.

    The options and the errors are those of `solve`, except that there is no mixed precision.

    Examples
    --------
    >>> inv([[1, 2], [2, 2]])
    array([[-1. ,  1. ],
           [ 1. , -0.5]])
    """
    is_default = device == "auto" and device_memory is threads is None is precision
    is_plain = is_default and assume_a in (None, "gen") and not assume_symmetric
    if is_plain and (inverse := small.solve(a, None)) is not None:
        return inverse
    options = _options(
        assume_a, allow_singular, assume_symmetric, device, device_memory, precision, threads
    )
    return tensors.dispatch("inv", _inv, checked_stacks.inv, [a], options)


def slogdet(
    a: ArrayLike,
    *,
    assume_a: Assumption | None = None,
    allow_singular: bool = False,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | None = None,
    assume_symmetric: bool = False,
    threads: int | None = None,
) -> tuple[Any, Any]:
    """Return the sign of the determinant of a square `a`, and the logarithm of its magnitude.

    The sign is 1.0 or -1.0 for a real `a`, and a complex number of magnitude 1 otherwise. The
    options and the errors are those of `solve`, except that there is no mixed precision. With
    `allow_singular`, a pivot of zero gives 0 and -inf, as in NumPy.

    Examples
    --------
    >>> sign, log = slogdet([[0, 2], [1, 1]])
    >>> sign, round(log, 4)
    (-1.0, 0.6931)
    """
    is_default = device == "auto" and device_memory is threads is None is precision
    is_plain = is_default and assume_a in (None, "pos", "gen") and not assume_symmetric
    if is_plain and (found := small.slogdet(a, assume_a == "pos")):
        return found
    options = _options(
        assume_a, allow_singular, assume_symmetric, device, device_memory, precision, threads
    )
    sign, log = tensors.dispatch("slogdet", _slogdet, checked_stacks.slogdet, [a], options)
    return sign, log


def logdet(
    a: ArrayLike,
    *,
    device: Device = "auto",
    device_memory: Size | None = None,
    precision: Precision | None = None,
    assume_symmetric: bool = False,
    allow_singular: bool = False,
    threads: int | None = None,
) -> Any:
    """Return the natural logarithm of the determinant of a positive definite `a`.

    It refuses any other matrix: `slogdet` takes those. The options and the errors are those of
    `solve` with `assume_a="pos"`, except that there is no mixed precision.

    Examples
    --------
    >>> round(logdet([[4.0, 2.0], [2.0, 5.0]]), 4)
    2.7726
    """
    return slogdet(
        a,
        assume_a="pos",
        allow_singular=allow_singular,
        device=device,
        device_memory=device_memory,
        precision=precision,
        assume_symmetric=assume_symmetric,
        threads=threads,
    )[1]


def _options(*values: object) -> Options:
    names = "assume_a allow_singular assume_symmetric device device_memory precision threads"
    return dict(zip(names.split(), values, strict=True))


def _begin(
    a: Array, options: Options, precision: str | None
) -> tuple[_core.Runtime, Array, Checks]:
    """Return the runtime, one matrix on the host in the working type, and its checks."""
    a = numeric(a, "a", (2,))
    rt = runtime(options["device"], options["device_memory"], options["threads"])
    work = solving_type(precision, a)
    checks = checks_of(
        a, options["assume_a"], options["assume_symmetric"], options["allow_singular"]
    )
    return rt, operand(rt, a, "a", work, precision), checks


def _solve(a: Array, b: Array, options: Options) -> Array:
    is_mixed = options["precision"] == "mixed"
    named = "f64" if is_mixed else options["precision"]
    rt, square, checks = _begin(a, options, named)
    check_rows(numeric(b, "b", (1, 2)), len(a))
    x = apply_to_columns(
        rt, lambda b: _core.solve(rt, square, b, checks, is_mixed), square.dtype.type, b, named
    )
    return result(rt, x, result_type(named, a.dtype, b.dtype)).reshape(b.shape)


def _inv(a: Array, options: Options) -> Array:
    rt, square, checks = _begin(a, options, options["precision"])
    dtype = result_type(options["precision"], a.dtype)
    return result(rt, _core.inverse(rt, square, checks), dtype, "the inverse")


def _slogdet(a: Array, options: Options) -> tuple[Any, float]:
    sign, log, rcond, refusal = _core.determinant(*_begin(a, options, options["precision"]))
    check_determinant(log, rcond, refusal)
    return complex(*sign) if is_complex(a.dtype) else sign[0], log
