"""`load_file` and `load` of `warpline.torch`, against those of `safetensors.torch`."""

import fcntl
import inspect
import io
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.torch
import torch
import warpline
import warpline.torch
from stored import TYPES, assert_same, bytes_of
from warpline.torch import load, load_file

# Published models, which are not part of the repository.
MODELS = [Path(path) for path in os.environ.get("WARPLINE_MODELS", "").split(":") if path]


@pytest.fixture
def file(tmp_path):
    tensors = {}
    for name in TYPES:
        dtype = getattr(torch, name)
        data = torch.randint(2 if name == "bool" else 256, (3, 5 * dtype.itemsize))
        values = data.to(torch.uint8).view(dtype)
        tensors |= {name: values, f"{name}.empty": torch.empty(0, 4, dtype=dtype)}
        if "x2" not in name:
            tensors[f"{name}.scalar"] = values[1, 1].clone()
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", ["load_file", "load", "load_model", "save_file", "save_model"])
def test_the_signature_is_that_of_safetensors(name):
    modules = warpline.torch, safetensors.torch
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in modules)
    outline = [[(p.name, p.kind, p.default) for p in each.values()] for each in (ours, theirs)]
    assert outline[0] == outline[1]


def test_every_type_and_shape_is_as_safetensors_gives_it(torch_device, file):
    assert_same(load_file(file, torch_device), safetensors.torch.load_file(file, torch_device))


def test_a_device_may_be_named_in_any_of_pytorchs_ways(torch_device, file):
    expected = safetensors.torch.load_file(file, torch_device)
    others = ["cpu:0", None] if torch_device == "cpu" else [0, "cuda"]
    for device in [torch.device(torch_device), *others]:
        assert_same(load_file(str(file), device=device, backend="pread"), expected)
    assert {tensor.device.type for tensor in load_file(file, "meta").values()} == {"meta"}


def test_the_contents_of_a_file_load_like_the_file(file):
    data = file.read_bytes()
    assert_same(load(data), safetensors.torch.load_file(file))
    with pytest.raises(safetensors.SafetensorError, match="<bytes>.*cut off"):
        load(data[:-1])
    with pytest.raises(TypeError, match="load_file takes a path"):
        load(file)


def test_tensors_on_the_cpu_are_mapped_unless_they_are_to_be_read(tmp_path):
    safetensors.torch.save_file({"x": torch.ones(100_000)}, path := tmp_path / "mapped")
    with path.open() as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            pytest.skip("this file system has no leases")
    for backend in ("pread", "mmap"):
        loaded = load_file(path, backend=backend)
        assert (str(path) in Path("/proc/self/maps").read_text()) == (backend == "mmap")
        assert loaded["x"].sum() == 100_000
    del loaded
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_a_file_that_does_not_align_its_tensors_gives_the_same_products(tmp_path):
    x, header = (
        torch.randn(300, 300),
        b'{"x":{"dtype":"F32","shape":[300,300],"data_offsets":[0,360000]}}',
    )
    assert len(header) % 2
    (tmp_path / "x").write_bytes(len(header).to_bytes(8, "little") + header + bytes_of(x))
    found = load_file(tmp_path / "x")["x"]
    torch.testing.assert_close(found @ found.add_(1).T, (x + 1) @ (x + 1).T)


def test_a_module_trains_and_saves_its_loaded_weights(torch_device, tmp_path):
    def network():
        return torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(40)))

    path, loaded, original = tmp_path / "net", network(), network().to(torch_device)
    safetensors.torch.save_file(original.state_dict(), path)
    loaded.load_state_dict(load_file(path, torch_device), assign=True)
    for each in (loaded, original):
        each(torch.ones(4, device=torch_device)).sum().backward()
        torch.optim.SGD(each.parameters(), lr=0.1).step()
    expected = dict(original.state_dict())
    safetensors.torch.save_file(loaded.state_dict(), path)
    assert_same(dict(sorted(load_file(path, torch_device).items())), dict(sorted(expected.items())))
    torch.save(loaded.state_dict(), pickled := io.BytesIO())
    assert_same(dict(torch.load(io.BytesIO(pickled.getvalue()))), expected)


def test_handlers_written_for_safetensors_still_catch(file):
    with pytest.raises(FileNotFoundError):
        load_file(file.with_name("absent"))
    file.write_bytes(file.read_bytes()[:-1])
    for error in (safetensors.SafetensorError, warpline.FormatError):
        with pytest.raises(error, match="model.safetensors.*cut off"):
            load_file(file)


def test_a_type_that_pytorch_lacks_is_named(tmp_path):
    header = b'{"x":{"dtype":"F6_E2M3","shape":[4],"data_offsets":[0,3]}}'
    (tmp_path / "six").write_bytes(len(header).to_bytes(8, "little") + header + b"\1\2\3")
    with pytest.raises(warpline.FormatError, match="six, tensor 'x'.*float6_e2m3fn"):
        load_file(tmp_path / "six")


@pytest.mark.cuda
def test_pytorchs_cache_is_emptied_before_memory_runs_out(tmp_path):
    safetensors.torch.save_file({"x": torch.ones(1 << 28, dtype=torch.int8)}, tmp_path / "x")
    load_file(tmp_path / "x", "cuda")
    warpline.empty_cache()
    torch.cuda.empty_cache()
    hog = torch.empty(torch.cuda.mem_get_info()[0] - (128 << 20), dtype=torch.uint8, device="cuda")
    with pytest.raises(torch.cuda.OutOfMemoryError, match="no room"):
        load_file(tmp_path / "x", "cuda")
    del hog
    assert load_file(tmp_path / "x", "cuda")["x"].min() == 1


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.name)
def test_a_published_model_reaches_each_framework_unchanged(torch_device, model):
    expected = safetensors.torch.load_file(model, torch_device)
    assert_same(load_file(model, torch_device), expected)
    consumers = [lambda tensor: np.asarray(jax.numpy.from_dlpack(tensor))]
    if torch_device != "cpu":
        import cupy

        consumers.append(lambda tensor: cupy.from_dlpack(tensor).get())
    with jax.enable_x64():
        for name, tensor in warpline.load(model, torch_device).items():
            for array in (consume(tensor) for consume in consumers):
                assert f"torch.{array.dtype}" == str(expected[name].dtype), name
                assert array.shape == expected[name].shape, name
                assert array.tobytes() == bytes_of(expected[name]), name
