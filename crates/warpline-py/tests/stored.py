"""What the tests of loading and saving share."""

import torch
from warpline._runtimes import runtime

TYPES = ["bool", "complex64", "bfloat16", "float16", "float32", "float64", "float4_e2m1fn_x2"]
TYPES += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def noise(shape, name):
    """Random bits, as a tensor of the type with this name."""
    dtype = getattr(torch, name)
    data = torch.randint(2 if name == "bool" else 256, (*shape, dtype.itemsize), dtype=torch.uint8)
    return data.view(dtype).view(shape)


def bytes_of(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return flat.view(torch.uint8).numpy().tobytes()


def assert_same(ours, theirs):
    assert (type(ours), list(ours)) == (dict, list(theirs))
    for name, expected in theirs.items():
        found = ours[name]
        for aspect in ("dtype", "shape", "device", "requires_grad"):
            assert getattr(found, aspect) == getattr(expected, aspect), (name, aspect)
        assert found.is_contiguous()
        assert found.is_meta or not found.numel() or bytes_of(found) == bytes_of(expected), name


def sent_by(job):
    """The bytes that Warpline sends to the first GPU during a job."""
    gpu = runtime("cuda:0", None, None)
    before = gpu.bytes_to_device()
    job()
    return gpu.bytes_to_device() - before
