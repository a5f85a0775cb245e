"""Arrays that belong to a runtime, and their parts."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._arrays import Array, as_array
from ._hold import Hold

if TYPE_CHECKING:
    from ._runtime import Runtime

Shape = tuple[int, ...]
Index = SupportsIndex | slice | EllipsisType


def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        raise TypeError(f"NumPy has no type for {name}: import ml_dtypes") from None


def size_of(shape: Shape) -> tuple[int, int]:
    """Return the rows and columns of the column-major region that holds a new array."""
    return (math.prod(shape[1:]), shape[0]) if len(shape) > 1 else (math.prod(shape), 1)


class Datum:
    """What the parts of one array share."""

    __slots__ = ("hold", "runtime")

    def __init__(self, hold: Hold, runtime: Runtime) -> None:
        self.hold, self.runtime = hold, runtime

    def __del__(self) -> None:
        self.hold.drop()


class Data:
    """A row-major array whose elements are wherever its tasks need them.

    `Runtime.array`, `zeros` and `borrow` make one. Indexing gives a part with no copy, and tasks
    on parts that do not overlap run at the same time.
    """

    __slots__ = ("_datum", "_is_pitched", "_region", "_shape")

    _datum: Datum
    # Whether the first axis is the region's columns. All other axes are its rows.
    _is_pitched: bool
    _region: _core.Region
    _shape: Shape

    def __init__(self) -> None:
        raise TypeError("Data comes from a runtime's array(), zeros() or borrow()")

    @classmethod
    def _of(cls, datum: Datum, region: _core.Region, shape: Shape, is_pitched: bool) -> Data:
        data = object.__new__(cls)
        data._datum, data._region, data._shape, data._is_pitched = datum, region, shape, is_pitched
        return data

    @property
    def runtime(self) -> Runtime:
        """The runtime that the data belongs to."""
        return self._datum.runtime

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def dtype(self) -> Any:
        """The elements' type: NumPy's, or a name such as "bfloat16" if NumPy has none."""
        name = self._region.dtype()
        return np.dtype(name) if name in np.sctypeDict else name

    def numpy(self) -> Array:
        """Wait for the tasks that write the data, and return a copy.

        If one of them has failed, or one that they depend on, this raises its exception.
        """
        array = np.empty(self._shape, numpy_dtype(self._region.dtype()))
        self._region.read(array)
        self.runtime._check_damage()
        return array

    def item(self) -> Any:
        """Wait as `numpy` does, and return the only element."""
        return self.numpy().item()

    def chunks(self, length: int) -> list[Data]:
        """Return parts of this length along the first axis. The last may be shorter."""
        length, total = _positive(length), len(self)
        return [self[start : start + length] for start in range(0, total, length)]

    def tiles(self, rows: int, cols: int) -> list[list[Data]]:
        """Return `tiles[i][j]` of this size along the first two axes, smaller at the far edges."""
        rows, cols = _positive(rows), _positive(cols)
        if self.ndim < 2:
            raise ValueError(f"tiles need two axes, and the shape is {self._shape}")
        down, across = range(0, self._shape[0], rows), range(0, self._shape[1], cols)
        return [[self[i : i + rows, j : j + cols] for j in across] for i in down]

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Data:
        """Return a part. The first two axes take a number, or a slice with no step."""
        picks = _picks(key, self._shape)
        rows, cols = ((0, length) for length in self._region.size())
        if self._is_pitched:
            cols = picks[0][:2]
        # The rows are contiguous as long as each axis before a cut one has a single index.
        inner = list(zip(picks, self._shape, strict=True))[self._is_pitched :]
        first, count, stride = 0, 1, rows[1]
        for (start, stop, _), length in inner:
            if count > 1 and stop - start != length:
                raise IndexError("a part can be cut only along its first two axes")
            stride //= max(length, 1)
            first, count = first + start * stride, count * (stop - start)
        rows = (first, first + count) if count else (0, 0)
        shape = tuple(stop - start for start, stop, is_kept in picks if is_kept)
        is_pitched = self._is_pitched and picks[0][2]
        return Data._of(self._datum, self._region.part(rows, cols), shape, is_pitched)

    def __setitem__(self, key: Index | tuple[Index, ...], values: ArrayLike) -> None:
        """Submit a task that writes a copy of these values, which broadcast as in NumPy."""
        part = self if key is ... else self[key]
        array = np.empty(part._shape, numpy_dtype(self._region.dtype()))
        array[...] = values if np.isscalar(values) else as_array(values)
        part._region.write(array)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("the data has no axes")
        return self._shape[0]

    def __iter__(self) -> Iterator[Data]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> NoReturn:
        # Python's default would make `x == 0` false whatever x holds.
        raise TypeError("Data has no arithmetic or comparisons: use item() or numpy()")

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the elements of Data can only be copied")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        raise TypeError("Data cannot be pickled or copied: use numpy()")

    def __repr__(self) -> str:
        return f"<warpline.tasks.Data {self._region.dtype()} {self._shape}>"


def _positive(length: int) -> int:
    if operator.index(length) < 1:
        raise ValueError(f"the size of a part must be at least 1, not {length}")
    return length


def _picks(key: Index | tuple[Index, ...], shape: Shape) -> list[tuple[int, int, bool]]:
    """Return the start and the stop along each axis, and whether the axis remains."""
    keys = list(key) if isinstance(key, tuple) else [key]
    dots = next((at for at, each in enumerate(keys) if each is ...), len(keys))
    del keys[dots : dots + 1]
    if len(keys) > len(shape):
        raise IndexError(f"{len(keys)} indices are too many for the shape {shape}")
    keys[dots:dots] = [slice(None)] * (len(shape) - len(keys))
    return [_pick(each, length) for each, length in zip(keys, shape, strict=True)]


def _pick(key: Index, length: int) -> tuple[int, int, bool]:
    if isinstance(key, slice) and key.step in (None, 1):
        start, stop, _ = key.indices(length)
        return start, max(start, stop), True
    if isinstance(key, bool) or not isinstance(key, int | np.integer):
        raise IndexError(f"a part takes numbers and slices with no step, not {key!r}")
    if not -length <= key < length:
        raise IndexError(f"the index {key} is outside an axis of length {length}")
    return int(key) % length, int(key) % length + 1, False
