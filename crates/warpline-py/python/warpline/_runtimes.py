"""The runtimes that calls share, one for each set of options."""

import operator
import os
import sys
from typing import Protocol, SupportsIndex

from . import _capture, _core, _fork


class _NamedDevice(Protocol):
    """Such as a `torch.device`, whose text is its name."""

    @property
    def type(self) -> str: ...


Device = str | SupportsIndex | _NamedDevice
Size = int | str

_MOST_KEPT = 8

_Key = tuple[int, str, str | None, int | None]

# The least recently used comes first. A key has its process, whose threads a forked child lacks.
_kept: dict[_Key, _core.Runtime] = {}


def name_of(device: Device) -> str:
    """Return the text for a device."""
    if isinstance(device, str):
        return device
    if isinstance(device, SupportsIndex):
        return f"cuda:{operator.index(device)}"
    torch = sys.modules.get("torch")
    if torch and isinstance(device, torch.device):
        if device.type == "cpu":
            return "cpu"
        # To PyTorch this is the current GPU, and our "cuda" is all of them.
        if device.type == "cuda" and device.index is None and torch.cuda.is_initialized():
            return f"cuda:{torch.cuda.current_device()}"
        return "cuda:0" if str(device) == "cuda" else str(device)
    return str(device)


def runtime(device: Device, device_memory: Size | None, threads: int | None) -> _core.Runtime:
    """Return the runtime with these options."""
    name = name_of(device)
    if name != "cpu":
        _fork.check_may_use_devices(name)
    if threads is not None and not 1 <= (threads := operator.index(threads)) <= 4096:
        raise ValueError(f"threads must be 1 to 4096, not {threads}")
    key = (os.getpid(), name, None if device_memory is None else str(device_memory), threads)
    found = _kept.get(key) or _start(key)
    _kept.pop(key, None)
    _kept[key] = found
    for oldest in list(_kept)[:-_MOST_KEPT]:
        _kept.pop(oldest, None)
    return found


def _start(key: _Key) -> _core.Runtime:
    _, device, device_memory, threads = key
    _prefer_wheels()
    started = _core.Runtime(device, device_memory, threads)
    if device.startswith("sim"):
        _fork.note_simulation()
    if device != "cpu":
        # Its default budget is a share of what is free.
        _trim()
    return started


def prepare(device: str) -> None:
    """Get ready for a runtime that is not one of these."""
    _prefer_wheels()
    if device != "cpu":
        _fork.check_may_use_devices(device)
        _trim()


def _trim() -> None:
    if not _capture.is_open():
        _core.drop_kept()
    for (process, *_), each in _kept.copy().items():
        if process == os.getpid():
            each.trim()


def _prefer_wheels() -> None:
    _core.prefer_wheels([folder for folder in sys.path if isinstance(folder, str)])


def empty_cache() -> None:
    """Give back the GPU memory, pinned memory and threads that are kept for later calls.

    Tensors and factors stay where they are. The next call takes its default budget anew.
    """
    _trim()
    _kept.clear()


def gpus() -> list[str]:
    """Return the GPUs that there are, such as `["cuda:0"]`.

    This starts the driver, so a child that is forked afterwards cannot use them.
    """
    _fork.check_may_use_devices("cuda")
    return _core.gpus()


def cuda_libraries() -> dict[str, str | None]:
    """Load "driver", "nvrtc", "cublas" and "cusolver", and return where each was found, if it was.

    NVIDIA's wheels on `sys.path`, which PyTorch's bring, come before any toolkit. Copies that the
    driver or the GPUs cannot run are passed over. To know those, this starts the driver, as `gpus`
    does.
    """
    _prefer_wheels()
    return _core.cuda_libraries()
