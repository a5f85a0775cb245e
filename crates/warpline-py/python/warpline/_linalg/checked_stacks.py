"""The options and the refusals of `warpline.solve` and its kin, for stacks and arrays on a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._arrays import check_numbers
from . import stacks
from .call import Call, in_stack, runtime_for
from .libraries import NUMPY, library_of
from .precision import Scalar, epsilon, is_complex, is_single, real_type, result, result_type
from .system import checks_for

Options = Mapping[str, Any]


def solve(a: Any, b: Any, options: Options) -> Any:
    call, dtype = _begin(options, a, b)
    a, _ = _as_assumed(call, a, options)
    x = stacks.solve(call, a, b[:, None] if b.ndim == 1 else b, bool(options["allow_singular"]))
    x = _rounded(call, x, dtype, "the solution")
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Any, options: Options) -> Any:
    call, dtype = _begin(options, a)
    a, _ = _as_assumed(call, a, options)
    inverse = stacks.inv(call, a, bool(options["allow_singular"]))
    return _rounded(call, inverse, dtype, "the inverse")


def slogdet(a: Any, options: Options) -> tuple[Any, Any]:
    call, dtype = _begin(options, a)
    library, xp = call.library, call.library.xp
    a, lower = _as_assumed(call, a, options)
    # Only LU tells whether a matrix is singular.
    if lower is None or not options["allow_singular"]:
        sign, log = stacks.slogdet(call, a, bool(options["allow_singular"]))
    else:
        log = 2 * xp.log(lower.diagonal(0, -2, -1).real).sum(-1)
        sign = xp.ones_like(log)
    return library.cast(sign, dtype), library.cast(log, real_type(dtype))


def matmul(a: Any, b: Any, options: Options) -> Any:
    call, _ = _begin(options, a, b, widens=False)
    if call.precision is None and all(call.library.dtype(x).kind in "biu" for x in (a, b)):
        bounds = stacks.matmul(call, abs(call.cast(a, "a")), abs(call.cast(b, "b")))
        if (bounds >= 2 / epsilon(call.work)).any():
            raise ValueError(
                f"{call.work.__name__} may round this product of integers: name a precision"
            )
    return stacks.matmul(call, a, b)


def _begin(options: Options, *operands: Any, widens: bool = True) -> tuple[Call, Scalar]:
    """Return the call, and the type of its result."""
    library, precision = library_of(operands), options["precision"]
    if precision == "mixed":
        raise ValueError("precision='mixed' is only for solving with one matrix on the host")
    types = [library.dtype(x) for x in operands]
    for each, name in zip(types, "ab", strict=False):
        check_numbers(each, name)
    work = dtype = library.supported(result_type(precision, *types))
    if precision == "f64" and is_single(dtype):
        raise ValueError("precision='f64' needs JAX's option jax_enable_x64")
    if library is NUMPY and widens:
        work = result_type(precision or "f64", *types)
    elif library is not NUMPY and precision == "f32":
        for each in (each for each in types if each.kind in "fc" and not is_single(each)):
            raise ValueError(f"precision='f32' would round {each} on a GPU: convert it first")
    rt = runtime_for(library, options["device"], options["device_memory"], options["threads"])
    return Call(library, rt, work, precision), dtype


def _as_assumed(call: Call, a: Any, options: Options) -> tuple[Any, Any]:
    """Return the matrices that are meant, and their Cholesky factors if those were found."""
    if a.ndim < 2:
        raise ValueError(f"a must be 2-D or a stack, and has the shape {tuple(a.shape)}")
    assumed = options["assume_a"], options["assume_symmetric"], options["allow_singular"]
    checks, xp = checks_for(a.shape[-2:], call.library.dtype(a), *assumed), call.library.xp
    a = call.cast(a, "a")
    if not checks.is_definite:
        return a, None
    if checks.epsilon is None:
        a = xp.tril(a) + _adjoint(xp.tril(a, -1))
    with stacks.locating(call, lambda: {"a": a}), np.errstate(all="ignore"):
        difference = a - _adjoint(a)
        if not difference.any():
            return a, stacks.cholesky(call, a)
        _check_is_hermitian(call, a, difference, checks.epsilon or 0)
        stacks.cholesky(call, a - difference / 2)
    return a, None


def _check_is_hermitian(call: Call, a: Any, difference: Any, rounding: float) -> None:
    """Refuse triangles that differ by more than rounding, or let a NaN go on to its own error."""
    scales = abs(a.diagonal(0, -2, -1)) ** 0.5
    tolerance = max(rounding, epsilon(call.work)) ** (1 / 3)
    differs = abs(difference) > tolerance * scales[..., None] * scales[..., None, :]
    if (found := stacks.first(call, differs)) and call.library.xp.isfinite(a).all():
        flat, i, j = found
        matrix = a.reshape((-1, *a.shape[-2:]))[flat]
        error = LinAlgError(
            f"the matrix is not {'Hermitian' if is_complex(call.work) else 'symmetric'}: "
            f"a[{j}, {i}] is {matrix[j, i].item()}, but a[{i}, {j}] is {matrix[i, j].item()}"
        )
        raise in_stack(error, flat, tuple(a.shape[:-2]))


def _adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def _rounded(call: Call, x: Any, dtype: Scalar, name: str) -> Any:
    return result(call.rt, x, dtype, name) if call.library is NUMPY else x
