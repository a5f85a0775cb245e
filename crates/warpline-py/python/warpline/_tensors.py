"""Bringing many tensors to a device at once."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar, overload

from numpy.typing import ArrayLike

from . import _core
from ._core import Tensor
from ._runtimes import Device, empty_cache, name_of, runtime

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_T = TypeVar("_T")


class Weights(Mapping[str, Tensor]):
    """A read-only mapping from names to tensors. A tensor outlives it."""

    __module__ = "warpline"

    def __init__(self, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
        """Call `load` or `upload` instead."""
        self._tensors = tensors
        self._metadata = metadata

    @property
    def metadata(self) -> Mapping[str, str]:
        """The `__metadata__` of the files. Where shards differ, the last counts."""
        return MappingProxyType(self._metadata)

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"<warpline.Weights of {len(self)} tensors>"


def load(
    path: Path,
    device: Device = "auto",
    *,
    names: Iterable[str] | None = None,
    threads: int | None = None,
) -> Weights:
    """Load a safetensors model, and return once all of it is on the device.

    Parameters
    ----------
    path
        A safetensors file, an index of shards, or a folder that holds either.
    device
        "auto" is the first GPU if there is one, and otherwise the CPU. Otherwise "cpu", "cuda" for
        the first GPU, "cuda:1", a number or a `torch.device`.
    names
        Load only these tensors.
    threads
        The most CPU threads that read. The default is one for each core.

    Returns
    -------
    The tensors in the order of their data, with their bytes unchanged.

    Raises
    ------
    OSError
        If a file cannot be read, such as `FileNotFoundError`.
    FormatError
        If a file is damaged, or changes while it is read.
    KeyError
        If one of `names` is not in the model.
    MemoryError
        If the device has no room.
    DeviceError
        If a device that is named is missing, or fails.
    """
    if isinstance(names, str):
        raise TypeError(f"names must be several strings, such as [{names!r}]")
    model = _core.Model(os.fsdecode(path))
    tensors = load_from(model, device, None if names is None else list(names), threads=threads)
    return Weights(tensors, model.metadata() or {})


def load_from(
    model: _core.Model,
    device: Device,
    names: Sequence[str] | None,
    *,
    threads: int | None = None,
    may_map: bool = False,
) -> dict[str, Tensor]:
    """Load these tensors or all. Only for the CPU may they be mapped."""
    return _on_one_device(device, threads, lambda rt: model.load(rt, names, may_map))


@overload
def upload(  # type: ignore[overload-overlap]
    arrays: Mapping[str, ArrayLike], device: Device = "auto", *, threads: int | None = None
) -> Weights: ...
@overload
def upload(
    arrays: Iterable[ArrayLike], device: Device = "auto", *, threads: int | None = None
) -> list[Tensor]: ...
def upload(
    arrays: Mapping[str, ArrayLike] | Iterable[ArrayLike],
    device: Device = "auto",
    *,
    threads: int | None = None,
) -> Weights | list[Tensor]:
    """Copy many arrays to a device with a few large transfers, and return once they are there.

    A mapping gives a read-only one with the same keys, and any other iterable gives a list. The
    arrays may have any layout, and may be changed afterwards. The options are those of `load`.

    Examples
    --------
    >>> import numpy as np
    >>> upload([np.ones((2, 3), np.float32), np.arange(4, dtype=np.int8)], "cpu")
    [<warpline.Tensor float32 (2, 3) on cpu>, <warpline.Tensor int8 (4,) on cpu>]
    """
    if hasattr(arrays, "__array__"):
        raise TypeError(
            "upload takes several arrays: pass [array] for one, or list(array) for rows"
        )
    if isinstance(arrays, Mapping):
        tensors = upload(list(arrays.values()), device, threads=threads)
        return Weights(dict(zip(arrays, tensors, strict=True)), {})
    listed = list(arrays)
    return _on_one_device(device, threads, lambda rt: _core.upload(rt, listed))


def _on_one_device(device: Device, threads: int | None, job: Callable[[_core.Runtime], _T]) -> _T:
    if "," in name_of(device):
        raise ValueError(f"tensors go to one device, and {device!r} names several")
    try:
        return job(runtime(device, None, threads))
    except MemoryError:
        # What earlier solves have kept may be enough.
        empty_cache()
    return job(runtime(device, None, threads))
