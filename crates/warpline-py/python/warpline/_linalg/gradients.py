"""PyTorch's gradients. Each rule is made of differentiable calls, so it has gradients too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .numpy_linalg import SlogdetResult
from .solving import inv, solve


def are_wanted(operands: Sequence[Tensor]) -> bool:
    """Return whether a result without a graph would lose a derivative."""
    return any(
        (x.requires_grad and torch.is_grad_enabled())
        or forward_ad.unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]
        for x in operands
    )


def record(
    name: str, compute: Callable[..., Any], operands: Sequence[Tensor], options: Mapping[str, Any]
) -> Any:
    """Return `compute(*operands)` as a node of the graph."""
    if name not in _RULES:
        raise NotImplementedError(
            f"{name} has no gradient in Warpline: detach() the tensor, or use torch.linalg.{name}"
        )
    a, *others = operands
    if options.get("assume_symmetric") and a.ndim >= 2 and a.shape[-1] == a.shape[-2]:
        # The rules read both triangles, and the gradient belongs to the one that counts.
        a = a.tril() + a.tril(-1).mH
    result = _Node.apply(compute, _RULES[name], options, a, *others)  # type: ignore[no-untyped-call]
    return SlogdetResult(*result) if name == "slogdet" else result


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(compute: Callable[..., Any], _rule: Any, _options: Any, *operands: Tensor) -> Any:
        # PyTorch forbids changing a result in place if it is a view.
        result = compute(*operands)
        return tuple(x.detach() for x in result) if isinstance(result, tuple) else result.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _, ctx.rule, ctx.options, *operands = inputs
        results = output if isinstance(output, tuple) else [output]
        ctx.save_for_backward(*operands, *([] if ctx.rule is _matmul else results))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        found = ctx.rule(ctx.options, *saved, *grads)
        return (None, None, None) + tuple(
            (grad() if x.is_complex() else grad().real).reshape(x.shape) if is_needed else None
            for grad, x, is_needed in zip(found, saved, ctx.needs_input_grad[3:], strict=False)
        )


# A rule takes the options, the operands, the results, and the gradients of the results.
# It returns a function for each operand, so that only the gradients that are needed are computed.
_Lazy = list[Callable[[], Tensor]]


def _solve(options: Any, a: Tensor, b: Tensor, x: Tensor, grad: Tensor) -> _Lazy:
    columns = b
    if b.ndim == 1:
        columns, x, grad = b[:, None], x[..., None], grad[..., None]
    # `solve` refuses values that vanish or are not finite, and in a gradient these must pass
    # through. So it gets columns of size 1, and their sizes carry the rest.
    sizes = grad.detach().abs().sum(-2, keepdim=True)
    sizes = sizes.where(sizes != 0, 1).clamp(min=torch.finfo(sizes.dtype).tiny)
    for_b = solve(a.mH, (grad / sizes).where(sizes.isfinite(), 0), **options) * sizes
    return [lambda: _summed(-for_b, x.mH, a), lambda: for_b.sum_to_size(columns.shape)]


def _inv(_: Any, a: Tensor, inverse: Tensor, grad: Tensor) -> _Lazy:
    return [lambda: -(inverse.mH @ grad @ inverse.mH)]


def _through_log(options: Any, a: Tensor, grad: Tensor) -> _Lazy:
    return [lambda: grad[..., None, None] * inv(a, **options).mH]


def _slogdet(
    options: Any, a: Tensor, sign: Tensor, _: Tensor, for_sign: Tensor, for_log: Tensor
) -> _Lazy:
    grad = for_log + 1j * (for_sign * sign.conj()).imag if a.is_complex() else for_log
    return _through_log(options, a, grad)


def _det(options: Any, a: Tensor, det: Tensor, grad: Tensor) -> _Lazy:
    return _through_log(options, a, grad * det.conj())


def _matmul(_: Any, a: Tensor, b: Tensor, grad: Tensor) -> _Lazy:
    left, right = a.to(grad.dtype), b.to(grad.dtype)
    if b.ndim == 1:
        right, grad = right[:, None], grad[..., None]
    if a.ndim == 1:
        left, grad = left[None], grad[..., None, :]
    return [lambda: _summed(grad, right.mH, left), lambda: _summed(left.mH, grad, right)]


def _summed(left: Tensor, right: Tensor, like: Tensor) -> Tensor:
    """Return `left @ right`, summed over the axes that `like` was broadcast along."""
    if like.ndim == 2:
        return torch.einsum("...ik,...kj->ij", left, right)
    return (left @ right).sum_to_size(like.shape)


_RULES: dict[str, Callable[..., _Lazy]] = {
    "solve": _solve,
    "inv": _inv,
    "slogdet": _slogdet,
    "det": _det,
    "matmul": _matmul,
}
