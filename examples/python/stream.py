#!/usr/bin/env python3
"""Streams an array through PyTorch operations, on a GPU whose budget holds a quarter of it.

    stream.py [DEVICE [MIB]]

It passes each row through a layer, in place, and sums the Gram matrix of the results. The runtime
uploads the next chunks and downloads the last ones while the operations run.
"""

import sys

import numpy as np
import torch
from warpline.tasks import Read, Runtime, Sum, Update, task

FEATURES, CHUNKS = 256, 32


@task(views="torch")
def transform(weights: Read, rows: Update, gram: Sum) -> None:
    torch.tanh(rows @ weights, out=rows)
    gram += rows.T @ rows


def main() -> None:
    device = sys.argv[1] if sys.argv[1:] else "auto"
    size = (int(sys.argv[2]) if sys.argv[2:] else 64) << 20
    rng, count = np.random.default_rng(1), size // (4 * FEATURES)
    samples = rng.standard_normal((count, FEATURES), np.float32)
    layer = rng.standard_normal((FEATURES, FEATURES), np.float32) / 16
    expected = np.tanh(samples @ layer)

    with Runtime(device, device_memory=size // 4) as rt:
        weights, gram = rt.array(layer), rt.zeros((FEATURES, FEATURES), np.float32)
        with rt.borrow(samples) as everything:
            for rows in everything.chunks(count // CHUNKS):
                transform(weights, rows, gram)

    sent = rt.stats()["bytes_to_device"] >> 20
    print(f"{size >> 20} MiB on {rt.device}: {sent} MiB uploaded, within {size >> 22} MiB")
    is_right = np.allclose(samples, expected, atol=1e-4)
    if not (is_right and np.allclose(gram, expected.T @ expected, atol=1e-4 * count)):
        sys.exit("error: the result is wrong")


if __name__ == "__main__":
    main()
