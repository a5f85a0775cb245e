"""Opening a model, to ask for its tensors and their slices one by one."""

import os
from typing import Any, Protocol

from .. import _core
from .._runtimes import Device
from .._tensors import Path
from .arrays import ArrayReader
from .errors import compatible, raising_compatibly
from .part import Part


class _Reader(Protocol):
    """Makes one framework's tensors on one device."""

    def tensor(self, name: str) -> Any: ...
    def part(self, part: Part) -> Any: ...
    def indexed(self, whole: Part, index: Any) -> Any: ...
    def all(self) -> dict[str, Any]: ...
    def close(self) -> None: ...


class safe_open:
    """Open a safetensors file, as `safetensors.safe_open` does. Only its header is read at once.

    Tensors are ready on any stream. Small ones are read ahead, by at most 256 MiB for all open files.

    Parameters
    ----------
    filename
        A safetensors file. An index of shards, or a folder that holds either, will do too.
    framework
        "pt" for PyTorch, "numpy", or "flax" for JAX.
    device
        For PyTorch, any of its devices. Otherwise "cpu".
    backend
        Whether tensors on the CPU are mapped, with "mmap", or read, with "pread".
    """

    __module__ = "warpline"

    @raising_compatibly
    def __init__(
        self,
        filename: Path,
        framework: str,
        device: Device | None = "cpu",
        *,
        backend: str = "mmap",
    ) -> None:
        may_map, model = wants_mapping(backend), _core.Model(os.fsdecode(filename))
        reader = _reader(model, framework, "cpu" if device is None else device, may_map)
        self._open: tuple[_core.Model, _Reader] | None = model, reader

    def __enter__(self) -> "safe_open":  # noqa: PYI034
        return self

    def __exit__(self, *_exception: object) -> None:
        """Drop what was read ahead. Tensors and slices stay valid."""
        opened, self._open = self._open, None
        if opened:
            opened[1].close()

    def keys(self) -> list[str]:
        """Return the names of the tensors, sorted."""
        return sorted(self.offset_keys())

    def offset_keys(self) -> list[str]:
        """Return the names in the order of the tensors' data."""
        return self._opened()[0].names()

    def metadata(self) -> dict[str, str] | None:
        """Return the header's `__metadata__`, if it has one."""
        return self._opened()[0].metadata()

    @raising_compatibly
    def get_tensor(self, name: str) -> Any:
        """Return a tensor. It shares no memory with an earlier result."""
        return self._opened()[1].tensor(name)

    @raising_compatibly
    def get_tensors(self) -> dict[str, Any]:
        """Return all tensors by name."""
        return self._opened()[1].all()

    @raising_compatibly
    def get_slice(self, name: str) -> "Slice":
        """Return an object whose indexing, such as `[:, 64:128]`, loads only those values."""
        return Slice(*self._opened(), name)

    def _opened(self) -> tuple[_core.Model, _Reader]:
        if self._open is None:
            raise compatible(ValueError("the file is closed"))
        return self._open


class Slice:
    """A stored tensor, from `safe_open.get_slice`. Index it as you would the tensor."""

    def __init__(self, model: _core.Model, reader: _Reader, name: str) -> None:
        _, self._code, dtype, shape, _ = model.info(name)
        self._reader, self._whole = reader, Part(name, dtype, None, tuple(shape))

    def get_shape(self) -> list[int]:
        """Return the shape of the whole tensor."""
        return list(self._whole.shape)

    def get_dtype(self) -> str:
        """Return the type as the file names it, such as "BF16"."""
        return self._code

    @raising_compatibly
    def __getitem__(self, index: Any) -> Any:
        part = self._whole(index)
        if part is None:
            return self._reader.indexed(self._whole, index)
        return self._reader.tensor(part.name) if part is self._whole else self._reader.part(part)


def wants_mapping(backend: str) -> bool:
    """Return what safetensors' `backend` argument asks for."""
    if backend not in ("mmap", "pread"):
        raise compatible(ValueError(f"backend must be 'mmap' or 'pread', not {backend!r}"))
    return backend == "mmap"


def _reader(model: _core.Model, framework: str, device: Any, may_map: bool) -> _Reader:
    if framework in ("pt", "torch", "pytorch"):
        from .._torch.reading import TorchReader

        return TorchReader(model, device, may_map)
    if framework not in ("np", "numpy", "flax", "jax"):
        raise compatible(
            ValueError(f"framework must be 'pt', 'numpy' or 'flax', not {framework!r}")
        )
    if str(device) != "cpu":
        raise compatible(ValueError(f"for {framework!r}, device must be 'cpu', not {device!r}"))
    if framework in ("np", "numpy"):
        return ArrayReader(model, lambda array: array, may_map)
    import jax.numpy

    return ArrayReader(model, jax.numpy.array, may_map)
