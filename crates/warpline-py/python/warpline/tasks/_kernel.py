"""CUDA kernels as tasks."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from .. import _core
from . import _signature
from ._call import Bodies, Call
from ._modes import mode_of
from ._rebinding import check_writes_in_place, names_at
from ._signature import Parameter
from ._task import Place, place_index

Dimensions = int | tuple[int, ...]


class RawKernel(Protocol):
    """Such as a `cupy.RawKernel`."""

    @property
    def code(self) -> str: ...
    @property
    def name(self) -> str: ...


class Kernel:
    """A CUDA kernel whose calls are tasks. They run on a GPU without Python.

    `code` is CUDA source with an `extern "C"` kernel of this `name`, a `cupy.RawKernel`, or the
    bytes of PTX or a cubin. Those need a `signature`, such as "const float* x, float* y, int n".

    A pointer takes `Data` of its type. It is `Read` if it points to `const`, and else `Update`,
    unless `modes` has its name. Numbers are converted to the declared types. For parts with gaps
    between their rows, `pitches` maps the name of a `size_t` parameter to that of a pointer. The
    runtime then passes the number of elements from one row to the next, and the caller nothing.

    Where there is no GPU, `cpu` is called with NumPy's views and the numbers.
    """

    def __init__(
        self,
        code: str | bytes | RawKernel,
        name: str | None = None,
        *,
        signature: str | None = None,
        modes: Mapping[str, Any] | None = None,
        pitches: Mapping[str, str] | None = None,
        cpu: Callable[..., object] | None = None,
    ) -> None:
        if not isinstance(code, str | bytes):
            source, name = _source_of(code), name or code.name
            code = source
        if name is None:
            raise TypeError("a kernel needs the name of its function")
        if signature is None:
            if isinstance(code, bytes):
                raise TypeError("PTX or a cubin needs a `signature`")
            signature = _signature.find(code, name)
        parameters = _with_modes(_signature.parse(signature), modes or {})
        accesses = _pitched_accesses(parameters, pitches or {})
        self._declared = [(*each, accesses.get(each.name)) for each in parameters]
        self._name, self._code, self._cpu = name, _core.KernelCode(name, code), None
        if cpu is not None:
            given = [each for each in parameters if each.name not in accesses]
            outputs = [at for at, each in enumerate(given) if each.mode not in (None, "Read")]
            check_writes_in_place(cpu, names_at(cpu, outputs))
            self._cpu = partial(_cpu_call, Bodies(name, cpu, cpu, "numpy"), given)
        self._configure(None, 0)

    def _configure(self, place: int | None, priority: int) -> None:
        self._place, self._priority = place, priority
        native = _core.KernelTask(self._code, self._declared, place, priority, self._cpu)
        self._submit = native.submit

    def options(self, *, place: Place = None, priority: int | None = None) -> Kernel:
        """Return the same kernel with other options, as `Task.options` does."""
        other = copy.copy(self)
        other._configure(
            self._place if place is None else place_index(place),
            self._priority if priority is None else priority,
        )
        return other

    def __call__(
        self, grid: Dimensions, block: Dimensions, args: tuple[Any, ...], *, shared_mem: int = 0
    ) -> None:
        """Submit a task that launches the kernel. The arguments are those of `cupy.RawKernel`."""
        self._submit(grid, block, args, shared_mem)

    def __repr__(self) -> str:
        return f"<warpline.tasks.Kernel {self._name}>"


def _source_of(raw: RawKernel) -> str:
    if not isinstance(getattr(raw, "code", None), str):
        raise TypeError(f"a kernel is made from source, bytes or a RawKernel, not {raw!r}")
    if getattr(raw, "options", ()) or getattr(raw, "enable_cooperative_groups", False):
        raise ValueError("only CuPy can apply this kernel's options: call it in a task's body")
    return raw.code


def _with_modes(parameters: list[Parameter], modes: Mapping[str, Any]) -> list[Parameter]:
    pointers = [each.name for each in parameters if each.mode]
    for name, mode in modes.items():
        if name not in pointers or mode_of(mode) is None:
            raise ValueError(f"`modes` must map the pointers {pointers} to modes such as Write")
    return [each._replace(mode=mode_of(modes.get(each.name)) or each.mode) for each in parameters]


def _pitched_accesses(parameters: list[Parameter], pitches: Mapping[str, str]) -> dict[str, int]:
    pointers = [each.name for each in parameters if each.mode]
    words = [it.name for it in parameters if not it.mode and it.dtype in ("int64", "uint64")]
    if not (set(pitches) <= set(words) and set(pitches.values()) <= set(pointers)):
        raise ValueError(
            f"`pitches` must map the 64-bit integers {words} to the pointers {pointers}"
        )
    return {name: pointers.index(pointer) for name, pointer in pitches.items()}


def _cpu_call(bodies: Bodies, parameters: list[Parameter], args: tuple[Any, ...]) -> Call:
    call = Call(bodies)
    for index, ((name, dtype, mode), value) in enumerate(zip(parameters, args, strict=True)):
        typed = value if mode else np.dtype(dtype).type(value)
        call.args.append(call.take(index, name, mode, typed, []))
    return call
