"""What an index such as `[:, 64:128]` picks from a stored tensor."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from .. import _core


class Part(NamedTuple):
    """A stored tensor, or evenly spaced values of it."""

    name: str
    #: As NumPy, or else `ml_dtypes`, names it.
    dtype: str
    #: The indices on each stored axis, or None for the whole tensor.
    ranges: tuple[range, ...] | None
    #: That of the result, which lacks the axes that have an integer and has those that have None.
    shape: tuple[int, ...]

    @classmethod
    def whole(cls, model: _core.Model, name: str) -> "Part":
        """Return all of a tensor."""
        _, _, dtype, shape, _ = model.info(name)
        return cls(name, dtype, None, tuple(shape))

    def __call__(self, index: Any) -> "Part | None":
        """Index the whole tensor. Return None for lists, masks and negative steps."""
        items = index if isinstance(index, tuple) else (index,)
        if not all(map(_is_basic, items)):
            return None
        unnamed = len(self.shape) - sum(item is not None and item is not ... for item in items)
        if unnamed < 0 or items.count(...) > 1:
            raise IndexError(f"{index!r} is no index of {self.name!r}, whose shape is {self.shape}")
        at = items.index(...) if ... in items else len(items)
        ranges: list[range] = []
        shape: list[int] = []
        for item in (*items[:at], *[slice(None)] * unnamed, *items[at + 1 :]):
            if item is None:
                shape.append(1)
            elif isinstance(item, slice):
                ranges.append(range(self.shape[len(ranges)])[item] or range(0))
                shape.append(len(ranges[-1]))
            else:
                ranges.append(self._single(len(ranges), operator.index(item)))
        if tuple(shape) == self.shape == tuple(map(len, ranges)):
            return self
        return Part(self.name, self.dtype, tuple(ranges), tuple(shape))

    def _single(self, axis: int, index: int) -> range:
        length = self.shape[axis]
        if not -length <= index < length:
            raise IndexError(f"{self.name!r}, of shape {self.shape}, has no {index} on axis {axis}")
        return range(index % length, index % length + 1)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def is_packed(self) -> bool:
        """Whether a value takes less than a byte."""
        return self.dtype.startswith(("float4_", "float6_"))

    def request(self, dtype: str | None = None) -> "_core._Slice":
        """Return this as `_core` takes it, with a type to cast to."""
        if self.ranges is None:
            return self.name, (), dtype
        return self.name, [_bounds(each) for each in self.ranges], dtype


def _bounds(indices: range) -> tuple[int, int, int]:
    if len(indices) > 1:
        return indices.start, indices[-1] + 1, indices.step
    return indices.start, indices.start + len(indices), 1


def _is_basic(item: object) -> bool:
    if isinstance(item, slice):
        return item.step is None or operator.index(item.step) > 0
    return item is None or item is ... or type(item) is int or isinstance(item, np.integer)
