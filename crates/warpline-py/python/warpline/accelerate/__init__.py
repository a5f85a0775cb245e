"""Sends the large calls of `numpy.linalg` and `scipy.linalg` to Warpline, and leaves the rest alone.

In a script or a notebook, call `install()`, or use `%load_ext warpline.accelerate`. For a script
that is not to be edited, use `python -m warpline SCRIPT`.
"""

import importlib
import warnings
from functools import partial
from types import FunctionType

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
_patches: list[Patch] = []
# A module stays here from the first `install` until it is imported.
_awaited: set[str] = set()
_is_installed = False


def install(device: Device = "auto", device_memory: Size | None = None) -> None:
    """Take over the large calls from now on, in all threads, and begin a new report.

    Names that were imported earlier are taken over too. SciPy is not imported.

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
    """Give NumPy and SciPy all their calls again. The report stays."""
    global _is_installed
    _is_installed = False
    while _patches:
        _patches.pop().undo()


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
    for route in (NumpyRoute, ScipyRoute):
        if route.module not in _awaited:
            _awaited.add(route.module)
            after_import(route.module, partial(_patch, route))


def _patch(route: type[Route]) -> None:
    _awaited.remove(route.module)
    module = importlib.import_module(route.module)
    for name in route.names if _is_installed else ():
        public = getattr(module, name, None)
        # NumPy calls this only if no argument has an `__array_function__` of its own.
        function = getattr(public, "_implementation", public)
        if isinstance(function, FunctionType):
            _patches.append(Patch(function, partial(route, _session, name)))
