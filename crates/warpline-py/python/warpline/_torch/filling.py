"""Loading into tensors that exist."""

from collections.abc import Mapping
from typing import Any

import torch

from .. import _core
from .._safetensors.part import Part
from .memory import (
    CPU,
    FLOATS,
    Places,
    covering,
    has_memory,
    is_plain,
    is_reached,
    is_same,
    layout_of,
    overlapping,
)
from .reading import read

# A target that cannot take the bytes as they come is filled through a tensor of at most this size.
_MAX_STAGED_BYTES = 64 << 20


def parts_for(
    model: _core.Model, tensors: Mapping[str, torch.Tensor], slices: Mapping[str, Any]
) -> dict[str, Part]:
    """Return what each tensor is to get, having checked that it fits."""
    if strays := slices.keys() - tensors.keys():
        raise ValueError(f"there are slices for {sorted(strays)}, but no tensors")
    stored, implied = set(model.names()), set()
    for group in overlapping(tensors):
        if stored.intersection(covering(tensors, group)):
            implied.update(set(group) - stored)
    parts = {}
    for name, tensor in tensors.items():
        if name in implied:
            continue
        where, part = (
            f"{model.path}, tensor {name!r}",
            Part.whole(model, name)(slices.get(name, ...)),
        )
        if part is None:
            raise TypeError(f"{where}: a slice has only integers, `...`, None and ascending ranges")
        if not isinstance(tensor, torch.Tensor) or not has_memory(tensor):
            raise TypeError(f"{where}: the target is no dense tensor with memory of its own")
        if not tensor.is_contiguous() and 0 in tensor.squeeze().stride():
            raise ValueError(f"{where}: the target is expanded, so its values share memory")
        dtype, shape = layout_of(model, part)
        if tensor.shape != shape:
            raise ValueError(f"{where}: {shape} does not fit a target of {tuple(tensor.shape)}")
        if tensor.dtype != dtype and not (dtype.is_floating_point and tensor.is_floating_point()):
            raise TypeError(f"{where}: {dtype} does not fit a target of {tensor.dtype}")
        parts[name] = part
    return parts


def fill(
    model: _core.Model, tensors: Mapping[str, torch.Tensor], parts: Mapping[str, Part]
) -> None:
    """Give each tensor its part, of the same shape. Where tensors overlap, the later one counts."""
    targets = {name: tensors[name].detach() for name in parts}
    in_turn = set()
    for group in overlapping(targets):
        if all(is_same(targets[name], targets[group[-1]]) for name in group):
            for name in group[:-1]:
                del targets[name]
        else:
            in_turn.update(group)
    direct = {
        name: target
        for name, target in targets.items()
        if name not in in_turn and _takes_bytes(model, parts[name], target)
    }
    places = Places(target for target in targets.values() if is_reached(target.device))
    for target in direct.values():
        if not target.is_inference():
            torch.autograd.graph.increment_version(target)
    requests = [
        (parts[name].request(FLOATS.get(target.dtype)), places.memory(target))
        for name, target in direct.items()
    ]
    model.load_into(places.runtime, requests)
    for name, target in targets.items():
        if name not in direct:
            with torch.inference_mode(target.is_inference()):
                _fill_in_pieces(model, parts[name], target)
            if target.is_cuda:
                torch.cuda.current_stream(target.device).synchronize()


def _takes_bytes(model: _core.Model, part: Part, target: torch.Tensor) -> bool:
    dtype = layout_of(model, part)[0]
    fits = dtype == target.dtype or (dtype in FLOATS and target.dtype in FLOATS)
    return fits and is_plain(target) and is_reached(target.device)


def _fill_in_pieces(model: _core.Model, part: Part, target: torch.Tensor) -> None:
    dtype = layout_of(model, part)[0]
    # The halves of a tensor of 4-bit floats might split a byte.
    if part.size * dtype.itemsize <= _MAX_STAGED_BYTES or part.shape != target.shape:
        target.copy_(read(model, [part], target.device if is_reached(target.device) else CPU)[0])
        return
    ranges = part.ranges or tuple(map(range, part.shape))
    axis = next(axis for axis, indices in enumerate(ranges) if len(indices) > 1)
    middle, target = len(ranges[axis]) // 2, target.view(*map(len, ranges))
    for half in (slice(middle), slice(middle, None)):
        piece = target[(*[slice(None)] * axis, half)]
        halved = (*ranges[:axis], ranges[axis][half], *ranges[axis + 1 :])
        _fill_in_pieces(model, part._replace(ranges=halved, shape=tuple(piece.shape)), piece)
