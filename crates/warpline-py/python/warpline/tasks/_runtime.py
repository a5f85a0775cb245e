"""The runtime, and its recordings."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn, ParamSpec, SupportsIndex

from .. import _core, _fork, _runtimes
from .._runtimes import Device, Size
from . import _exit, _hold, _sources
from ._data import Data, Datum, Shape, size_of

P = ParamSpec("P")


class Runtime:
    """Threads and devices that run tasks. Any thread may submit.

    `device` is "auto", "cpu", "cuda", "cuda:0,1" or "sim:N". `device_memory` is the budget for data
    on each, in bytes or such as "4GiB". Submitting waits while `window` tasks are unfinished.
    `deterministic` fixes the order of reductions, and `trace` records for `write_trace`.

    The end of a `with` block waits. The threads end once the runtime and its data are dropped.
    """

    def __init__(
        self,
        device: Device = "auto",
        *,
        device_memory: Size | None = None,
        threads: int | None = None,
        window: int | None = None,
        deterministic: bool = False,
        trace: bool = False,
    ) -> None:
        for option, count in (("threads", threads), ("window", window)):
            if count is not None and operator.index(count) < 1:
                raise ValueError(f"{option} must be at least 1, not {count}")
        name = _runtimes.name_of(device)
        _runtimes.prepare(name)
        budget = None if device_memory is None else str(device_memory)
        self._core = _core.TaskRuntime(name, budget, threads, window, deterministic, trace)
        # Writes to what is `Read` that have reached the data. Any task may have used the values.
        self._damage: list[str] = []
        self._is_simulated = name.startswith("sim")
        if self._is_simulated:
            _fork.note_simulation()
        _exit.watch(self, self._core)

    @property
    def device(self) -> str:
        """The devices in use, such as "cpu" or "cuda:0"."""
        return self._core.device()

    def array(self, values: Any) -> Data:
        """Return data with a copy of the values: anything for NumPy, or an array with DLPack.

        A GPU's array is copied after the work that is queued on its library's current stream.
        """
        return self._data(*_sources.copy(self._core, values))

    def zeros(self, shape: SupportsIndex | Iterable[int], dtype: Any = float) -> Data:
        """Return zeros of a type of NumPy or PyTorch. They take no memory until they are used."""
        given = shape if isinstance(shape, Iterable) else (shape,)
        lengths = tuple(map(operator.index, given))
        if min(lengths, default=0) < 0 or max(size_of(lengths)) >= 2**63:
            raise ValueError(f"there can be no data of the shape {lengths}")
        region = _core.Region.zeros(self._core, _sources.dtype_name(dtype), size_of(lengths))
        return self._data(region, lengths)

    @contextmanager
    def borrow(self, array: Any, *, writable: bool = True) -> Iterator[Data]:
        """Use an array's own memory as data, for a `with` block. It may be on the host or a GPU.

        The end of the block waits for the data's tasks, and leaves their results in the array.
        Until then the array must be left alone, and one of NumPy's is read-only. With
        `writable=False` tasks may only read it, and so may other code.
        """
        region, shape = _sources.borrow(self._core, array, writable)
        with self._ending(partial(_core.give_back, region)):
            yield self._data(region, shape, is_protected=not writable)

    def wait(self) -> None:
        """Wait for all tasks. Raise the exception of the earliest failure that is not yet known."""
        self._core.wait()
        self._check_damage()

    def record(self, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> Graph:
        """Call the function, and record the tasks that it submits without running them.

        They must be kernels or tasks for the CPU, on data that is not borrowed. Plain arguments
        stay as they are, so what is to change between replays must be data.
        """
        return Graph(self, partial(function, *args, **kwargs))

    def stats(self) -> dict[str, int]:
        """Return the counts so far, such as "tasks", "launches" and "bytes_to_device"."""
        return self._core.stats()

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Wait for all tasks, and write what happened since the last call. Needs `trace=True`.

        A `.dot` file has the dependencies for Graphviz, and any other a timeline for Perfetto.
        """
        Path(path).write_bytes(self._core.take_trace(Path(path).suffix == ".dot"))

    def __enter__(self) -> Runtime:  # noqa: PYI034
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._end(self._core.wait, error)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Runtime cannot be pickled or copied")

    def _data(self, region: _core.Region, shape: Shape, is_protected: bool = False) -> Data:
        _hold.make_room()
        # A region does not keep a simulated device's memory.
        held = None if self._is_simulated else region
        size = math.prod(shape) * region.element_size()
        datum = Datum(_hold.Hold(held, size, self._damage, is_protected), self)
        return Data._of(datum, region, shape, len(shape) > 1)

    def _check_damage(self) -> None:
        if self._damage:
            raise ValueError(f"{self._damage[0]}, so none of this runtime's results can be trusted")

    @contextmanager
    def _ending(self, wait: Callable[[], None]) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._end(wait, error)
            raise
        self._end(wait, None)

    def _end(self, wait: Callable[[], None], leaving: BaseException | None) -> None:
        """Wait at the end of a block. After Ctrl-C, only for the bodies that have started."""
        if isinstance(leaving, KeyboardInterrupt):
            self._core.cancel()
            with suppress(Exception):
                wait()
            return
        try:
            wait()
            if leaving is None:
                self._check_damage()
        except KeyboardInterrupt:
            self._core.cancel()
            raise
        except Exception as error:
            # A read in the block may have raised this very failure.
            if (type(error), str(error)) != (type(leaving), str(leaving)):
                raise


class Graph:
    """Tasks from `Runtime.record`, to run again at a fraction of their cost."""

    def __init__(self, runtime: Runtime, submit: Callable[[], object]) -> None:
        self._core, self._runtime = _core.TaskGraph(runtime._core, submit), runtime

    def replay(self, times: int = 1) -> None:
        """Submit the tasks again, this many times."""
        if operator.index(times) < 0:
            raise ValueError(f"times must not be negative, and is {times}")
        self._core.replay(times)
