"""Loading the weights of transformers' `from_pretrained`.

transformers opens its files for the CPU, indexes a slice, and calls `to` on the result with the device
and the type that it wants. Only that call says where the bytes are to go. So the indexing still gives
safetensors' own tensor, which is mapped and has cost nothing yet, but with a `to` of its own that loads
the slice from the file. Whatever else is done with the tensor works as it would without Warpline.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch

from .. import _core
from .._errors import DeviceError, FormatError
from .._safetensors.part import Part
from .._torch.memory import CPU, FLOATS, device_of, is_reached
from .._torch.reading import mapped, read
from ._report import Row, Tally


class SafeOpenPatch:
    """Stands in for the `safe_open` that a module has imported."""

    def __init__(self, module: ModuleType, tally: Tally) -> None:
        self._names, self._original = vars(module), module.safe_open
        self._names["safe_open"] = partial(_open, self._original, tally)

    def undo(self) -> None:
        """Give the module its own again."""
        self._names["safe_open"] = self._original


def _open(original: Callable[..., Any], tally: Tally, path: Any, *args: Any, **options: Any) -> Any:
    theirs = original(path, *args, **options)
    # In other cases indexing has done the work already.
    if args or {"device": "cpu", "backend": "mmap"} | options != _LAZY_OPTIONS:
        return theirs
    try:
        return _File(theirs, _core.Model(os.fsdecode(path)), tally)
    except (FormatError, OSError) as error:
        tally.add(Row("from_pretrained", (), "safetensors", str(error), 1, 0.0))
        return theirs


_LAZY_OPTIONS = {"framework": "pt", "device": "cpu", "backend": "mmap"}


class _File:
    def __init__(self, theirs: Any, model: _core.Model, tally: Tally) -> None:
        self._theirs, self._model, self._tally = theirs, model, tally

    def __getattr__(self, name: str) -> Any:
        return getattr(self._theirs, name)

    def __enter__(self) -> "_File":  # noqa: PYI034
        self._theirs.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._theirs.__exit__(*exception)

    def get_slice(self, name: str) -> "_Slice":
        return _Slice(self._theirs.get_slice(name), self, name)

    def load(self, part: Part, view: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
        """Return `view.to(*args, **options)`, where `view` is safetensors' tensor for the part."""
        wanted = _destination(args, options)
        # A tensor that has been written to differs from the file.
        if wanted is None or view._version:
            return view.to(*args, **options)
        device, dtype, began = wanted[0], wanted[1] or view.dtype, time.perf_counter()
        place, reason = "gpu" if device.type == "cuda" else "cpu", ""
        try:
            found = self._read(part, device, dtype if view.dtype != dtype else None, view.dtype)
        except DeviceError as error:
            found, place, reason = None, "safetensors", str(error)
        found = view.to(device, dtype) if found is None else found.to(dtype)
        self._tally.add(Row("from_pretrained", (), place, reason, 1, time.perf_counter() - began))
        return found

    def _read(
        self, part: Part, device: torch.device, cast: torch.dtype | None, stored: torch.dtype
    ) -> torch.Tensor | None:
        if device == CPU and cast is None:
            # Reading would take memory for a model that is meant to stay in its file.
            return mapped(self._model, part)
        can_cast = cast in FLOATS and stored in FLOATS
        return read(self._model, [part], device, cast if can_cast else None)[0]


class _Slice:
    def __init__(self, theirs: Any, file: _File, name: str) -> None:
        self._theirs, self._file, self._name = theirs, file, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._theirs, name)

    def __getitem__(self, index: Any) -> Any:
        # Outside inference mode, a tensor counts the writes to it.
        with torch.inference_mode(False):
            view = self._theirs[index]
            part = Part.whole(self._file._model, self._name)(index)
            if part is None:
                return view
            tensor = view.detach()
        tensor.to = partial(self._file.load, part, view)
        return tensor


def _destination(
    args: tuple[Any, ...], options: dict[str, Any]
) -> tuple[torch.device, torch.dtype | None] | None:
    """Return the device and the type in plain arguments of `to`, if Warpline can load there."""
    if len(args) > 2 or options.keys() - {"device", "dtype"}:
        return None
    given = [each for each in (*args, *options.values()) if each is not None]
    dtypes = [each for each in given if isinstance(each, torch.dtype)]
    devices = [each for each in given if type(each) in (str, int, torch.device)]
    if len(devices) != 1 or len(given) != 1 + len(dtypes):
        return None
    device = device_of(devices[0])
    return (device, dtypes[0] if dtypes else None) if is_reached(device) else None
