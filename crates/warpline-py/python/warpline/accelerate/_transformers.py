"""Loading the weights of transformers' `from_pretrained`.

transformers opens its files for the CPU, indexes a slice, and calls `to` on the result with the device
and the type that it wants. Only that call says where the bytes are to go. So indexing gives a mapped
tensor, which has cost nothing yet, with a `to` of its own that loads the slice from the file. Whatever
else is done with the tensor works as it would without Warpline.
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
from .._safetensors.read_ahead import SMALL_ON_CPU
from .._safetensors.safe_open import safe_open
from .._torch.memory import CPU, FLOATS, device_of, is_reached
from .._torch.reading import mapped, read
from ._report import Row, Tally

# With these, indexing a slice reads nothing.
_LAZY_OPTIONS = {"framework": "pt", "device": "cpu", "backend": "mmap"}


class SafeOpenPatch:
    """Stands in for the `safe_open` that a module has imported."""

    def __init__(self, module: ModuleType, tally: Tally) -> None:
        self._names, self._original = vars(module), module.safe_open
        self._names["safe_open"] = partial(_open, self._original, tally)

    def undo(self) -> None:
        """Give the module its own again."""
        self._names["safe_open"] = self._original


def _open(original: Callable[..., Any], tally: Tally, path: Any, *args: Any, **options: Any) -> Any:
    wanted = _LAZY_OPTIONS | options
    device = device_of(wanted["device"])
    is_known = not args and wanted | {"device": "cpu"} == _LAZY_OPTIONS and is_reached(device)
    try:
        if is_known and device == CPU:
            model = _core.Model(os.fsdecode(path))
            return _File(original(path, **options), model, tally)
        if is_known:
            # Version 4 opens a file for the GPU, if the whole model goes there.
            opened = safe_open(path, "pt", device)
            tally.add(Row("from_pretrained", (), "gpu", "", 1, 0.0))
            return opened
    except (FormatError, OSError) as error:
        tally.add(Row("from_pretrained", (), "safetensors", str(error), 1, 0.0))
    return original(path, *args, **options)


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
        return _Slice(self._theirs, self._model, name, self._tally)


class _Slice:
    def __init__(self, theirs: Any, model: _core.Model, name: str, tally: Tally) -> None:
        self._theirs, self._model, self._tally = theirs.get_slice(name), model, tally
        _, _, dtype, shape, self._bytes = model.info(name)
        self._whole = Part(name, dtype, None, tuple(shape))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._theirs, name)

    def __getitem__(self, index: Any) -> Any:
        part = self._whole if index is ... else self._whole(index)
        if part is None:
            return self._theirs[index]
        # Outside inference mode, a tensor counts the writes to it.
        with torch.inference_mode(False):
            is_small = self._bytes < SMALL_ON_CPU
            ours = read(self._model, [part], CPU)[0] if is_small else mapped(self._model, part)
            # Reading would take memory for a model that may be meant to stay in its file.
            view = self._theirs[index] if ours is None else ours
            tensor = view.detach()
        vars(tensor)["to"] = partial(self._to, part, view, ours is not None)
        return tensor

    def _to(
        self, part: Part, view: torch.Tensor, is_ours: bool, *args: Any, **options: Any
    ) -> torch.Tensor:
        """Return `view.to(*args, **options)`, where `view` has the part's values on the CPU."""
        wanted = _destination(args, options)
        # A tensor that has been written to differs from the file.
        if wanted is None or view._version:
            return view.to(*args, **options)
        device, dtype, began = wanted[0], wanted[1] or view.dtype, time.perf_counter()
        place, reason = "cpu" if device == CPU else "gpu", ""
        if device != CPU or dtype != view.dtype:
            try:
                cast = dtype if dtype in FLOATS and view.dtype in FLOATS else None
                view = read(self._model, [part], device, cast)[0]
            except DeviceError as error:
                place, reason = "safetensors", str(error)
        elif not is_ours:
            place, reason = "safetensors", "the file cannot be guarded against writers"
        found = view.to(device, dtype)
        self._tally.add(Row("from_pretrained", (), place, reason, 1, time.perf_counter() - began))
        return found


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
