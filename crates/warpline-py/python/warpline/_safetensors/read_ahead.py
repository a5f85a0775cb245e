"""Loading small tensors in batches, although they are asked for one by one.

A request that misses takes along its small neighbours in the file. The batches double from a small
start, so a program that wants few tensors gets few. No tensor is read ahead twice, and none is
evicted: if a program leaves many unclaimed, they use up the room, and reading ahead stops.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from .. import _core
from .part import Part

_T = TypeVar("_T")

#: For all open files of the process together.
MAX_HELD_BYTES = 256 << 20

#: On the CPU, a larger tensor costs more than the call that asks for it.
SMALL_ON_CPU = 32 << 10

_FIRST_BATCH_BYTES = 256 << 10
_MAX_BATCH_BYTES = 128 << 20

# What a tensor takes at least, with its objects.
_MIN_BYTES = 1 << 10

_all: "weakref.WeakSet[ReadAhead[object]]" = weakref.WeakSet()


class ReadAhead(Generic[_T]):
    """Gives whole tensors, and reads ahead among those of at most `small_bytes`."""

    def __init__(
        self, model: _core.Model, small_bytes: int, load: Callable[[Sequence[Part]], list[_T]]
    ) -> None:
        self._model, self._small_bytes, self._load = model, small_bytes, load
        self._lock = threading.Lock()
        # The small tensors in the order of their data, and whether each has yet to be read.
        self._small: list[_core._Info] = []
        self._is_unread = bytearray()
        self._positions: dict[str, int] | None = None
        self._ready: dict[str, tuple[_T, int]] = {}
        self._first: str | None = None
        self._batch_bytes = _FIRST_BATCH_BYTES
        self.held_bytes = 0
        _all.add(self)  # type: ignore[arg-type]

    def take(self, name: str) -> _T | None:
        """Return the tensor if it has been read ahead. Each is given once."""
        with self._lock:
            if name not in self._ready:
                return None
            tensor, size = self._ready.pop(name)
            self.held_bytes -= size
            return tensor

    def load(self, part: Part) -> _T:
        """Load a whole tensor, and with a small one its neighbours."""
        with self._lock:
            ahead = self._claim_neighbours(part.name)
        if not ahead:
            return self._load([part])[0]
        parts = [Part(name, dtype, None, tuple(shape)) for name, _, dtype, shape, _ in ahead]
        try:
            tensor, *others = self._load([part, *parts])
        except Exception:  # noqa: BLE001
            # The neighbours may have no room, or a type that the framework lacks.
            self.close()
            return self._load([part])[0]
        with self._lock:
            if self._small_bytes:
                for info, other in zip(ahead, others, strict=True):
                    self._ready[info[0]] = other, _size(info)
        return tensor

    def close(self) -> None:
        """Drop what was read ahead, and read ahead no more."""
        with self._lock:
            self._ready, self._positions, self._small = {}, {}, []
            self.held_bytes = self._small_bytes = 0

    def _claim_neighbours(self, name: str) -> "list[_core._Info]":
        # The first request may well be the only one.
        if self._first is None:
            self._first = name
            return []
        if self._positions is None:
            infos = self._model.infos()
            small = [it for it in infos if it[4] <= self._small_bytes and it[0] != self._first]
            self._positions = {info[0]: position for position, info in enumerate(small)}
            self._small, self._is_unread = small, bytearray([True]) * len(small)
        position = self._positions.get(name)
        if position is None or not self._is_unread[position]:
            return []
        self._is_unread[position] = False
        room = min(self._batch_bytes, MAX_HELD_BYTES - _held_by_all())
        # A batch of a few tensors costs more than they do one by one.
        if room < _FIRST_BATCH_BYTES:
            return []
        self._batch_bytes = min(2 * self._batch_bytes, _MAX_BATCH_BYTES)
        claimed = []
        while (position := self._next_unread(position)) >= 0:
            if (size := _size(self._small[position])) > room:
                break
            claimed.append(self._small[position])
            self._is_unread[position] = False
            room, self.held_bytes = room - size, self.held_bytes + size
        return claimed

    def _next_unread(self, position: int) -> int:
        """Return the first unread position after this one, or else the last before it, or -1."""
        after = self._is_unread.find(True, position)
        return after if after >= 0 else self._is_unread.rfind(True, 0, position)


def _size(info: "_core._Info") -> int:
    return max(info[4], _MIN_BYTES)


def _held_by_all() -> int:
    try:
        return sum(each.held_bytes for each in _all)
    except RuntimeError:
        # Another thread has just opened a file.
        return MAX_HELD_BYTES
