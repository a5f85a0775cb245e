"""The annotations that say what a task does with a parameter.

To a type checker they are `Any`, since the caller passes `Data` and the body gets an array.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, get_args


@dataclass(frozen=True)
class Mode:
    name: str


Read: TypeAlias = Annotated[Any, Mode("Read")]
"""The task only reads the data."""

Write: TypeAlias = Annotated[Any, Mode("Write")]
"""The task sets every element, and finds arbitrary values there."""

Update: TypeAlias = Annotated[Any, Mode("Update")]
"""The task reads and writes the data."""

Commute: TypeAlias = Annotated[Any, Mode("Commute")]
"""As `Update`, and consecutive such tasks run one at a time in any order."""

Sum: TypeAlias = Annotated[Any, Mode("Sum")]
"""The task only adds to the data. Such tasks run at the same time, on partial sums."""

Min: TypeAlias = Annotated[Any, Mode("Min")]
"""As `Sum`, for the least value. NaN is ignored."""

Max: TypeAlias = Annotated[Any, Mode("Max")]
"""As `Sum`, for the greatest value. NaN is ignored."""


def mode_of(annotation: object) -> str | None:
    """Return the name of the mode in an annotation, also in `list[Read]` or `Read | None`."""
    if isinstance(annotation, Mode):
        return annotation.name
    modes = sorted(filter(None, set(map(mode_of, get_args(annotation)))))
    if len(modes) > 1:
        raise TypeError(f"a parameter has one mode, not {' and '.join(modes)}: use one for each")
    return modes[0] if modes else None


def modes_of(function: Callable[..., object]) -> dict[str, str | None]:
    """Return the mode of each parameter, or `None` for a plain value."""
    names = getattr(inspect.unwrap(function), "__globals__", {})

    def evaluate(annotation: object) -> object:
        if not isinstance(annotation, str):
            return annotation
        try:
            return eval(annotation, names)
        # Such as a type that is imported only for checking. Passing it data is then an error.
        except (NameError, AttributeError, TypeError):
            return None

    parameters = inspect.signature(function).parameters.items()
    return {name: mode_of(evaluate(each.annotation)) for name, each in parameters}
