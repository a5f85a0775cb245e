"""A body's exception on its way to a wait. The compiled half calls these."""

import copy
import traceback
from contextlib import suppress


def release(error: BaseException) -> None:
    """Take a body's views out of its exception, which outlives their memory."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        traceback.clear_frames(each.__traceback__)
        if any(hasattr(value, "__dlpack__") for value in each.args):
            each.args = tuple(str(it) if hasattr(it, "__dlpack__") else it for it in each.args)
        if isinstance(each, AttributeError):
            each.obj = None
        pending += [each.__cause__, each.__context__, *getattr(each, "exceptions", ())]


def from_message(error: BaseException) -> BaseException:
    """Return an exception with the same text and traceback, and none of the objects."""
    kind, message = type(error), str(error)
    plain: BaseException = RuntimeError(f"{kind.__name__}: {message}")
    # Other classes may need their fields.
    if kind.__module__ == "builtins":
        with suppress(TypeError):
            plain = kind(message)
    if cause := error.__cause__:
        plain.__cause__ = RuntimeError(f"{type(cause).__name__}: {cause}")
    return plain.with_traceback(error.__traceback__)


def for_wait(error: BaseException, task: str) -> BaseException:
    """Return the exception that one wait raises.

    It is a copy if possible. Raising adds the caller's frames to an exception, and the collector
    cannot free those while the runtime keeps it.
    """
    try:
        again = copy.copy(error)
        if type(again) is not type(error) or str(again) != str(error):
            again = error
    except Exception:  # noqa: BLE001
        again = error
    again.__cause__, again.__context__ = error.__cause__, error.__context__
    again.__suppress_context__ = error.__suppress_context__
    note, notes = f"It was raised in the task `{task}`.", getattr(error, "__notes__", [])
    vars(again)["__notes__"] = notes if note in notes else [*notes, note]
    return again.with_traceback(error.__traceback__)
