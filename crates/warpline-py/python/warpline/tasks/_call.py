"""A function with its arguments, which the runtime calls when the task's data is in place."""

import gc
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from . import _streams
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

    __slots__ = ("_bodies", "_operands", "after", "args", "kwargs")

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies
        # Each datum, with the index or the name of its argument, and its index in that if any.
        self._operands: list[tuple[Operand, int | str, int | None]] = []
        self.args: list[Any] = []
        self.kwargs: dict[str, Any] = {}
        self.after: Any = None

    def take(
        self, key: int | str, name: str, mode: str | None, value: Any, data: list[tuple[Data, str]]
    ) -> Any:
        """Return what to keep of an argument, and add its data to `data`."""
        if mode is None:
            return self._plain(name, value)
        if isinstance(value, Data):
            self._operands.append((Operand(name, value, mode), key, None))
            data.append((value, mode))
            return None
        if value is None:
            return None
        if not isinstance(value, list | tuple) or not all(isinstance(it, Data) for it in value):
            raise TypeError(
                f"`{name}` of task `{self._bodies.name}` must be Data or a list of it, not "
                f"{type(value).__name__}: use the runtime's array() or borrow()"
            )
        for index, each in enumerate(value):
            self._operands.append((Operand(name, each, mode), key, index))
            data.append((each, mode))
        return ()

    def _plain(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            # The caller may change it before the body runs, and would never see the body's changes.
            value = value.copy("K")
            value.flags.writeable = False
        elif isinstance(value, Data) or hasattr(value, "__dlpack__"):
            raise TypeError(
                f"`{name}` of task `{self._bodies.name}` is given an array, so it must be Data, "
                "with an annotation such as Read or Update"
            )
        return value

    def __call__(self, places: list[tuple[int, int]], gpu: tuple[int, int] | None) -> None:
        owners = self._run(places, gpu)
        # Views that only garbage refers to have not been kept.
        for generation in range(3):
            if not any(owner() for owner in owners):
                return
            gc.collect(generation)
        for owner, (operand, *_) in zip(owners, self._operands, strict=True):
            if owner():
                raise RuntimeError(
                    f"task `{self._bodies.name}` kept a view of `{operand.name}`, which is valid "
                    "only inside the body: keep a copy"
                )

    def _run(
        self, places: list[tuple[int, int]], gpu: tuple[int, int] | None
    ) -> list[weakref.ref[Owner]]:
        bodies, args, kwargs = self._bodies, self.args.copy(), self.kwargs.copy()
        if gpu is None:
            body, ordinal = bodies.cpu, None
            library = "torch" if bodies.library == "torch" else "numpy"
        else:
            body, ordinal, library = bodies.gpu, gpu[0], bodies.library
            _streams.make_current(library, *gpu, self.after)
        owners, views = [], []
        for (operand, key, index), place in zip(self._operands, places, strict=True):
            owners.append(weakref.ref(owner := Owner()))
            views.append(view := operand.view(owner, place, library, ordinal))
            into: Any = args if isinstance(key, int) else kwargs
            if index:
                into[key].append(view)
            else:
                into[key] = view if index is None else [view]
        result = body(*args, **kwargs)
        # In-place operations return their output.
        if result is not None and not any(
            result is view and not operand.is_read
            for view, (operand, *_) in zip(views, self._operands, strict=True)
        ):
            raise TypeError(
                f"task `{bodies.name}` returned a {type(result).__name__}, which nothing can "
                "receive: write it to a parameter"
            )
        if library == "torch":
            for view, (operand, *_) in zip(views, self._operands, strict=True):
                if operand.is_read and view._version:
                    raise ValueError(f"task `{bodies.name}` wrote `{operand.name}`, which is Read")
        return owners


def regions(data: list[tuple[Data, str]]) -> list[tuple[_core.Region, str]]:
    return [(each._region, mode) for each, mode in data]
