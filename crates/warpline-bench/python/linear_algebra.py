"""The cases of linear algebra, in f64. A random vector probes each decomposition."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import warpline
import warpline.linalg
from numpy.typing import NDArray
from peers import cupy, nvmath_solve, pytorch
from race import GPU, OURS, Times, left_out_on_error, race

Floats = NDArray[np.floating[Any]]
Functions = dict[str, Callable[..., Any]]

SOLVERS: Functions = {
    OURS: warpline.linalg.solve,
    "PyTorch": pytorch(torch.linalg.solve),
    "CuPy": cupy("solve"),
    "nvmath-python": nvmath_solve,
}


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.float64, device=GPU)


def on_host(tensor: torch.Tensor) -> Floats:
    """A copy in NumPy's own memory."""
    array = np.empty(tensor.shape)
    torch.from_numpy(array).copy_(tensor)
    return array


def random(*shape: int) -> Floats:
    array = on_host(normal(*shape))
    torch.cuda.empty_cache()
    return array


def agree(x: Any, y: Any) -> bool:
    return bool(np.linalg.norm(x - y) < 1e-10 * np.linalg.norm(y))


def solves(a: Any, b: Any, x: Any) -> bool:
    """Whether the backward error is small, for matrices of standard normal values."""
    return bool(abs(a @ x - b).max() < 1e-12 * a.shape[-1] * abs(x).max())


def cholesky_solve(n: int, runs: int) -> Times:
    # Its condition number is about 40,000.
    factor = normal(n, n)
    product = factor @ factor.T / n
    product.diagonal().add_(1e-4)
    a, b, norm = on_host(product), random(n), float(torch.linalg.norm(product))
    del factor, product
    torch.cuda.empty_cache()

    def by_cholesky(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.cholesky_solve(b[:, None], torch.linalg.cholesky(a))[:, 0]

    def check(x: Floats) -> bool:
        return bool(np.linalg.norm(a @ x - b) < 1e-14 * norm * np.linalg.norm(x))

    return race({OURS: warpline.solve, "PyTorch": pytorch(by_cholesky)}, check, runs, (a, b))


def solve(n: int, runs: int) -> Times:
    a, b = random(n, n), random(n)
    return race(SOLVERS, partial(solves, a, b), runs, (a, b))


def stack_solve(count: int, n: int, runs: int) -> Times:
    a, b = random(count, n, n), random(count, n, 1)
    return race(SOLVERS, partial(solves, a, b), runs, (a, b))


def resident_solve(n: int, runs: int) -> Times:
    a, b = normal(n, n), normal(n)
    contenders = {OURS: warpline.linalg.solve, "PyTorch": torch.linalg.solve}
    return race(contenders, partial(solves, a, b), runs, (a, b))


def lstsq(m: int, n: int, runs: int) -> Times:
    a, b = random(m, n), random(m, 1)
    contenders: Functions = {
        OURS: warpline.linalg.lstsq,
        "PyTorch": pytorch(torch.linalg.lstsq),
        "CuPy": cupy("lstsq", rcond=None),
    }
    moments = a.T @ b

    def check(result: tuple[Floats, ...]) -> bool:
        return agree(a.T @ (a @ result[0]), moments)

    return race(contenders, check, runs, (a, b))


def eigh(stack: tuple[int, ...], n: int, runs: int) -> Times:
    g = normal(*stack, n, n)
    a, z = on_host(g + g.mT), random(*stack, n, 1)
    contenders: Functions = {
        OURS: warpline.linalg.eigh,
        "PyTorch": pytorch(torch.linalg.eigh),
        "CuPy": cupy("eigh"),
    }

    def check(result: tuple[Floats, ...]) -> bool:
        w, v = result
        y = v @ z
        return agree(a @ y, v @ (w[..., None] * z)) and agree(v.swapaxes(-1, -2) @ y, z)

    return race(contenders, check, runs, (a,))


def svd(n: int, runs: int) -> Times:
    a, z = random(n, n), random(n)
    contenders: Functions = {
        OURS: warpline.linalg.svd,
        "PyTorch": pytorch(torch.linalg.svd),
        "PyTorch, gesvd": pytorch(partial(torch.linalg.svd, driver="gesvd")),
        "CuPy": cupy("svd"),
    }

    def check(result: tuple[Floats, ...]) -> bool:
        u, s, vt = result
        is_orthogonal = agree(u.T @ (u @ z), z) and agree(vt.T @ (vt @ z), z)
        return is_orthogonal and agree(u @ (s * (vt @ z)), a @ z)

    return race(contenders, check, runs, (a,))


def small(name: str, n: int, runs: int) -> Times:
    """The time of one call, from turns of a thousand. It needs no GPU."""
    rng, calls = np.random.default_rng(1), 1000
    a, b = rng.standard_normal((n, n)), rng.standard_normal(n if name == "solve" else (n, n))
    numpy: Any = np.linalg.solve if name == "solve" else np.matmul

    def repeat(function: Any) -> Any:
        for _ in range(calls):
            result = function(a, b)
        return result

    functions = {OURS: getattr(warpline.linalg, name), "NumPy": numpy}
    contenders = {who: partial(repeat, function) for who, function in functions.items()}
    times = race(contenders, partial(agree, numpy(a, b)), 5 * runs)
    return {who: [turn / calls for turn in turns] for who, turns in times.items()}


def kernel_ridge(points: int, _runs: int) -> Times:
    """The time of `fit`, in one new process each. Ours includes the start of CUDA."""
    script, found = Path(__file__).with_name("kernel_ridge.py"), {}
    for name, runner in {OURS: ["-m", "warpline", "--report"], "scikit-learn": []}.items():
        with left_out_on_error(name):
            command = [sys.executable, *runner, str(script), str(points)]
            found[name] = json.loads(subprocess.check_output(command))
    for each in found.values():
        if not np.allclose(found[OURS]["predictions"], each["predictions"], rtol=0, atol=1e-8):
            raise ArithmeticError("the predictions differ")
    return {name: [each["seconds"]] for name, each in found.items()}
