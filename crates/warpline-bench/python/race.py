"""Contenders that take turns at one job."""

import gc
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

T = TypeVar("T")
Times = dict[str, list[float]]

OURS = "warpline"
GPU = "cuda:0"

# A baseline runs once if that takes over so many seconds, and so many times the fastest baseline's.
SLOW, FAR_BEHIND = 3.0, 1.5


def race(
    contenders: Mapping[str, Callable[..., T]],
    check: Callable[[T], bool],
    runs: int,
    operands: tuple[Any, ...] = (),
    rehearsal: tuple[Any, ...] | None = None,
) -> Times:
    """Return each contender's times for the operands, after one run whose result is checked.

    The small operands of a `rehearsal` go first, so that loading libraries makes no baseline look
    slow enough to be run only once.
    """
    first = {}
    for name, contender in contenders.items():
        with left_out_on_error(name):
            if rehearsal is not None:
                contender(*rehearsal)
            seconds, result = timed(contender, operands)
            if not check(result):
                raise ArithmeticError(f"{name} gave a wrong result")
            first[name] = seconds
            del result
    times: Times = {name: [] for name in first}
    for name in first.keys() - {OURS}:
        fastest = min(first[each] for each in first if each != OURS)
        if rehearsal is not None and first[name] > max(SLOW, FAR_BEHIND * fastest):
            times[name].append(first[name])
    close = [name for name in times if not times[name]]
    for _ in range(runs):
        for name in close:
            times[name].append(timed(contenders[name], operands)[0])
    return times


@contextmanager
def left_out_on_error(name: str) -> Iterator[None]:
    """Go on without a baseline that is not installed, fails or is wrong, and say so."""
    try:
        yield
    except Exception as error:
        if name == OURS:
            raise
        print(f"note: {name} is left out: {type(error).__name__}: {error}", file=sys.stderr)


def timed(contender: Callable[..., T], operands: tuple[Any, ...]) -> tuple[float, T]:
    gc.collect()
    wait_for_gpu()
    began = time.perf_counter()
    result = contender(*operands)
    wait_for_gpu()
    return time.perf_counter() - began, result


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
