"""PyTorch's tensors as Warpline sees them: their types, devices and addresses."""

from collections.abc import Iterable, Mapping

import torch

from .. import _core
from .._errors import FormatError
from .._runtimes import runtime
from .._safetensors.part import Part

Device = str | int | torch.device

#: The types among which Warpline casts, with their names.
FLOATS = {getattr(torch, name): name for name in ("float16", "bfloat16", "float32", "float64")}

CPU = torch.device("cpu")

_FOUR_BITS = "float4_e2m1fn"


def device_of(device: Device) -> torch.device:
    """Return the device, with its index if it is a GPU."""
    found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if found.type == "cuda" and found.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return CPU if found.type == "cpu" else found


def is_reached(device: torch.device) -> bool:
    """Whether Warpline can copy to and from this device."""
    return device.type == "cpu" or (device.type == "cuda" and torch.version.hip is None)


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether its values are at its address, unlike those of a DTensor or a sparse tensor."""
    if (
        type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        or tensor.layout != torch.strided
        or (tensor.is_meta or tensor.is_quantized or tensor.is_nested)
    ):
        return False
    # Sharding and offloading free a tensor's storage, and leave its shape.
    needed = tensor.storage_offset() * tensor.element_size() + _bytes_spanned(tensor)
    return not tensor.numel() or needed <= tensor.untyped_storage().nbytes()


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a tensor that `has_memory` lies there as it would in a file."""
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def layout_of(model: _core.Model, part: Part) -> tuple[torch.dtype, tuple[int, ...]]:
    """Return the type and the shape that PyTorch gives a part. It counts 4-bit floats in pairs."""
    dtype, shape = part.dtype, part.shape
    if dtype == _FOUR_BITS and shape and shape[-1] % 2 == 0:
        dtype, shape = f"{dtype}_x2", (*shape[:-1], shape[-1] // 2)
    found = getattr(torch, dtype, None)
    if found is None:
        where = f"{model.path}, tensor {part.name!r}"
        raise FormatError(f"{where}: this PyTorch cannot hold {dtype} of shape {shape}")
    return found, shape


def stored_layout_of(tensor: torch.Tensor) -> tuple[str, tuple[int, ...]]:
    """Return the inverse of `layout_of`."""
    dtype, shape = str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)
    if dtype == f"{_FOUR_BITS}_x2":
        return _FOUR_BITS, (*shape[:-1], 2 * shape[-1]) if shape else (2,)
    return dtype, shape


class Places:
    """A runtime that has the GPUs of some tensors, on which all work so far has ended."""

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        gpus = sorted({tensor.get_device() for tensor in tensors} - {-1})
        self.runtime = runtime(f"cuda:{','.join(map(str, gpus))}" if gpus else "cpu", None, None)
        self._indices = {gpu: index for index, gpu in enumerate(gpus)}
        for gpu in gpus:
            torch.cuda.synchronize(gpu)

    def memory(self, tensor: torch.Tensor) -> "_core._Memory":
        """Return where a plain tensor is."""
        return self._indices.get(tensor.get_device()), tensor.data_ptr(), tensor.nbytes, 0


def span_of(tensor: torch.Tensor) -> tuple[int, int]:
    """Return the address of the first byte of a tensor that is not empty, and that after its last."""
    start = tensor.data_ptr()
    return start, start + _bytes_spanned(tensor)


def _bytes_spanned(tensor: torch.Tensor) -> int:
    if tensor.is_contiguous():
        return tensor.nbytes
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def overlapping(tensors: Mapping[str, torch.Tensor]) -> list[list[str]]:
    """Return the groups of two or more names whose tensors' spans overlap, as tied weights do.

    Each has the order of `tensors`.
    """
    spans = sorted(
        (tensor.device.type, tensor.get_device(), *span_of(tensor), at)
        for at, tensor in enumerate(tensors.values())
        if isinstance(tensor, torch.Tensor) and has_memory(tensor) and tensor.numel()
    )
    groups: list[list[int]] = []
    reached = ("", 0, 0)
    for kind, index, start, end, at in spans:
        if (kind, index, start) >= reached:
            groups.append([])
        groups[-1].append(at)
        reached = max(reached, (kind, index, end))
    names = list(tensors)
    return [[names[at] for at in sorted(group)] for group in groups if len(group) > 1]


def covering(tensors: Mapping[str, torch.Tensor], group: list[str]) -> list[str]:
    """Return the names in a group whose tensors hold all values of the others."""
    starts, ends = zip(*(span_of(tensors[name]) for name in group), strict=True)
    span = min(starts), max(ends)
    first = tensors[group[0]]
    if all(is_same(first, tensors[name]) for name in group):
        return group
    size = span[1] - span[0]
    return [
        name for name in group if (span_of(tensors[name]), tensors[name].nbytes) == (span, size)
    ]


def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two tensors of one device are the same view of the same memory."""
    return (a.data_ptr(), a.dtype, a.shape, a.stride()) == (
        b.data_ptr(),
        b.dtype,
        b.shape,
        b.stride(),
    )
