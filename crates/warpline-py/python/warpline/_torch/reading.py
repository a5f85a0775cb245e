"""Reading a model's tensors as new tensors of PyTorch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .. import _core
from .._runtimes import runtime
from .._safetensors.part import Part
from .._safetensors.read_ahead import ReadAhead
from .._tensors import load_from
from .memory import CPU, FLOATS, Device, device_of, is_reached, layout_of

# Above these sizes a tensor is mapped, and keeps the bus busy on its own.
_SMALL_ON_CPU = 32 << 10
_SMALL_ON_GPU = 64 << 20

# PyTorch's own allocator gives each tensor on a GPU a multiple of this.
_GRANULE = 512


class TorchReader:
    """Reads for one device. One that Warpline does not reach gets its tensors from the CPU."""

    def __init__(self, model: _core.Model, device: Device, may_map: bool) -> None:
        self._model, self._device = model, device_of(device)
        self._place = self._device if is_reached(self._device) else CPU
        self._may_map = may_map and self._place == CPU
        small_bytes = _SMALL_ON_CPU if self._place == CPU else _SMALL_ON_GPU
        self._ahead = ReadAhead(model, small_bytes, partial(read, model, device=self._place))

    def tensor(self, name: str) -> torch.Tensor:
        """Return a whole tensor."""
        found = self._ahead.take(name)
        if found is None:
            part = Part.whole(self._model, name)
            found = mapped(self._model, part) if self._may_map else None
            found = self._ahead.load(part) if found is None else found
        return self._moved(found)

    def part(self, part: Part) -> torch.Tensor:
        """Return a slice."""
        found = mapped(self._model, part) if self._may_map else None
        return self._moved(read(self._model, [part], self._place)[0] if found is None else found)

    def indexed(self, whole: Part, index: Any) -> torch.Tensor:
        """Return what any index picks. PyTorch does the picking, on the CPU."""
        found = mapped(self._model, whole)
        found = read(self._model, [whole], CPU)[0] if found is None else found
        return found[index].to(self._device)

    def all(self, names: Sequence[str] | None = None) -> dict[str, torch.Tensor]:
        """Return these tensors or all, in Warpline's memory, where small ones cost least."""
        load = partial(load_from, self._model, str(self._place), names, may_map=self._may_map)
        tensors = load() if self._place == CPU else _with_room(load)
        return {name: self._moved(_adopted(self._model, name, it)) for name, it in tensors.items()}

    def close(self) -> None:
        """Drop what was read ahead."""
        self._ahead.close()

    def _moved(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self._place is self._device else tensor.to(self._device)


def read(
    model: _core.Model,
    parts: Sequence[Part],
    device: torch.device,
    dtype: torch.dtype | None = None,
) -> list[torch.Tensor]:
    """Return new tensors from PyTorch's allocator. A `dtype`, and the parts' own, are of `FLOATS`."""
    tensors = []
    for part in parts:
        stored, shape = layout_of(model, part)
        tensors.append(torch.empty(shape, dtype=dtype or stored, device=device))
    index, granule = None, 1
    if device.type == "cuda":
        # The allocator reuses memory that work on this stream has yet to finish with.
        torch.cuda.current_stream(device).synchronize()
        is_padded = len(parts) > 1 and torch.cuda.get_allocator_backend() == "native"
        index, granule = 0, _GRANULE if is_padded else 1
    cast = FLOATS[dtype] if dtype else None
    targets = [
        (part.request(cast), (index, tensor.data_ptr(), size := tensor.nbytes, -size % granule))
        for part, tensor in zip(parts, tensors, strict=True)
    ]
    model.load_into(runtime(str(device), None, None), targets)
    return tensors


def mapped(model: _core.Model, part: Part) -> torch.Tensor | None:
    """Return a view of the file's pages, if they can be mapped."""
    ranges = part.ranges
    if not ranges or part.dtype.startswith(("float4_", "float6_")) or not part.size:
        found = None if ranges else model.map(part.request())
        return None if found is None else _adopted(model, part.name, found)
    rows = ranges[0]
    found = model.map((part.name, [(rows.start, rows[-1] + 1, 1)], None))
    if found is None:
        return None
    index = [slice(each.start, each[-1] + 1, each.step if each[1:] else 1) for each in ranges]
    index[0] = slice(None, None, index[0].step)
    view = _adopted(model, part.name, found)[tuple(index)]
    return view if view.shape == part.shape else view.view(part.shape)


def _adopted(model: _core.Model, name: str, tensor: _core.Tensor) -> torch.Tensor:
    if not tensor.dtype.startswith(("float8", "float6_", "float4")):
        return from_dlpack(tensor.__dlpack__())
    # By way of bytes, since PyTorch has had these types for longer than its DLPack has.
    dtype, shape = layout_of(model, Part(name, tensor.dtype, None, tensor.shape))
    return from_dlpack(tensor.view_bytes().__dlpack__()).view(dtype).view(shape)


def _with_room(load: "partial[dict[str, _core.Tensor]]") -> dict[str, _core.Tensor]:
    try:
        return load()
    except MemoryError:
        torch.cuda.empty_cache()
    try:
        return load()
    except MemoryError as error:
        raise torch.cuda.OutOfMemoryError(*error.args) from None
