"""Sends the large calls of `numpy.linalg` and `scipy.linalg`, and the weights of transformers'
`from_pretrained`, to Warpline, and leaves the rest alone.

In a script or a notebook, call `install()`, or use `%load_ext warpline.accelerate`. For a script
that is not to be edited, use `python -m warpline SCRIPT`.
"""

import importlib
import warnings
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType

from .._errors import DeviceError
from .._runtimes import Device, Size, name_of, runtime
from ..linalg._routing import Options
from ._imports import after_import
from ._numpy import NumpyRoute
from ._patching import Patch
from ._report import Report, Row
from ._route import Route, Session
from ._scipy import ScipyRoute

__all__ = ["Report", "Row", "install", "report", "uninstall"]

_session = Session({})
_undos: list[Callable[[], None]] = []
# A module stays here from the first `install` until it is imported.
_awaited: set[str] = set()
_is_installed = False


def install(device: Device = "auto", device_memory: Size | None = None) -> None:
    """Take over the large calls from now on, in all threads, and begin a new report.

    Names that were imported earlier are taken over too. Neither SciPy nor transformers is imported.

    Parameters
    ----------
    device
        "auto" takes the calls that gain from it. A device of `warpline.solve`, such as "cuda:1",
        gets all large calls. If it is missing, there is a warning, and they stay where they were.
    device_memory
        The budget on each GPU, as for `warpline.solve`.
    """
    _start(_checked(device, device_memory))


def uninstall() -> None:
    """Give the libraries all their calls again. The report stays."""
    global _is_installed
    _is_installed = False
    while _undos:
        _undos.pop()()


def report() -> Report:
    """Return what went where since `install`, with the longest time first. It prints as a table."""
    return _session.tally.report()


def load_ipython_extension(_shell: object) -> None:
    """Serve `%load_ext warpline.accelerate`."""
    install()


def unload_ipython_extension(_shell: object) -> None:
    """Serve `%unload_ext warpline.accelerate`."""
    uninstall()


def _checked(device: Device, device_memory: Size | None) -> Options:
    """Refuse a mistyped option now, since a call would only fall back."""
    name = name_of(device)
    try:
        runtime(name, device_memory, None)
    except DeviceError as error:
        if name != "auto":
            warnings.warn(f"all calls stay with NumPy and SciPy: {error}", RuntimeWarning, 3)
    return {"device": name, "device_memory": device_memory}


def _start(options: Options) -> None:
    global _session, _is_installed
    uninstall()
    _session, _is_installed = Session(options), True
    patchers: dict[str, Callable[[ModuleType], None]] = {
        NumpyRoute.module: partial(_patch_routes, NumpyRoute),
        ScipyRoute.module: partial(_patch_routes, ScipyRoute),
        "transformers.modeling_utils": _patch_loading,
    }
    for name, patch in patchers.items():
        if name not in _awaited:
            _awaited.add(name)
            after_import(name, partial(_on_import, name, patch))


def _on_import(name: str, patch: Callable[[ModuleType], None]) -> None:
    _awaited.remove(name)
    if _is_installed:
        patch(importlib.import_module(name))


def _patch_routes(route: type[Route], module: ModuleType) -> None:
    for name in route.names:
        public = getattr(module, name, None)
        # NumPy calls this only if no argument has an `__array_function__` of its own.
        function = getattr(public, "_implementation", public)
        if isinstance(function, FunctionType):
            _undos.append(Patch(function, partial(route, _session, name)).undo)


def _patch_loading(module: ModuleType) -> None:
    if hasattr(module, "safe_open"):
        from ._transformers import SafeOpenPatch

        _undos.append(SafeOpenPatch(module, _session.tally).undo)
