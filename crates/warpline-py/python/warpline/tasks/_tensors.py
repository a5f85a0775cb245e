"""What PyTorch's views need beyond NumPy's: they cannot be read-only, and can be re-pointed."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

if TYPE_CHECKING:
    from ._views import Operand, Owner

_SAMPLES = 256


def _refuse_numpy(*_: object) -> NoReturn:
    raise TypeError("NumPy cannot update a tensor in place: convert its array to a tensor first")


def _sample(owner: Owner) -> bytes:
    """Return some elements on the host. Writes through `.data` or `numpy()` have no version."""
    if not hasattr(owner, "__array_interface__"):
        return b""
    array = np.asarray(owner)
    return array.flat[:: array.size // _SAMPLES | 1].tobytes()


@contextmanager
def watch(task: str, made: list[tuple[Operand, Owner, Any]]) -> Iterator[None]:
    """Fail a body that writes what is `Read`, or that gives an output other memory."""
    inputs = [(*each, _sample(each[1])) for each in made if each[0].is_read]
    outputs = [(it.name, view, view.data_ptr()) for it, _, view in made if not it.is_read]
    for _, view, _ in outputs:
        # Otherwise `y += array` would leave the addition to NumPy, and `y` as it was.
        view.__array_wrap__ = _refuse_numpy
    written = None
    try:
        yield
    finally:
        for operand, owner, view, sample in inputs:
            if view._version or _sample(owner) != sample:
                written = f"task `{task}` wrote `{operand.name}`, which is Read"
                if owner.original is None:
                    operand.hold.damage.append(written)
    if written:
        raise ValueError(written)
    for name, view, address in outputs:
        if view.data_ptr() != address:
            raise TypeError(
                f"task `{task}` gave `{name}` other memory, which does not change the data: "
                f"write `{name}[...] = `"
            )


def current_modes() -> tuple[bool, bool]:
    """Return whether this thread is in inference mode, and whether it records gradients."""
    torch = sys.modules["torch"]
    return torch.is_inference_mode_enabled(), torch.is_grad_enabled()


@contextmanager
def in_modes(is_inference: bool, has_grad: bool) -> Iterator[None]:
    torch = sys.modules["torch"]
    with torch.inference_mode(is_inference), torch.set_grad_enabled(has_grad):
        yield
