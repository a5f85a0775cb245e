"""Refusing `y = ...` for an output `y`, which would leave the data as it was."""

import dis
import inspect
from collections.abc import Callable, Collection, Iterator
from functools import partial
from types import CodeType


def names_at(function: Callable[..., object], positions: Collection[int]) -> list[str]:
    """Return the names of the parameters that take the arguments at these positions."""
    try:
        parameters = inspect.signature(function).parameters.values()
    # A built-in function may have no signature.
    except ValueError:
        return []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [name for position, name in enumerate(names) if position in positions]


def check_writes_in_place(
    function: Callable[..., object], outputs: Collection[str], library: str = "numpy"
) -> None:
    """Raise `TypeError` if the function assigns to one of these parameters."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    for each in (function, type(function).__call__):
        if outputs and isinstance(code := getattr(each, "__code__", None), CodeType):
            _check(code, outputs, library)


def _check(code: CodeType, outputs: Collection[str], library: str) -> None:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _check(inner, [name for name in outputs if name in inner.co_freevars], library)
    uses = list(_uses(code, library))
    for at, (use, name) in enumerate(uses):
        # In `for y in ys: y = y + 1` the sign is that nothing uses the new value.
        is_lost = (
            use == "assign" and ("loop", name) in uses[:at] and ("load", name) not in uses[at:]
        )
        if (use != "load" and name in outputs) or (is_lost and name != "_"):
            raise TypeError(
                f"`{code.co_name}` assigns to `{name}`, which does not change the data: write "
                f"`{name}[...] = `, or use another name"
            )


def _uses(code: CodeType, library: str) -> Iterator[tuple[str, str]]:
    """Yield "load", "loop" or "assign" with the variable, for each use but an in-place store."""
    store: str | None = "assign"
    for step in dis.get_instructions(code):
        if step.opname in ("EXTENDED_ARG", "UNPACK_SEQUENCE"):
            continue
        if "_FAST" in step.opname or step.opname.endswith(("_DEREF", "_CLOSURE")):
            # Since Python 3.13 one instruction may store two names, or store one and load another.
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            for index, name in enumerate(names):
                use = store if index < step.opname.count("STORE") else "load"
                if use:
                    yield use, name
                store = "loop" if use == "loop" else "assign"
        elif step.opname.startswith("INPLACE_") or (
            step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        ):
            # Only NumPy is known to do `@=` in place.
            is_product = "MATRIX" in step.opname or step.argrepr == "@="
            store = "assign" if is_product and library != "numpy" else None
        else:
            store = "loop" if step.opname == "FOR_ITER" else "assign"
