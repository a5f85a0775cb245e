"""Loading and saving PyTorch's tensors as safetensors.

`load_file`, `load`, `load_model`, `save_file` and `save_model` replace those of `safetensors.torch`.
`load_into` and `save_shards` are Warpline's own.
"""

import os
from collections.abc import Mapping
from typing import Any

import torch

from . import _core
from ._safetensors.errors import raising_compatibly
from ._safetensors.safe_open import safe_open, wants_mapping
from ._tensors import Path
from ._torch import filling, modules, saving
from ._torch.memory import Device, device_of
from ._torch.reading import TorchReader

__all__ = ["load", "load_file", "load_into", "load_model", "save_file", "save_model", "save_shards"]


def load_file(
    filename: Path, device: Device | None = "cpu", *, backend: str = "mmap"
) -> dict[str, torch.Tensor]:
    """Load a safetensors file as PyTorch tensors, which are ready for use on any stream.

    Parameters
    ----------
    filename
        A safetensors file. An index of shards, or a folder that holds either, will do too.
    device
        Any of PyTorch's. As there, "cuda" is the current GPU. None is the CPU.
    backend
        Whether tensors on the CPU are mapped, with "mmap", or read, with "pread".

    Notes
    -----
    The memory is not from PyTorch's allocator. So `torch.cuda.memory_allocated` leaves it out, and a
    tensor has to be cloned before it is resized, or sent to another process while on a GPU.
    """
    with safe_open(filename, "pt", device, backend=backend) as file:
        return file.get_tensors()


@raising_compatibly
def load(data: bytes) -> dict[str, torch.Tensor]:
    """Return the tensors in the contents of a safetensors file, as copies on the CPU."""
    if not isinstance(data, bytes | bytearray):
        raise TypeError(f"load takes bytes, not a {type(data).__name__}; load_file takes a path")
    return TorchReader(_core.Model.from_bytes(data), "cpu", may_map=False).all()


@raising_compatibly
def load_into(
    tensors: Mapping[str, torch.Tensor], filename: Path, slices: Mapping[str, Any] | None = None
) -> None:
    """Fill tensors that exist, on any devices, with the stored ones of the same names.

    It takes no second copy on a GPU, and returns once the values are there. A wrong name, shape or
    type is found before any tensor is changed.

    Parameters
    ----------
    tensors
        The targets, such as `model.state_dict()`. One of a float type takes any float type. One that
        is tied to another needs no stored tensor of its own.
    filename
        A safetensors file, an index of shards, or a folder that holds either. It may hold more.
    slices
        For any of the names, the part to load, such as `numpy.s_[:, 512:1024]`.
    """
    model = _core.Model(os.fsdecode(filename))
    filling.fill(model, tensors, filling.parts_for(model, tensors, slices or {}))


@raising_compatibly
def load_model(
    model: torch.nn.Module,
    filename: Path,
    strict: bool = True,
    device: Device | None = "cpu",
    *,
    backend: str = "mmap",
) -> tuple[set[str], list[str]]:
    """Load a file into a module's parameters and buffers, where they are. Tied weights stay tied.

    Parameters
    ----------
    strict
        Whether a missing or unexpected name is a `RuntimeError`, raised after the rest is loaded.
    device
        Has no effect, since the tensors go straight to the module's.

    Returns
    -------
    The names that the file lacks, and those that the module lacks.
    """
    if device is not None:
        device_of(device)
    may_map = wants_mapping(backend)
    missing, unexpected = modules.load_module(model, _core.Model(os.fsdecode(filename)), may_map)
    if strict and (missing or unexpected):
        lines = [f"Error(s) in loading state_dict for {type(model).__name__}:"]
        for kind, names in (("Missing", missing), ("Unexpected", unexpected)):
            if names:
                lines.append(f"{kind} key(s) in state_dict: {', '.join(map(repr, sorted(names)))}")
        raise RuntimeError("\n    ".join(lines))
    return missing, unexpected


@raising_compatibly
def save_file(
    tensors: Mapping[str, torch.Tensor], filename: Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Save contiguous tensors that share no memory, from any devices, whole or not at all.

    It first waits for all work on their GPUs. The file may be the one that they were loaded from.
    """
    saving.save(tensors, filename, metadata)


@raising_compatibly
def save_model(
    model: torch.nn.Module,
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    force_contiguous: bool = True,
) -> None:
    """Save a module's state as `save_file` does, with each of its tied weights once."""
    tensors, metadata = saving.state_of(model, metadata, min, force_contiguous)
    saving.save(tensors, filename, metadata)


@raising_compatibly
def save_shards(
    tensors: Mapping[str, torch.Tensor] | torch.nn.Module,
    folder: Path,
    metadata: Mapping[str, str] | None = None,
    max_shard_size: int | str = "5GB",
) -> None:
    """Save tensors or a module as shards with an index, under the names that transformers uses.

    The folder has its old model, whole, until it has the new one. Then the old shards and any
    `model.safetensors` are removed.

    Parameters
    ----------
    max_shard_size
        In bytes, or such as "2GiB". A larger tensor gets a shard of its own.
    """
    if isinstance(tensors, torch.nn.Module):
        # Loaders expect an embedding, and tie the later output layer to it.
        tensors, metadata = saving.state_of(tensors, metadata, lambda names: names[0])
    saving.save(tensors, folder, {"format": "pt", **(metadata or {})}, max_shard_size)
