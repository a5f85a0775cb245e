"""Reading a model's tensors as arrays of NumPy or JAX."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._errors import FormatError
from .._runtimes import runtime
from .part import Part
from .read_ahead import SMALL_ON_CPU, ReadAhead


class ArrayReader:
    """Gives NumPy arrays, which `convert` then makes the framework's."""

    def __init__(self, model: _core.Model, convert: Callable[[Any], Any], may_map: bool) -> None:
        self._model, self._convert, self._may_map = model, convert, may_map
        self._ahead = ReadAhead(model, SMALL_ON_CPU, functools.partial(_read, model))

    def tensor(self, name: str) -> Any:
        """Return a whole tensor."""
        found = self._ahead.take(name)
        if found is None:
            part = Part.whole(self._model, name)
            found = _mapped(self._model, part) if self._may_map else None
            found = self._ahead.load(part) if found is None else found
        return self._convert(found)

    def part(self, part: Part) -> Any:
        """Return a slice."""
        return self._convert(_read(self._model, [part])[0])

    def indexed(self, whole: Part, index: Any) -> Any:
        """Return what any index picks."""
        return self._convert(_read(self._model, [whole])[0][index].copy())

    def all(self) -> dict[str, Any]:
        """Return every tensor."""
        parts = [Part.whole(self._model, name) for name in self._model.names()]
        pairs = zip(parts, _read(self._model, parts), strict=True)
        return {part.name: self._convert(array) for part, array in pairs}

    def close(self) -> None:
        """Drop what was read ahead."""
        self._ahead.close()


def _mapped(model: _core.Model, whole: Part) -> Any:
    """Return a view of the file's pages, or None. NumPy is slow with values that are not aligned."""
    dtype, tensor = _dtype(model, whole), model.map(whole.request())
    if tensor is None:
        return None
    array = np.from_dlpack(tensor.view_bytes()).view(dtype).reshape(whole.shape)
    # Older versions of NumPy make it read-only.
    return array if array.flags.aligned and array.flags.writeable else None


def _read(model: _core.Model, parts: Sequence[Part]) -> list[Any]:
    one_of_each = {part.dtype: part for part in parts}
    dtypes = {name: _dtype(model, part) for name, part in one_of_each.items()}
    arrays = [np.empty(part.shape, dtypes[part.dtype]) for part in parts]
    targets = [
        (part.request(), (None, array.ctypes.data, array.nbytes, 0))
        for part, array in zip(parts, arrays, strict=True)
    ]
    model.load_into(runtime("cpu", None, None), targets)
    return arrays


def _dtype(model: _core.Model, part: Part) -> np.dtype[Any]:
    where = f"{model.path}, tensor {part.name!r}"
    if part.is_packed:
        raise FormatError(f"{where}: NumPy cannot hold packed {part.dtype}")
    try:
        return np.dtype(part.dtype)
    except TypeError:
        raise TypeError(f"{where}: import ml_dtypes for NumPy to have {part.dtype}") from None
