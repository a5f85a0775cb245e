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


def race(
    contenders: Mapping[str, Callable[..., T]],
    check: Callable[[T], bool],
    runs: int,
    operands: tuple[Any, ...] = (),
    prepare: Callable[[], object] = lambda: None,
) -> Times:
    """Return each contender's times for the operands, after one run whose result is checked.

    `prepare` is called before each run, and is not timed.
    """
    times: Times = {}
    for name, contender in contenders.items():
        with left_out_on_error(name):
            prepare()
            if not check(contender(*operands)):
                raise ArithmeticError(f"{name} gave a wrong result")
            times[name] = []
    for _ in range(runs):
        for name, own in times.items():
            gc.collect()
            prepare()
            own.append(timed(contenders[name], operands))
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


def timed(contender: Callable[..., T], operands: tuple[Any, ...]) -> float:
    wait_for_gpu()
    began = time.perf_counter()
    result = contender(*operands)
    wait_for_gpu()
    seconds = time.perf_counter() - began
    del result
    return seconds


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
