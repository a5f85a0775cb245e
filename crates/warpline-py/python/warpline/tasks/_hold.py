"""Keeping a datum's host memory for the bodies that will have views of it."""

import weakref
from typing import ClassVar

from .. import _core

# The runtime's window does not see dropped data that is held, so that has its own limit in bytes.
_LIMIT = 256 << 20


class Hold:
    """What a datum shares with its unfinished calls.

    A view takes `region` along, and so never outlives its memory. Without one, a body gets a copy.
    """

    __slots__ = ("__weakref__", "damage", "is_dropped", "is_protected", "region", "size")

    def __init__(
        self, region: _core.Region | None, size: int, damage: list[str], is_protected: bool
    ) -> None:
        self.region, self.size, self.is_dropped = region, size, False
        # The runtime's list of forbidden writes, and whether the memory is lent only for reading.
        self.damage, self.is_protected = damage, is_protected

    def drop(self) -> None:
        """Note that only calls are left."""
        if self.size:
            self.is_dropped = True
            _Dropped.size += self.size
            _Dropped.holds.add(self)

    def __del__(self) -> None:
        if self.is_dropped and _Dropped is not None:
            _Dropped.size -= self.size


class _Dropped:
    holds: ClassVar[weakref.WeakSet[Hold]] = weakref.WeakSet()
    size = 0


def make_room() -> None:
    """Leave dropped data beyond the limit to the window. Call this before making more."""
    while _Dropped.size > _LIMIT:
        try:
            hold = _Dropped.holds.pop()
        except KeyError:
            return
        _Dropped.size -= hold.size
        hold.region, hold.is_dropped = None, False
