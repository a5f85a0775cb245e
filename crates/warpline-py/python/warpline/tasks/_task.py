"""Functions as tasks."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from typing import Generic, Literal, ParamSpec, Protocol, overload

from .. import _core
from . import _streams, _tensors
from ._call import Bodies, Call, regions
from ._data import Data
from ._modes import modes_of
from ._rebinding import check_writes_in_place, names_at

P = ParamSpec("P")

Views = Literal["numpy", "cupy", "torch"]
Place = int | Literal["cpu"] | None

_Parameter = inspect.Parameter


def place_index(place: Place) -> int | None:
    """Return a place as the compiled half takes it."""
    if place is None or place == "cpu":
        return None if place is None else -1
    if isinstance(place, str) or operator.index(place) < 0:
        raise ValueError(f"place must be 'cpu' or the index of a runtime's device, not {place!r}")
    return place


class Task(Generic[P]):
    """A function that `task` has decorated. Calling it submits a task, and does not wait."""

    def __init__(
        self,
        function: Callable[P, object],
        views: Views = "numpy",
        cpu: Callable[..., object] | None = None,
    ) -> None:
        if views not in ("numpy", "cupy", "torch"):
            raise ValueError(f"views must be 'numpy', 'cupy' or 'torch', not {views!r}")
        if cpu is not None and views == "numpy":
            raise ValueError("with NumPy's views the function itself is for the CPU")
        functools.update_wrapper(self, function)
        name = getattr(function, "__name__", type(function).__name__)
        self._bodies = Bodies(name, cpu or function, function, views)
        self._options: tuple[str, int | None, int] = (name, None, 0)
        self._signature, self._modes = inspect.signature(function), modes_of(function)
        kinds = {each.name: each.kind for each in self._signature.parameters.values()}
        self._positional = [it for it in kinds if kinds[it] <= _Parameter.POSITIONAL_OR_KEYWORD]
        self._rest = next((it for it in kinds if kinds[it] == _Parameter.VAR_POSITIONAL), "")
        self._more = next((it for it in kinds if kinds[it] == _Parameter.VAR_KEYWORD), "")
        outputs = [name for name, mode in self._modes.items() if mode not in (None, "Read")]
        if self._more in outputs:
            raise TypeError(f"`**{self._more}` can only be Read: an assignment to it would be lost")
        check_writes_in_place(function, outputs, views)
        if cpu is not None:
            positions = {at for at, name in enumerate(self._positional) if name in outputs}
            if self._rest in outputs:
                positions.update(range(len(self._positional), 256))
            library = "torch" if views == "torch" else "numpy"
            check_writes_in_place(cpu, outputs + names_at(cpu, positions), library)

    def options(
        self, *, name: str | None = None, place: Place = None, priority: int | None = None
    ) -> Task[P]:
        """Return the same task with other options.

        `name` is for errors and traces. `place` is "cpu", or an index among the runtime's devices.
        Of the tasks that are ready, those of higher `priority` start first.
        """
        other, before = copy.copy(self), self._options
        other._options = (
            before[0] if name is None else name,
            before[1] if place is None else place_index(place),
            before[2] if priority is None else priority,
        )
        return other

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        modes, names, library = self._modes, self._positional, self._bodies.library
        if kwargs or not len(args) == len(names) == len(modes):
            self._signature.bind(*args, **kwargs)
            names = names + [self._rest] * (len(args) - len(names))
        call = Call(self._bodies)
        data: list[tuple[Data, str]] = []
        for index, (name, value) in enumerate(zip(names, args, strict=False)):
            call.args.append(call.take(index, name, modes[name], value, data))
        for name, value in kwargs.items():
            mode = modes[name if name in modes else self._more]
            call.kwargs[name] = call.take(name, name, mode, value, data)
        if library != "numpy" and data:
            on_gpu = self._options[1] != -1 and data[0][0].runtime._core.has_gpu()
            # Here a missing library is the caller's error. This also waits for another's import.
            if on_gpu or library == "torch":
                importlib.import_module(library)
            if library == "torch":
                call.modes = _tensors.current_modes()
            if on_gpu:
                call.after = _streams.queued_work(library)
        _core.submit_function(call, regions(data), self._options, library != "numpy")

    def __repr__(self) -> str:
        return f"<warpline.tasks.Task {self._options[0]}>"


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, object], /) -> Task[P]: ...


@overload
def task(function: Callable[P, object], /) -> Task[P]: ...
@overload
def task(*, views: Views = "numpy", cpu: Callable[..., object] | None = None) -> _Decorator: ...
def task(
    function: Callable[P, object] | None = None,
    /,
    *,
    views: Views = "numpy",
    cpu: Callable[..., object] | None = None,
) -> Task[P] | _Decorator:
    """Make a function a task.

    A parameter that is annotated `Read`, `Write`, `Update`, `Commute`, `Sum`, `Min` or `Max` takes
    `Data` or a list of it, and the body gets views that are valid until it returns. Other arguments
    are passed as they are, but NumPy's arrays, lists and dicts become read-only copies.

    With the default `views` the task runs on the CPU. With "cupy" or "torch" it runs on a GPU if the
    runtime has one, with the task's stream current. Elsewhere "cupy" gives NumPy's views, and `cpu`
    takes the place of the function if it is given.
    """
    if function is None:
        return functools.partial(Task, views=views, cpu=cpu)
    return Task(function, views, cpu)
