"""Many small kernels as tasks, beside a loop that only launches them."""

from pathlib import Path
from typing import Any

import numpy as np
from race import GPU, OURS, Times, race
from warpline.tasks import Kernel, Runtime

SOURCE = Path(__file__).parents[1] / "src/small_tasks/regular.cu"


def chain(tasks: int, runs: int) -> Times:
    """Each kernel is one warp, and depends on the one before."""
    import cupy

    source, start = SOURCE.read_text(), np.random.default_rng(1).integers(0, 2**32, 32, np.uint32)
    expected = start.copy()
    for step in range(tasks):
        expected = 3 * expected + np.uint32(step)

    rt, kernel = Runtime(GPU), Kernel(source, "chain")
    raw, stream = cupy.RawKernel(source, "chain"), cupy.cuda.Stream(non_blocking=True)
    ours, theirs = rt.array(start), cupy.asarray(start)
    cupy.cuda.Device().synchronize()
    # CuPy needs NumPy's scalars for 32 bits. Making them is left out of its time.
    steps = list(np.arange(tasks, dtype=np.uint32))

    def as_tasks() -> Any:
        for step in range(tasks):
            kernel((1,), (32,), (ours, step))
        rt.wait()
        return ours.numpy

    def as_launches() -> Any:
        with stream:
            for step in steps:
                raw((1,), (32,), (theirs, step))
        stream.synchronize()
        return theirs.get

    contenders = {OURS: as_tasks, "CuPy RawKernel": as_launches}
    times = race(contenders, lambda read: np.array_equal(read(), expected), runs)
    if not np.array_equal(ours.numpy(), theirs.get()):
        raise ArithmeticError("the timed runs gave different results")
    return times
