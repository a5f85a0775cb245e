"""Reading a model's tensors as new tensors of PyTorch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .. import _core
from .._runtimes import runtime
from .._safetensors.part import Part
from .._safetensors.read_ahead import SMALL_ON_CPU, ReadAhead
from .._tensors import load_from
from .memory import CPU, FLOATS, Device, device_of, has_memory, is_reached, layout_of

# A larger tensor keeps the bus busy on its own.
_SMALL_ON_GPU = 64 << 20

# PyTorch's own allocator gives each tensor on a GPU a multiple of this.
_GRANULE = 512


class TorchReader:
    """Reads for one device. One that Warpline does not reach gets its tensors from the CPU."""

    def __init__(self, model: _core.Model, device: Device, may_map: bool) -> None:
        self._model, self._device = model, device_of(device)
        self._place = self._device if is_reached(self._device) else CPU
        self._may_map = may_map and self._place == CPU
        small_bytes = SMALL_ON_CPU if self._place == CPU else _SMALL_ON_GPU
        self._ahead = ReadAhead(model, small_bytes, partial(_read_batch, model, self._place))

    def tensor(self, name: str) -> torch.Tensor:
        """Return a whole tensor."""
        loaded = self._ahead.take(name)
        if loaded is None:
            part = Part.whole(self._model, name)
            if self._may_map and (found := mapped(self._model, part)) is not None:
                return self._moved(found)
            return self._moved(self._ahead.load(part)[0])
        found, stream = loaded
        # The allocator must know of a stream other than the one that it gave the memory to.
        if (
            stream is not None
            and (current := torch.cuda.current_stream(self._place.index)) != stream
        ):
            found.record_stream(current)
        return self._moved(found)

    def part(self, part: Part) -> torch.Tensor:
        """Return a slice."""
        if self._may_map and _can_view(part) and self._model.info(part.name)[4] <= SMALL_ON_CPU:
            return _view(self.tensor(part.name), part, first_row=0)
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
    if not all(map(has_memory, tensors[:1])):
        raise RuntimeError("PyTorch is in a mode in which new tensors have no memory")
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


def _read_batch(
    model: _core.Model, device: torch.device, parts: Sequence[Part]
) -> list[tuple[torch.Tensor, torch.cuda.Stream | None]]:
    """Return tensors that may be asked for in another mode, each with the stream that it is for."""
    if len(parts) == 1:
        return [(read(model, parts, device)[0], None)]
    stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
    with torch.inference_mode(False):
        return [(tensor, stream) for tensor in read(model, parts, device)]


def mapped(model: _core.Model, part: Part) -> torch.Tensor | None:
    """Return a view of the file's pages, if they can be mapped."""
    if part.ranges is None:
        found = model.map(part.request())
        return None if found is None else _adopted(model, part.name, found)
    if not _can_view(part):
        return None
    rows = part.ranges[0]
    found = model.map((part.name, [(rows.start, rows[-1] + 1, 1)], None))
    return None if found is None else _view(_adopted(model, part.name, found), part, rows.start)


def _can_view(part: Part) -> bool:
    return bool(part.ranges and part.size) and not part.is_packed


def _view(rows: torch.Tensor, part: Part, first_row: int) -> torch.Tensor:
    """Return a part of a tensor, given the rows of that from `first_row` on."""
    index = [slice(*bounds) for bounds in part.request()[1]]
    index[0] = slice(index[0].start - first_row, index[0].stop - first_row, index[0].step)
    view = rows[tuple(index)]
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
