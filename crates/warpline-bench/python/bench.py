#!/usr/bin/env python3
"""Times the Python package beside PyTorch, CuPy, nvmath-python and other loaders, on a GPU.

    bench.py [CASE-PREFIX...] [--runs N] [--json]

It needs warpline and torch. The baselines also use cupy, nvmath-python, scikit-learn, safetensors,
fastsafetensors, instanttensor and transformers, and a note names any that is left out. All take turns in
one process, first once to warm up and to have their results checked. Times are medians, and each
ends when the GPU is idle.
"""

import argparse
import gc
import json
import statistics
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import linear_algebra
import llama
import loading
import peers
import small_tasks
import torch
import warpline
from race import OURS, Times

# Each with the most that our time may be of the fastest baseline's.
CASES: dict[str, tuple[Callable[[int], Times], float | None]] = {
    "python/solve-32768": (partial(linear_algebra.cholesky_solve, 32_768), 0.30),
    "python/lu-32768": (partial(linear_algebra.solve, 32_768), 0.42),
    "python/lstsq": (partial(linear_algebra.lstsq, 1_048_576, 512), 0.20),
    "python/eigh": (partial(linear_algebra.eigh, (), 8192), 0.65),
    "python/svd": (partial(linear_algebra.svd, 4096), 0.50),
    "python/stack-solve": (partial(linear_algebra.stack_solve, 100_000, 32), 0.30),
    "python/stack-eigh": (partial(linear_algebra.eigh, (200,), 128), 0.25),
    "python/resident-solve": (partial(linear_algebra.resident_solve, 16_384), 1.0),
    **{
        f"python/small-{name}-{n}": (partial(linear_algebra.small, name, n), 1.5)
        for name in ("solve", "matmul")
        for n in (8, 64)
    },
    "python/sklearn": (partial(linear_algebra.kernel_ridge, 30_000), None),
    "python/load-large": (partial(loading.load, loading.LARGE), 1.0),
    "python/load-small": (partial(loading.load, loading.SMALL), 0.25),
    "python/load-cold": (loading.load_cold, 1.0),
    "python/load-cpu-large": (partial(loading.load_on_cpu, loading.LARGE), 1.0),
    "python/load-cpu-small": (partial(loading.load_on_cpu, loading.SMALL), 1.0),
    "python/get-tensor-large": (partial(loading.one_by_one, loading.LARGE), None),
    "python/get-tensor-small": (partial(loading.one_by_one, loading.SMALL), None),
    "python/from-pretrained": (llama.from_pretrained, 0.35),
    "python/load-slices": (llama.load_slices, 0.35),
    "python/load-into": (llama.load_into, 1.4),
    "python/save": (loading.save, 0.35),
    "python/chain": (partial(small_tasks.chain, 100_000), 0.5),
}


def row_of(case: str, times: Times) -> dict[str, Any]:
    medians = {name: statistics.median(each) for name, each in times.items()}
    ours = medians.pop(OURS)
    if not medians:
        raise RuntimeError(f"no baseline ran, and {OURS} took {ours:.3f} s")
    baseline = min(medians, key=medians.__getitem__)
    row = {"case": case, "seconds": ours, "baseline": baseline}
    return row | {"baseline_seconds": medians[baseline], "runs": times}


def show(row: dict[str, Any], target: float | None) -> None:
    ratio = row["seconds"] / row["baseline_seconds"]
    goal = "" if target is None else f" (target {target})"
    print(f"{row['case']}: {ratio:.3f} of {row['baseline']}{goal}")
    scale, unit = (1e3, "ms") if row["seconds"] > 1e-3 else (1e6, "µs")
    for name, each in row["runs"].items():
        spread = f"{scale * min(each):.1f} to {scale * max(each):.1f}" if each[1:] else "one run"
        print(f"  {name:<22}{scale * statistics.median(each):8.1f} {unit}  ({spread})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="CASE-PREFIX")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    # The collection before each run need not visit what the imports made.
    gc.freeze()
    rows, failed = [], []
    for case, (measure, target) in CASES.items():
        if not case.startswith(tuple(options.prefixes)):
            continue
        torch.manual_seed(1)
        try:
            rows.append(row_of(case, measure(options.runs)))
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            failed.append(case)
        else:
            if not options.json:
                show(rows[-1], target)
        gc.collect()
        peers.empty_caches()
        warpline.empty_cache()
    if options.json:
        print(json.dumps(rows))
    if failed:
        sys.exit(f"error: {', '.join(failed)} failed")


if __name__ == "__main__":
    main()
