"""The cases that load a safetensors file. Other loaders are imported only when they run."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
import warpline.torch
from race import GPU, OURS, Times, race

Tensors = dict[str, torch.Tensor]


@contextmanager
def random_file(shapes: list[tuple[int, int]]) -> Iterator[tuple[str, torch.Tensor, list[str]]]:
    """A file of F16 tensors in memory, its data on the GPU, and the names in that order."""
    header, end = {}, 0
    for index, (rows, cols) in enumerate(shapes):
        offsets = [end, end := end + 2 * rows * cols]
        name = f"model.layers.{index // 256}.experts.{index % 256}.weight"
        header[name] = {"dtype": "F16", "shape": [rows, cols], "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    data = torch.randint(256, (end,), dtype=torch.uint8, device=GPU)
    folder = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.NamedTemporaryFile(suffix=".safetensors", dir=folder) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        data.cpu().numpy().tofile(file)
        file.flush()
        yield file.name, data, list(header)


def with_fastsafetensors(path: str) -> Tensors:
    import fastsafetensors

    with fastsafetensors.fastsafe_open(path, device=GPU, nogds=True) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def with_instanttensor(path: str) -> Tensors:
    import instanttensor

    with instanttensor.safe_open(path, framework="pt", device=0) as file:
        return dict(file.tensors())


def load(shapes: list[tuple[int, int]], runs: int) -> Times:
    import safetensors.torch

    with random_file(shapes) as (path, data, names):

        def check(tensors: Tensors) -> bool:
            found = [tensors[name] for name in names]
            joined = torch.cat([tensor.reshape(-1) for tensor in found]).view(torch.uint8)
            return [tensor.shape for tensor in found] == shapes and torch.equal(joined, data)

        contenders = {
            OURS: partial(warpline.torch.load_file, path, GPU),
            "safetensors": partial(safetensors.torch.load_file, path, GPU),
            "safetensors, pread": partial(safetensors.torch.load_file, path, GPU, backend="pread"),
            "fastsafetensors": partial(with_fastsafetensors, path),
            "InstantTensor": partial(with_instanttensor, path),
        }
        return race(contenders, check, runs)


def load_large(runs: int) -> Times:
    return load([(4096, 4096)] * 128, runs)


def load_small(runs: int) -> Times:
    """Sizes differ, so that few tensors end on a round address."""
    return load([(int(n), 44) for n in np.random.default_rng(2).integers(32, 65, 106_702)], runs)
