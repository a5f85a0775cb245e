"""Saving PyTorch's tensors from wherever they are."""

import os
from collections.abc import Callable, Mapping

import torch

from .. import _core
from .._tensors import Path
from .memory import (
    Places,
    covering,
    has_memory,
    is_plain,
    is_reached,
    overlapping,
    stored_layout_of,
)


def save(
    tensors: Mapping[str, torch.Tensor],
    path: Path,
    metadata: Mapping[str, str] | None,
    max_shard_size: int | str | None = None,
) -> None:
    """Write a file, or with a size for them a folder's shards."""
    _check(tensors)
    plain = {name: _as_stored(tensor) for name, tensor in tensors.items()}
    places = Places(plain.values())
    _core.save(
        places.runtime,
        os.fsdecode(path),
        [(name, *stored_layout_of(each), places.memory(each)) for name, each in plain.items()],
        None if metadata is None else dict(metadata),
        None if max_shard_size is None else str(max_shard_size),
    )


def state_of(
    module: torch.nn.Module,
    metadata: Mapping[str, str] | None,
    choose: Callable[[list[str]], str],
    force_contiguous: bool = True,
) -> tuple[dict[str, torch.Tensor], Mapping[str, str] | None]:
    """Return a module's tensors, with one of each tie's names, and metadata that has the others."""
    tensors = module.state_dict()
    aliases: dict[str, str] = {}
    for group in overlapping(tensors):
        # Views that none covers are saved each on its own.
        if whole := covering(tensors, group):
            kept = choose(whole)
            aliases |= dict.fromkeys(set(group) - {kept}, kept)
    tensors = {name: tensor for name, tensor in tensors.items() if name not in aliases}
    for group in overlapping(tensors):
        tensors |= {name: tensors[name].clone() for name in group}
    if force_contiguous:
        tensors = {name: _contiguous(tensor) for name, tensor in tensors.items()}
    return tensors, aliases | dict(metadata or {}) if aliases else metadata


def _contiguous(tensor: torch.Tensor) -> torch.Tensor:
    """Keep a copy off the GPU, where those of a whole model might not fit."""
    if not isinstance(tensor, torch.Tensor) or not has_memory(tensor) or tensor.is_contiguous():
        return tensor
    return tensor.cpu().contiguous()


def _check(tensors: Mapping[str, torch.Tensor]) -> None:
    """Refuse what safetensors refuses, with exceptions of the same types."""
    if not isinstance(tensors, Mapping):
        raise ValueError(f"tensors must be a dict, not a {type(tensors).__name__}")  # noqa: TRY004
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor) or not has_memory(tensor):
            raise ValueError(f"{name!r} is no dense tensor with memory of its own")
    if shared := overlapping(tensors):
        raise RuntimeError(
            f"these tensors share memory, and would not when loaded: {shared}. "
            "Use save_model, or clone them"
        )
    for name, tensor in tensors.items():
        if not tensor.is_contiguous():
            raise ValueError(f"{name!r} is not contiguous: call .contiguous() on it")


def _as_stored(tensor: torch.Tensor) -> torch.Tensor:
    if is_reached(tensor.device) and is_plain(tensor):
        return tensor
    return tensor.detach().cpu().resolve_conj().resolve_neg()
