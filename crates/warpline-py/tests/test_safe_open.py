"""`warpline.safe_open`, against `safetensors.safe_open`."""

import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import safetensors.torch
import torch
import warpline
from stored import TYPES, assert_same, noise, sent_by
from warpline._safetensors import read_ahead

BACKENDS = ["mmap", "pread"]


@pytest.fixture
def write(tmp_path):
    def save(tensors, metadata=None):
        safetensors.torch.save_file(tensors, tmp_path / "model.safetensors", metadata)
        return tmp_path / "model.safetensors"

    return save


def random_index(chance, shape):
    def item(length):
        if length and chance.random() < 0.2:
            return chance.randrange(-length, length)
        bounds = [chance.choice([None, chance.randint(-length - 2, length + 2)]) for _ in "ab"]
        return slice(*bounds, chance.choice([None, None, 1, 2, 3, 7, 10**6]))

    items = [item(length) for length in shape]
    start = chance.randint(0, len(shape))
    if chance.random() < 0.3:
        items[start : chance.randint(start, len(shape))] = [...]
    elif chance.random() < 0.3:
        del items[start:]
    if chance.random() < 0.2:
        items.insert(chance.randint(0, len(items)), None)
    return items[0] if len(items) == 1 else tuple(items)


@pytest.mark.parametrize("metadata", [None, {}, {"format": "pt", "é": "\n"}])
def test_a_file_is_described_as_by_safetensors(write, metadata):
    path = write({name: noise((2, 4), name) for name in TYPES}, metadata)
    with warpline.safe_open(path, "pt") as ours, safetensors.safe_open(path, "pt") as theirs:
        for question in ("keys", "offset_keys", "metadata"):
            assert getattr(ours, question)() == getattr(theirs, question)()
        for name in TYPES:
            found, expected = ours.get_slice(name), theirs.get_slice(name)
            assert found.get_shape() == expected.get_shape()
            assert found.get_dtype() == expected.get_dtype()


@pytest.mark.parametrize("backend", BACKENDS)
def test_tensors_of_every_type_and_size_are_those_of_safetensors(torch_device, write, backend):
    shapes = [(0, 2), (3, 2), (300, 500)]
    path = write({f"{name}{shape}": noise(shape, name) for name in TYPES for shape in shapes})
    expected = safetensors.torch.load_file(path, torch_device)
    with warpline.safe_open(path, "pt", torch_device, backend=backend) as file:
        assert_same({name: file.get_tensor(name) for name in expected}, expected)
        assert_same({name: file.get_slice(name)[...] for name in expected}, expected)
        assert_same(file.get_tensors(), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_slices_are_those_of_safetensors(torch_device, write, backend):
    shapes = [(), (70_001,), (700, 1100), (5, 40_000), (9, 0, 4), (17, 33, 65), (6, 5, 40, 3, 9)]
    types = ["uint8", "bfloat16", "float32", "int64"]
    path = write({f"{name}{shape}": noise(shape, name) for name in types for shape in shapes})
    ours = warpline.safe_open(path, "pt", torch_device, backend=backend)
    theirs, chance = safetensors.safe_open(path, "pt", torch_device), random.Random(5)
    for name in theirs.keys() * 25:
        index = random_index(chance, theirs.get_slice(name).get_shape())
        found, expected = ours.get_slice(name)[index], theirs.get_slice(name)[index]
        assert_same({str(index): found.contiguous()}, {str(index): expected.contiguous()})


@pytest.mark.parametrize("index", [[3, 1, 1], (slice(2), [0, 4]), torch.tensor([2, 0]), True, []])
def test_lists_and_masks_pick_what_they_do_in_pytorch(torch_device, write, index):
    tensor = torch.arange(20).view(4, 5)
    found = warpline.safe_open(write({"x": tensor}), "pt", torch_device).get_slice("x")[index]
    assert str(found.device) == torch_device
    assert torch.equal(found.cpu(), tensor[index])


@pytest.mark.parametrize("index", [4, -5, (0, 5), (0, 0, 0), (..., ...)])
def test_an_index_beyond_the_tensor_names_it(write, index):
    with pytest.raises(IndexError, match="'x'.*4, 5"):
        warpline.safe_open(write({"x": torch.ones(4, 5)}), "pt").get_slice("x")[index]


def test_four_bit_floats_are_sliced_by_whole_bytes_or_not_at_all(torch_device, write):
    tensor = noise((300, 400), "float4_e2m1fn_x2")
    stored = warpline.safe_open(write({"x": tensor}), "pt", torch_device).get_slice("x")
    expected = tensor.view(torch.uint8)[1::2, 3:9].contiguous().view(tensor.dtype)
    assert_same({"x": stored[1::2, 6:18]}, {"x": expected.to(torch_device)})
    for index in (np.s_[:, 1:5], np.s_[:, ::2], np.s_[:, :3], np.s_[:, 4]):
        with pytest.raises(ValueError, match="model.safetensors, tensor .x."):
            stored[index]


@pytest.mark.cuda
def test_a_slice_moves_only_its_own_bytes(write):
    stored = warpline.safe_open(write({"x": torch.ones(2048, 2048)}), "pt", 0).get_slice("x")
    for index in (np.s_[256:512], np.s_[:, 256:512], np.s_[::8], np.s_[:, ::8]):
        assert sent_by(lambda: stored[index]) == 2048 * 256 * 4  # noqa: B023


@pytest.mark.parametrize("framework", ["numpy", "flax"])
def test_other_frameworks_get_their_own_arrays(write, framework):
    path = write({"x": torch.randn(300, 40), "y": torch.arange(5, dtype=torch.int16)})
    ours, theirs = (each.safe_open(path, framework) for each in (warpline, safetensors))
    pairs = [(ours.get_tensors()[name], theirs.get_tensor(name)) for name in "xy"]
    pairs += [(ours.get_tensor("x"), theirs.get_tensor("x"))]
    pairs += [(ours.get_slice("x")[3:, 5:9], theirs.get_slice("x")[3:, 5:9])]
    pairs += [(ours.get_slice("x")[::-1, 2], theirs.get_tensor("x")[::-1, 2])]
    for found, expected in pairs:
        assert isinstance(found, np.ndarray if framework == "numpy" else jax.Array)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_change_to_one_result_shows_in_no_other(torch_device, write, size):
    path = write({name: torch.ones(size) for name in "abc"})
    file, before = warpline.safe_open(path, "pt", torch_device), path.read_bytes()
    for name in "abc" * 2:
        assert file.get_tensor(name).add_(1).max() == 2
        assert file.get_slice(name)[1:].add_(1).max() == 2
    assert path.read_bytes() == before


def many_small(write):
    tensors = {f"{n:04}": torch.full((200 + n % 7,), n) for n in range(3000)}
    return write(tensors), tensors


@pytest.mark.parametrize("order", [list, reversed, lambda names: sorted(names, key=hash)])
def test_small_tensors_come_in_few_loads_in_any_order(torch_device, write, monkeypatch, order):
    path, tensors = many_small(write)
    loads, load = [], read_ahead.ReadAhead.load
    monkeypatch.setattr(read_ahead.ReadAhead, "load", lambda *a: loads.append(1) or load(*a))
    with warpline.safe_open(path, "pt", torch_device) as file:
        for name in order(list(tensors)):
            assert torch.equal(file.get_tensor(name).cpu(), tensors[name])
    assert len(loads) < 30


def test_all_open_files_together_read_ahead_within_the_bound(torch_device, write, monkeypatch):
    path, tensors = many_small(write)
    monkeypatch.setattr(read_ahead, "MAX_HELD_BYTES", 1 << 20)
    files = [warpline.safe_open(path, "pt", torch_device) for _ in range(3)]
    for name in list(tensors)[::100]:
        for file in files:
            assert torch.equal(file.get_tensor(name).cpu(), tensors[name])
    held = [each for ahead in read_ahead._all for (each, _), _ in ahead._ready.values()]
    assert 1 << 19 < sum(each.nbytes for each in held) <= 1 << 20
    for file in files:
        file.__exit__(None, None, None)
    assert not any(ahead._ready for ahead in read_ahead._all)


def test_a_tensor_that_was_read_ahead_in_inference_mode_can_be_changed(torch_device, write):
    file = warpline.safe_open(many_small(write)[0], "pt", torch_device)
    with torch.inference_mode():
        file.get_tensor("0000"), file.get_tensor("0001")
    assert file.get_tensor("0002").add_(1).max() == 3


@pytest.mark.cuda
def test_a_tensor_that_was_read_ahead_may_be_dropped_while_its_stream_uses_it(write):
    file = warpline.safe_open(many_small(write)[0], "pt", "cuda:0")
    kept = [file.get_tensor("0000"), file.get_tensor("0001")]
    with torch.cuda.stream(torch.cuda.Stream()):
        kept[0].clone()
        torch.cuda._sleep(200_000_000)
        copy = file.get_tensor("0002").clone()
    kept += [torch.full_like(copy, 9) for _ in range(2000)]
    torch.cuda.synchronize()
    assert copy.max() == 2


def test_threads_may_share_a_file(torch_device, write):
    path, tensors = many_small(write)
    with warpline.safe_open(path, "pt", torch_device) as file, ThreadPoolExecutor(4) as pool:
        found = list(pool.map(file.get_tensor, list(tensors) * 2))
    assert len({each.data_ptr() for each in found}) == len(found)
    assert torch.equal(torch.cat(found).cpu(), torch.cat(list(tensors.values()) * 2))


@pytest.mark.cuda
def test_work_that_is_queued_on_freed_memory_spoils_no_tensor(write):
    file = warpline.safe_open(write({"x": torch.ones(1 << 22)}), "pt", "cuda:0")
    file.get_tensor("x")
    doomed = torch.empty(1 << 22, device="cuda:0")
    torch.cuda._sleep(200_000_000)
    doomed.fill_(7)
    del doomed
    assert file.get_tensor("x").max() == 1


def test_errors_are_caught_as_those_of_safetensors_and_as_pythons_own(write):
    path = write({"x": torch.ones(2)})
    with warpline.safe_open(path, "pt") as file:
        stored = file.get_slice("x")
        for ask in (file.get_tensor, file.get_slice):
            with pytest.raises(KeyError, match="model.safetensors.*y") as caught:
                ask("y")
            assert isinstance(pickle.loads(pickle.dumps(caught.value)), safetensors.SafetensorError)
    assert stored[1] == 1
    for mistake in (
        file.keys,
        lambda: warpline.safe_open(path, "theano"),
        lambda: warpline.safe_open(path, "numpy", "cuda"),
        lambda: warpline.safe_open(path, "pt", backend="tape"),
    ):
        with pytest.raises(safetensors.SafetensorError) as caught:
            mistake()
        assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_file_that_changes_while_it_is_open_is_an_error(torch_device, write, size):
    path = write({"x": torch.ones(size)})
    file = warpline.safe_open(path, "pt", torch_device)
    first = file.get_tensor("x")
    os.truncate(path, 80)
    with pytest.raises(warpline.FormatError, match="changed"):
        file.get_tensor("x")
    assert first.sum() == size
