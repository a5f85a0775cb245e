"""The cases that load or save one safetensors file. Other loaders are imported only when they run."""

import json
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import warpline.torch
from race import GPU, OURS, Times, race

Tensors = dict[str, torch.Tensor]

TMPFS = "/dev/shm" if Path("/dev/shm").is_dir() else None
DISK = "/var/tmp"

LARGE = [(4096, 4096)] * 128
# Sizes differ, so that few tensors end on a round address.
SMALL = [(int(n), 44) for n in np.random.default_rng(2).integers(32, 65, 106_702)]

Shapes = list[tuple[int, int]]


@contextmanager
def random_file(
    shapes: Shapes, folder: str | None = TMPFS
) -> Iterator[tuple[str, Callable[[Tensors], bool]]]:
    """A file of F16 tensors, and a check of what was loaded from it."""
    header, end = {}, 0
    for index, (rows, cols) in enumerate(shapes):
        offsets = [end, end := end + 2 * rows * cols]
        name = f"model.layers.{index // 256}.experts.{index % 256}.weight"
        header[name] = {"dtype": "F16", "shape": [rows, cols], "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    data = torch.randint(256, (end,), dtype=torch.uint8, device=GPU)

    def check(tensors: Tensors) -> bool:
        found = [tensors[name] for name in header]
        joined = torch.cat([tensor.reshape(-1) for tensor in found]).view(torch.uint8)
        return [tensor.shape for tensor in found] == shapes and torch.equal(joined.to(GPU), data)

    with tempfile.NamedTemporaryFile(suffix=".safetensors", dir=folder) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        data.cpu().numpy().tofile(file)
        file.flush()
        os.fsync(file.fileno())
        yield file.name, check


def with_fastsafetensors(path: str) -> Tensors:
    import fastsafetensors

    with fastsafetensors.fastsafe_open(path, device=GPU, nogds=True) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def with_instanttensor(path: str) -> Tensors:
    import instanttensor

    with instanttensor.safe_open(path, framework="pt", device=0) as file:
        return dict(file.tensors())


def with_prefetch(path: str) -> Tensors:
    """This needs safetensors 0.9."""
    import safetensors

    file: Any = safetensors.safe_open(path, "pt", GPU)
    with file, file.prefetch() as loader:
        return dict(loader)


def loaders(path: str) -> dict[str, Callable[[], Tensors]]:
    import safetensors.torch

    return {
        OURS: partial(warpline.torch.load_file, path, GPU),
        "safetensors": partial(safetensors.torch.load_file, path, GPU),
        "safetensors, pread": partial(safetensors.torch.load_file, path, GPU, backend="pread"),
        "safetensors, prefetch": partial(with_prefetch, path),
        "fastsafetensors": partial(with_fastsafetensors, path),
        "InstantTensor": partial(with_instanttensor, path),
    }


def load(shapes: Shapes, runs: int) -> Times:
    with random_file(shapes) as (path, check):
        return race(loaders(path), check, runs)


def load_cold(runs: int) -> Times:
    with random_file(LARGE, DISK) as (path, check), open(path, "rb") as file:
        drop = partial(os.posix_fadvise, file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return race(loaders(path), check, runs, prepare=drop)


def one_by_one(shapes: Shapes, runs: int) -> Times:
    """Asks for the tensors in a random order."""
    import safetensors

    def ask(safe_open: Any, path: str, names: list[str]) -> Tensors:
        with safe_open(path, "pt", GPU) as file:
            return {name: file.get_tensor(name) for name in names}

    with random_file(shapes) as (path, check):
        names = warpline.safe_open(path, "pt").keys()
        random.Random(1).shuffle(names)
        openers = {OURS: warpline.safe_open, "safetensors": safetensors.safe_open}
        contenders = {name: partial(ask, safe_open) for name, safe_open in openers.items()}
        return race(contenders, check, runs, (path, names))


def load_on_cpu(shapes: Shapes, runs: int) -> Times:
    """Reads a value of every page, since a mapping costs nothing before that."""
    import safetensors.torch

    def use(load_file: Callable[[str], Tensors], path: str) -> Tensors:
        tensors = load_file(path)
        for tensor in tensors.values():
            tensor.view(-1)[::2048].clone()
        return tensors

    with random_file(shapes) as (path, check):
        contenders = {
            OURS: partial(use, warpline.torch.load_file),
            "safetensors": partial(use, safetensors.torch.load_file),
        }
        return race(contenders, check, runs, (path,))


def save(runs: int) -> Times:
    import safetensors.torch

    tensors = {str(n): torch.randn(shape, device=GPU).half() for n, shape in enumerate(LARGE)}
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        path = Path(folder, "model.safetensors")

        def check(_: None) -> bool:
            found = safetensors.torch.load_file(path, GPU)
            return all(torch.equal(found[name], tensor) for name, tensor in tensors.items())

        contenders = {OURS: warpline.torch.save_file, "safetensors": safetensors.torch.save_file}
        return race(contenders, check, runs, (tensors, path), partial(path.unlink, missing_ok=True))
