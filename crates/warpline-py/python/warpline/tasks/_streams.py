"""Ordering the work of CuPy and PyTorch with that of a task.

A device has one thread and one stream for Python's bodies. The libraries' allocators keep memory by
stream, so what one body frees is reused only by later work on the same stream.
"""

import importlib
import sys
import threading
from typing import Any

# The libraries' objects for this thread's stream.
_local = threading.local()


class _Handle:
    """A stream, by the protocol that CUDA's Python libraries share."""

    def __init__(self, raw: int) -> None:
        self._raw = raw

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._raw


def queued_work(library: str) -> Any:
    """Return an event after the caller's work on its current stream, or `None` if that is idle.

    A body may use the results, such as a model's weights, though they are not the task's data.
    """
    cuda = sys.modules[library].cuda
    if library == "torch":
        if not cuda.is_initialized() or (stream := cuda.current_stream()).query():
            return None
        return stream.record_event()
    stream = cuda.get_current_stream()
    return None if stream.done else stream.record(cuda.Event(disable_timing=True))


def _cuda_of(library: str) -> Any:
    """Return a library's `cuda` module if it is imported. Another thread may still be at that."""
    return importlib.import_module(library).cuda if sys.modules.get(library) else None


def make_current(library: str, gpu: int, raw: int, after: Any) -> None:
    """Make a stream current in the library of the views, and in the other if that is imported."""
    streams = vars(_local)
    if cupy := _cuda_of("cupy"):
        if "cupy" not in streams and (library == "cupy" or cupy.is_available()):
            cupy.Device(gpu).use()
            wrap = getattr(cupy.Stream, "from_external", None)
            streams["cupy"] = wrap(_Handle(raw)) if wrap else cupy.ExternalStream(raw, gpu)
        if "cupy" in streams:
            streams["cupy"].use()
    if torch := _cuda_of("torch"):
        if "torch" not in streams and (library == "torch" or torch.is_available()):
            streams["torch"] = torch.ExternalStream(raw, device=gpu)
        if "torch" in streams:
            torch.set_stream(streams["torch"])
    if after is not None:
        streams[library].wait_event(after)
