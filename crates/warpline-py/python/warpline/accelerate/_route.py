"""The way of one call: to Warpline if it is large, gains and can be honoured, and else back."""

import inspect
import re
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any, ClassVar

import numpy as np
from numpy.linalg import LinAlgError

from .._arrays import Array
from .._errors import DeviceError
from .._linalg import matmul, solve
from .._linalg.small import SMALL
from .._runtimes import name_of
from ..linalg import _routing
from ..linalg._routing import Options
from ._patching import uncounted
from ._report import Row, Tally

NOT_FINITE = "an argument holds NaN or infinity"

# "auto" weighs each call alone against the start of CUDA, so a loop of calls that are each shorter
# would never start it. It is started once such calls have together taken as long.
_STARTUP_SECONDS = 1.0
# A shorter call would not gain from a GPU that is running, either.
_LEAST_SECONDS = 0.01
_FIRST_GPU = "cuda:0"

_REFUSALS = "Singular matrix|is singular|not positive definite"


class Declined(Exception):
    """The call stays with the original, for this reason."""


class _NoGain(Declined):
    pass


class _Thread(threading.local):
    # What a large call itself calls, in our code or in the original, is left alone.
    is_in_call = False


_thread = _Thread()


@dataclass
class _Call:
    """What is known of a call so far."""

    shapes: tuple[tuple[int, ...], ...] = ()
    place: str = ""
    declined: Declined | None = None


class Session:
    """What the calls between two installations share."""

    def __init__(self, options: Options) -> None:
        self.options, self.tally = options, Tally()
        self.why_no_gain = "a GPU would not be faster"
        self._seconds_to_start: float | None = _STARTUP_SECONDS

    def note_no_gain(self, seconds: float) -> None:
        """Count a call that stayed for want of gain, and start the GPU when they add up."""
        if self._seconds_to_start is None or seconds < _LEAST_SECONDS:
            return
        self._seconds_to_start -= seconds
        if self._seconds_to_start <= 0:
            self._seconds_to_start = None
            try:
                solve([[1.0]], [1.0], device=_FIRST_GPU)
            except (DeviceError, MemoryError) as error:
                self.why_no_gain = f"no GPU can be used: {error}"


class Route:
    """Stands for one function of a library."""

    module: ClassVar[str]
    names: ClassVar[Collection[str]]

    def __init__(self, session: Session, name: str, original: FunctionType) -> None:
        self.session, self.name, self.original = session, name, original
        self.signature = inspect.signature(original)
        self.first = next(iter(self.signature.parameters))

    def compute(self, bound: inspect.BoundArguments, arrays: list[Array], options: Options) -> Any:
        """Return what the original would, or raise `Declined`."""
        raise NotImplementedError

    @uncounted
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        size = getattr(self._matrix(args[0] if args else kwargs.get(self.first)), "size", 0)
        is_large = (type(size) is int and size >= SMALL) or _routing.forced is not None
        if not is_large or _thread.is_in_call:
            return self.original(*args, **kwargs)
        began, call = time.perf_counter(), _Call()
        _thread.is_in_call = True
        try:
            try:
                return self._attempt(call, args, kwargs)
            except Declined as why:
                # Its traceback would keep the arguments alive.
                call.declined = type(why)(*why.args)
            return self.original(*args, **kwargs)
        finally:
            _thread.is_in_call = False
            self._record(call, time.perf_counter() - began)

    def _matrix(self, first: Any) -> Any:
        return first[0] if self.first == "c_and_lower" and type(first) in (tuple, list) else first

    def _attempt(self, call: _Call, args: Any, kwargs: Any) -> Any:
        arrays: list[Array] = []
        try:
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = bound.arguments
            operands = [self._matrix(given[self.first]), given.get("b", given.get("x2"))]
            arrays = [_plain(each) for each in operands if each is not None]
            call.shapes = tuple(each.shape for each in arrays)
            options = self.session.options.copy()
            if _routing.forced is not None:
                options["device"] = _routing.forced
            if not _routing.is_ours(self._work(given), *arrays, options=options):
                raise _NoGain
            with _noting_place(call, options):
                return self.compute(bound, arrays, options)
        except Declined:
            raise
        except Exception as error:  # noqa: BLE001
            raise _verdict(error, arrays) from None

    def _work(self, given: dict[str, Any]) -> str:
        """Return the function of `warpline.linalg` that does about as much."""
        if self.name in ("cho_factor", "cho_solve", "solve_triangular"):
            return "cholesky"
        if given.get("eigvals_only"):
            return "eigvalsh"
        return self.name if given.get("compute_uv", True) else "svdvals"

    def _record(self, call: _Call, seconds: float) -> None:
        place, reason = call.place, ""
        if call.declined:
            place, reason = self.module.partition(".")[0], str(call.declined)
        if isinstance(call.declined, _NoGain):
            self.session.note_no_gain(seconds)
            reason = self.session.why_no_gain
        name = f"{self.module}.{self.name}"
        self.session.tally.add(Row(name, call.shapes, place, reason, 1, seconds))


@contextmanager
def _noting_place(call: _Call, options: Options) -> Iterator[None]:
    rt, device = _routing.runtime_of(options), name_of(options["device"])
    uploaded = rt.bytes_to_device()
    try:
        yield
    finally:
        chosen = "gpu" if rt.bytes_to_device() > uploaded else "cpu"
        call.place = chosen if device == "auto" else device


def _plain(x: Any) -> Array:
    """Return the values of an argument whose class means nothing to the original."""
    is_special = hasattr(x, "__array_wrap__") or hasattr(x, "__array_namespace__")
    if is_special and type(x) not in (np.ndarray, np.memmap, np.matrix):
        raise Declined(f"an argument is a {type(x).__name__}")
    array = np.asarray(x)
    # The types of the results for shorter numbers differ between libraries and versions.
    if array.dtype.kind not in "iufc" or array.dtype.char in "bBhHegG":
        raise Declined(f"an argument holds {array.dtype}")
    return array


def _verdict(error: Exception, arrays: list[Array]) -> Exception:
    """Return the refusal of a matrix that is singular or not definite, and decline anything else."""
    if isinstance(error, ValueError) and not all(map(is_finite, arrays)):
        return Declined(NOT_FINITE)
    # The hints name options of ours.
    message = re.sub(r" \(allow_singular=.*\)", "", str(error))
    if isinstance(error, LinAlgError) and re.search(_REFUSALS, message):
        # Programs look for NumPy's words.
        is_worded = "singular" not in message or "Singular matrix" in message
        error.args = (message if is_worded else f"Singular matrix: {message}",)
        return error.with_traceback(None)
    return Declined(f"{type(error).__name__}: {message}")


def is_finite(a: Array) -> bool:
    """Return whether all values are. A product reads a matrix on all cores, and makes no copy."""
    if a.ndim == 2 and a.size >= SMALL and a.dtype.kind in "fc" and a.flags.forc:
        a = matmul(a, np.full(a.shape[1], 0.5 / a.shape[1], a.dtype), device="cpu")
    return bool(np.isfinite(a).all())
