"""Replacing what a function does, while it stays the same object.

So names that were imported earlier change too, pickles find it, and the libraries that know NumPy's
functions by identity, through `__array_function__` or as Numba does, still know them.
"""

import inspect
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# The `stacklevel` of a warning does not count frames with the last two words in their file's name.
_UNCOUNTED = "<warpline, uncounted like importlib._bootstrap>"

# It runs with the function's own globals, and must have as many free variables as the function.
_DETOUR = """
def enclosing({free}):
    def detour(*args, _warpline, **kwargs):
        if False:
            [{free}]
        try:
            return _warpline.replacement(*args, **kwargs)
        except BaseException as error:
            _warpline.drop_our_frames(error)
            raise
    return detour.__code__
"""


def uncounted(function: _F) -> _F:
    """Make the warnings of what a function calls point at its caller."""
    function.__code__ = function.__code__.replace(co_filename=_UNCOUNTED)
    return function


class Patch:
    """Makes a function call `replace(original)`, where `original` does what it did."""

    def __init__(
        self, function: FunctionType, replace: Callable[[FunctionType], Callable[..., Any]]
    ) -> None:
        code, scope = function.__code__, function.__globals__
        original = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
        original.__kwdefaults__ = function.__kwdefaults__
        original.__qualname__ = function.__qualname__
        vars(original).update(vars(function))
        self._function, self._original, self.replacement = function, original, replace(original)

        # These keep `help` and `inspect` as they were.
        added = {"__wrapped__": original, "__signature__": inspect.signature(function)}
        self._added = added.keys() - vars(function).keys()
        vars(function).update({name: added[name] for name in self._added})

        made: dict[str, Any] = {}
        source = _DETOUR.format(free=", ".join(code.co_freevars))
        exec(compile(source, _UNCOUNTED, "exec"), made)  # noqa: S102
        # In this order, other threads may go on calling it.
        function.__kwdefaults__ = (function.__kwdefaults__ or {}) | {"_warpline": self}
        function.__code__ = made["enclosing"](*code.co_freevars)

    def undo(self) -> None:
        """Make the function what it was."""
        self._function.__code__ = self._original.__code__
        self._function.__kwdefaults__ = self._original.__kwdefaults__
        for name in self._added:
            delattr(self._function, name)

    @staticmethod
    def drop_our_frames(error: BaseException) -> None:
        """Start the traceback where the original did, or at the caller if that did not run."""
        entry = error.__traceback__
        while entry and entry.tb_frame.f_code.co_filename.startswith((_UNCOUNTED, _PACKAGE)):
            entry = entry.tb_next
        error.__traceback__ = entry
