"""A function with its arguments, which the runtime calls when the task's data is in place."""

import gc
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from . import _failures, _streams, _tensors
from ._arguments import FixedList, snapshot
from ._data import Data
from ._views import Operand, Owner


@dataclass(frozen=True)
class Bodies:
    """A task's functions, and the library of their views on a GPU."""

    name: str
    cpu: Callable[..., object]
    gpu: Callable[..., object]
    library: str


class Call:
    """One submission. A recorded one is called many times."""

    __slots__ = ("_bodies", "_errors", "_operands", "after", "args", "kwargs", "modes")

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies
        # Each datum, with the index or the name of its argument, and whether that is a list.
        self._operands: list[tuple[Operand, int | str, bool]] = []
        self._errors: dict[str, Any] = {**np.geterr(), "call": np.geterrcall()}
        self.args: list[Any] = []
        self.kwargs: dict[str, Any] = {}
        self.after: Any = None
        # The caller's modes of autograd.
        self.modes = (False, True)

    def take(
        self, key: int | str, name: str, mode: str | None, value: Any, data: list[tuple[Data, str]]
    ) -> Any:
        """Return what to keep of an argument, and add its data to `data`."""
        if mode is None:
            return self._plain(name, value)
        if isinstance(value, Data):
            self._operands.append((Operand(name, value, mode), key, False))
            data.append((value, mode))
            return None
        if value is None:
            return None
        if not isinstance(value, list | tuple) or not all(isinstance(it, Data) for it in value):
            raise TypeError(
                f"`{name}` of task `{self._bodies.name}` must be Data or a list of it, not "
                f"{type(value).__name__}: use the runtime's array() or borrow()"
            )
        for each in value:
            self._operands.append((Operand(name, each, mode), key, True))
            data.append((each, mode))
        return FixedList()

    def _plain(self, name: str, value: Any) -> Any:
        is_array = isinstance(value, Data) or hasattr(value, "__dlpack__")
        if is_array and not isinstance(value, np.ndarray):
            raise TypeError(
                f"`{name}` of task `{self._bodies.name}` is given an array, so it must be Data, "
                "with an annotation such as Read or Update"
            )
        return snapshot(value)

    def __call__(self, places: list[tuple[int, int]], gpu: tuple[int, int] | None) -> None:
        owners: list[weakref.ref[Owner]] = []
        try:
            self._run(places, gpu, owners)
        except BaseException as error:
            _failures.release(error)
            if self._kept(owners) is None:
                raise
            failure = _failures.from_message(error)
        else:
            if (name := self._kept(owners)) is None:
                return
            failure = RuntimeError(
                f"task `{self._bodies.name}` kept a view of `{name}`, which is valid only inside "
                "the body: keep a copy"
            )
        raise failure

    def _kept(self, owners: list[weakref.ref[Owner]]) -> str | None:
        """Return the name of a parameter of which a view is left, other than in garbage."""
        for generation in range(3):
            if not any(owner() for owner in owners):
                return None
            gc.collect(generation)
        pairs = zip(owners, self._operands, strict=False)
        return next((operand.name for owner, (operand, *_) in pairs if owner()), None)

    def _run(
        self,
        places: list[tuple[int, int]],
        gpu: tuple[int, int] | None,
        owners: list[weakref.ref[Owner]],
    ) -> None:
        bodies = self._bodies
        if gpu is None:
            body, ordinal = bodies.cpu, None
            library = "torch" if bodies.library == "torch" else "numpy"
        else:
            body, ordinal, library = bodies.gpu, gpu[0], bodies.library
            _streams.make_current(library, *gpu, self.after)
        made = []
        for (operand, *_), place in zip(self._operands, places, strict=True):
            owners.append(weakref.ref(owner := Owner()))
            made.append((operand, owner, operand.view(owner, place, library, ordinal)))
        args, kwargs = self._arguments([view for *_, view in made])
        with np.errstate(**self._errors):
            if library == "torch":
                with _tensors.watch(bodies.name, made), _tensors.in_modes(*self.modes):
                    result = body(*args, **kwargs)
            else:
                result = body(*args, **kwargs)
        # In-place operations return their output.
        if result is not None and not any(
            result is view and not operand.is_read for operand, _, view in made
        ):
            raise TypeError(
                f"task `{bodies.name}` returned a {type(result).__name__}, which nothing can "
                "receive: write it to a parameter"
            )
        for operand, owner, _view in made:
            if not operand.is_read:
                owner.write_back()

    def _arguments(self, views: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = self.args.copy(), self.kwargs.copy()
        lists: dict[int | str, FixedList] = {}
        for (_, key, is_list), view in zip(self._operands, views, strict=True):
            into: Any = args if isinstance(key, int) else kwargs
            into[key] = lists.setdefault(key, FixedList()) if is_list else view
            if is_list:
                list.append(into[key], view)
        return args, kwargs


def regions(data: list[tuple[Data, str]]) -> list[tuple[_core.Region, str]]:
    return [(each._region, mode) for each, mode in data]
