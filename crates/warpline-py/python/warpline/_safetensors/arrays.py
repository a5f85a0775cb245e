"""Reading a model's tensors as arrays of NumPy or JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._errors import FormatError
from .._runtimes import runtime
from .part import Part


class ArrayReader:
    """Reads into new NumPy arrays, which `convert` then makes the framework's."""

    def __init__(self, model: _core.Model, convert: Callable[[Any], Any]) -> None:
        self._model, self._convert = model, convert

    def tensor(self, name: str) -> Any:
        """Return a whole tensor."""
        return self.part(Part.whole(self._model, name))

    def part(self, part: Part) -> Any:
        """Return a slice."""
        return self._convert(self._read([part])[0])

    def indexed(self, whole: Part, index: Any) -> Any:
        """Return what any index picks."""
        return self._convert(self._read([whole])[0][index].copy())

    def all(self) -> dict[str, Any]:
        """Return every tensor."""
        parts = [Part.whole(self._model, name) for name in self._model.names()]
        pairs = zip(parts, self._read(parts), strict=True)
        return {part.name: self._convert(array) for part, array in pairs}

    def close(self) -> None:
        """Do nothing, since nothing is read ahead."""

    def _read(self, parts: list[Part]) -> list[Any]:
        arrays = [np.empty(part.shape, self._dtype(part)) for part in parts]
        targets = [
            (part.request(), (None, array.__array_interface__["data"][0], array.nbytes, 0))
            for part, array in zip(parts, arrays, strict=True)
        ]
        self._model.load_into(runtime("cpu", None, None), targets)
        return arrays

    def _dtype(self, part: Part) -> np.dtype[Any]:
        where = f"{self._model.path}, tensor {part.name!r}"
        if part.dtype.startswith(("float4_", "float6_")):
            raise FormatError(f"{where}: NumPy cannot hold packed {part.dtype}")
        try:
            return np.dtype(part.dtype)
        except TypeError:
            raise TypeError(f"{where}: import ml_dtypes for NumPy to have {part.dtype}") from None
