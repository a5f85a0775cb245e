"""Exceptions that handlers written for safetensors catch too."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from typing import ParamSpec, TypeVar

from .._errors import FormatError

_P = ParamSpec("_P")
_T = TypeVar("_T")

_KINDS = {FormatError, KeyError, OSError, *OSError.__subclasses__()}


def compatible(error: Exception) -> Exception:
    """Return the same error as a `SafetensorError` too, if that package is installed."""
    return _rebuild(type(error), _arguments(error))


def raising_compatibly(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make a function's errors about a file, or a name in it, `compatible`."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return function(*args, **kwargs)
        except (FormatError, KeyError, OSError) as error:
            if type(error) not in _KINDS:
                raise
            raise compatible(error).with_traceback(error.__traceback__) from None

    return call


def _arguments(error: Exception) -> tuple[object, ...]:
    filename = getattr(error, "filename", None)
    return error.args if filename is None else (*error.args, filename)


def _rebuild(kind: type, args: tuple[object, ...]) -> Exception:
    return _joined(kind)(*args)


@functools.cache
def _joined(kind: type) -> type[Exception]:
    if not find_spec("safetensors"):
        return kind
    from safetensors import SafetensorError

    # Pickle would look for the class by its name.
    members = {
        "__module__": kind.__module__,
        "__reduce__": lambda it: (_rebuild, (kind, _arguments(it))),
    }
    return type(kind.__name__, (kind, SafetensorError), members)
