"""Arguments that are not data, as they were at the call."""

from typing import Any, NoReturn

import numpy as np


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError(
        "a body's lists and dicts are copies, so a change would be lost: write data in place, as "
        "in `ys[i][...] = `, and work on a copy() of anything else"
    )


class FixedList(list[Any]):
    """A list that cannot be changed."""

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __delitem__ = __iadd__ = __imul__ = _refuse

    def __setitem__(self, key: Any, value: Any) -> None:
        # `ys[i] += x` stores the same array again.
        if self[key] is not value:
            _refuse()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class FixedDict(dict[Any, Any]):
    """A dict that cannot be changed."""

    update = setdefault = pop = popitem = clear = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def snapshot(value: Any) -> Any:
    """Return a read-only copy of NumPy's arrays, and of the tuples, lists and dicts around them.

    The caller may change them before the body runs, and would never see the body's changes.
    """
    kind = type(value)
    if isinstance(value, np.ndarray):
        value = value.copy("K")
        value.flags.writeable = False
    elif kind is list:
        return FixedList(map(snapshot, value))
    elif kind is dict:
        return FixedDict({key: snapshot(each) for key, each in value.items()})
    elif kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return getattr(kind, "_make", tuple)(map(snapshot, value))
    return value
