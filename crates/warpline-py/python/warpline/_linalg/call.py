"""One call's library, runtime and types, and running the compiled half on stacks of any shape."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._runtimes import Device, Size, name_of, runtime
from .libraries import NUMPY, Library
from .precision import Scalar, operand, real_type

Shape = tuple[int, ...]


class Output(NamedTuple):
    """What a routine writes for each matrix: a scalar, a vector or a matrix."""

    shape: Shape
    is_real: bool = False


def runtime_for(
    library: Library,
    device: Device = "auto",
    device_memory: Size | None = None,
    threads: int | None = None,
) -> _core.Runtime:
    """Return the runtime with these options. Arrays on a GPU are computed where they are."""
    if library.device == "cpu":
        return runtime(device, device_memory, threads)
    if name_of(device) not in ("auto", "cuda", library.device):
        raise ValueError(f"device is {name_of(device)!r}, but the arrays are on {library.device}")
    return runtime(library.device, device_memory, threads)


@dataclass(frozen=True)
class Call:
    """Where a call computes, and in which type."""

    library: Library
    rt: _core.Runtime
    work: Scalar
    # If this is None, integers that the working type would round are refused.
    precision: str | None = "f64"

    def cast(self, x: Any, name: str) -> Any:
        """Return a stack in the working type."""
        if self.library is not NUMPY or x.dtype == self.work:
            return self.library.cast(x, self.work)
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return operand(self.rt, rows, name, self.work, self.precision).reshape(x.shape)

    def run(self, routine: Callable[..., Any], inputs: Sequence[Any], *others: object) -> list[Any]:
        """Run one of the `stack_` routines, and return its outputs and then its value, if any.

        The inputs are broadcast to the leading axes of the first. Each `Output` among the other
        arguments is allocated, and returned with those axes.
        """
        library, axes = self.library, tuple(inputs[0].shape[:-2])

        def stack(x: Any, name: str) -> Any:
            x = self.cast(x, name)
            if math.prod(x.shape[:-2]) != math.prod(axes):
                x = library.xp.broadcast_to(x, axes + tuple(x.shape[-2:]))
            return library.operand(x)

        def allocate(output: Output) -> Any:
            dtype = real_type(self.work) if output.is_real else self.work
            return library.empty(self.rt, (*axes, *(1, 1, *output.shape)[-2:]), dtype)

        stacks = [x if x is None else stack(x, name) for x, name in zip(inputs, "ab", strict=False)]
        arguments = [allocate(each) if isinstance(each, Output) else each for each in others]
        try:
            value = routine(self.rt, *stacks, *arguments) if math.prod(axes) else None
        except ValueError as error:
            raise in_stack(error, getattr(error, "index", 0), axes) from None
        outputs = [
            library.filled(memory).reshape(axes + each.shape)
            for memory, each in zip(arguments, others, strict=True)
            if isinstance(each, Output)
        ]
        return outputs if value is None else [*outputs, value]


def in_stack(error: ValueError, flat: int, axes: Shape) -> ValueError:
    """Make an error name its matrix by the index along these leading axes, if there are any."""
    if axes and math.prod(axes) > 0:
        index = tuple(map(int, np.unravel_index(flat, axes)))
        cause = re.sub(r"^matrix \d+ of the stack: ", "", str(error))
        error.args = (f"matrix {index[0] if len(index) == 1 else index} of the stack: {cause}",)
        error.index = index  # type: ignore[attr-defined]
    return error
