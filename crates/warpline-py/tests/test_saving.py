"""Saving from PyTorch, against `safetensors.torch`."""

import json
import os

import pytest
import safetensors.torch
import torch
import warpline
from stored import TYPES, assert_same, noise
from torch import nn
from warpline.torch import load_file, load_model, save_file, save_model, save_shards


@pytest.mark.parametrize("metadata", [None, {}, {"é\n": '"quoted"'}])
def test_every_type_is_saved_byte_for_byte_as_by_safetensors(torch_device, tmp_path, metadata):
    shapes = [(0, 2), (3, 5), (700, 500)]
    tensors = {f"{name}\t{shape}": noise(shape, name) for name in TYPES for shape in shapes}
    tensors["scalar"] = torch.tensor(0.5, requires_grad=True)
    safetensors.torch.save_file(tensors, tmp_path / "theirs", metadata)
    # Every other one stays on the CPU.
    places = dict(zip(tensors, [torch_device, "cpu"] * len(tensors), strict=False))
    save_file({n: it.to(places[n]) for n, it in tensors.items()}, tmp_path / "ours", metadata)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_lazy_conjugates_and_negations_are_saved_with_their_values(torch_device, tmp_path):
    z, w = (torch.randn(size, dtype=torch.complex64, device=torch_device) for size in (5, 1))
    save_file({"z": z.conj(), "w": w.conj().imag}, tmp_path / "x")
    found = safetensors.torch.load_file(tmp_path / "x", torch_device)
    assert torch.equal(found["z"].imag, -z.imag)
    assert torch.equal(found["w"], -w.imag)


ONES, FREED = torch.ones(4, 4), torch.ones(99)
FREED.untyped_storage().resize_(64)


@pytest.mark.parametrize(
    ("tensors", "error", "words"),
    [
        ([ONES], ValueError, "dict"),
        ({"x": 1}, ValueError, "'x'"),
        ({"x": ONES.T[:2]}, ValueError, "'x' is not contiguous"),
        ({"x": ONES.to_sparse()}, ValueError, "'x' is no dense"),
        ({"x": ONES.to("meta")}, ValueError, "'x' is no dense"),
        ({"x": FREED}, ValueError, "'x' is no dense"),
        ({"x": ONES, "y": ONES[1]}, RuntimeError, "share memory.*'x', 'y'"),
        ({"x": ONES.to(torch.complex128)}, ValueError, "x.*complex128"),
        ({"__metadata__": ONES}, ValueError, "old.*__metadata__"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, tensors, error, words):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(error, match=words):
        save_file(tensors, tmp_path / "old")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["kept"]


def test_a_missing_folder_is_named(tmp_path):
    for error in (FileNotFoundError, safetensors.SafetensorError):
        with pytest.raises(error, match="absent"):
            save_file({"x": ONES}, tmp_path / "absent/x")


def test_a_failed_write_leaves_the_old_file(tmp_path, script):
    source = """
        import os, resource, sys, torch
        from warpline.torch import load_file, save_file
        os.chdir(sys.argv[1])
        save_file({"x": torch.ones(3)}, "x")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        try:
            save_file({"x": torch.ones(1 << 20)}, "x")
        except OSError as error:
            print(error.filename, load_file("x")["x"].tolist(), os.listdir())
    """
    (tmp_path / "out").mkdir()
    assert script(source, tmp_path / "out") == ["x [1.0, 1.0, 1.0] ['x']"]


@pytest.mark.parametrize("load", [load_file, safetensors.torch.load_file])
def test_tensors_may_be_saved_over_their_own_file(torch_device, tmp_path, load):
    path, tensors = tmp_path / "x", {name: torch.randn(300, 400).to(torch_device) for name in "bc"}
    save_file(tensors, path)
    loaded = load(path, torch_device)
    save_file({"a": torch.zeros(1000)} | loaded, path)
    assert_same(loaded, tensors)
    assert_same({name: load(path, torch_device)[name] for name in "bc"}, tensors)


def test_mapped_tensors_outlast_a_file_that_is_overwritten_in_place(tmp_path, script):
    source = """
        import os, subprocess, sys, torch
        from warpline.torch import load_file, save_file
        path = sys.argv[1]
        def by_a_child():
            subprocess.run(["cp", sys.argv[0], path], check=True)
        def by_pickling():
            torch.save(loaded, path)
        for overwrite in (by_a_child, by_pickling, lambda: os.truncate(path, 0)):
            save_file({"x": torch.ones(1 << 20)}, path)
            loaded = load_file(path)
            loaded["x"][0] = 2
            overwrite()
            print(int(loaded["x"].sum()) - (1 << 20))
    """
    assert script(source, tmp_path / "x") == ["1"] * 3


def test_no_write_to_a_mapped_tensor_is_lost_while_it_leaves_its_file(tmp_path, script):
    source = """
        import sys, threading, torch
        from warpline.torch import load_file, save_file
        save_file({"x": torch.zeros(1 << 24)}, sys.argv[1])
        x, turns = load_file(sys.argv[1])["x"], 0
        writer = threading.Thread(target=lambda: open(sys.argv[1], "r+b").close())
        writer.start()
        while writer.is_alive() or turns < 3:
            x, turns = x.add_(1), turns + 1
        print(bool((x == turns).all()))
    """
    assert script(source, tmp_path / "x") == ["True"]


def test_a_forked_child_keeps_its_mapped_tensors_too(tmp_path, script):
    source = """
        import os, sys, torch
        from warpline.torch import load_file, save_file
        torch.set_num_threads(1)
        os.chdir(sys.argv[1])
        for name in "abc":
            save_file({"x": torch.ones(1 << 20)}, name)
        shared, parents, (wait, go) = load_file("a"), load_file("b"), os.pipe()
        if not os.fork():
            del parents
            own = load_file("c")
            os.read(wait, 1)
            os.truncate("c", 0)
            os._exit(int(own["x"].min() + shared["x"].min()))
        os.truncate("a", 0)
        os.write(go, b".")
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        os.truncate("b", 0)
        print(int(parents["x"].min() + shared["x"].min()))
    """
    assert script(source, tmp_path) == ["2", "2"]


def test_a_link_is_replaced_and_the_file_that_it_led_to_is_left(tmp_path):
    (tmp_path / "blob").write_text("shared")
    for name in ("x", "model-00001-of-00001.safetensors", "model.safetensors.index.json"):
        (tmp_path / name).symlink_to("blob")
    save_file({"x": ONES}, tmp_path / "x")
    save_shards({"x": ONES}, tmp_path)
    assert (tmp_path / "blob").read_text() == "shared"
    for path in (tmp_path / "x", tmp_path):
        assert_same(load_file(path), {"x": ONES})


def test_a_module_is_saved_as_by_safetensors(torch_device, tmp_path):
    model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9), nn.Conv2d(3, 4, 2))
    model[1].weight = model[0].weight
    model.to(torch_device, memory_format=torch.channels_last)
    metadata = {}
    save_model(model, tmp_path / "ours", metadata)
    safetensors.torch.save_model(model, tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    assert not metadata
    with pytest.raises(ValueError, match="'2.weight' is not contiguous"):
        save_model(model, tmp_path / "ours", force_contiguous=False)


def test_a_module_whose_weights_are_views_of_one_buffer_comes_back(torch_device, tmp_path):
    original, model = (nn.LSTM(5, 6, 2).to(torch_device) for _ in "ab")
    for each in (original, model):
        columns = torch.randn(24, 11, device=torch_device)
        each.weight_ih_l0.data, each.weight_hh_l0.data = columns[:, :5], columns[:, 5:]
    save_model(original, tmp_path / "x")
    load_model(model, tmp_path / "x")
    torch.testing.assert_close(model.state_dict(), original.state_dict(), rtol=0, atol=0)


def test_shards_replace_the_folders_model_whatever_it_was(torch_device, tmp_path):
    save_file({"old": ONES}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    for size, count in [("8KB", 3), (8000, 3), (1, 5), ("1GB", 1)]:
        tensors = {name: torch.randn(1000, device=torch_device) for name in "abcde"}
        save_shards(tensors, tmp_path, max_shard_size=size)
        shards = [f"model-{n + 1:05}-of-{count:05}.safetensors" for n in range(count)]
        index = tmp_path / "model.safetensors.index.json"
        assert sorted(os.listdir(tmp_path)) == ["config.json", *shards, index.name]
        listed = json.loads(index.read_text())
        assert listed["metadata"] == {"total_size": 20_000}
        found = {
            name: safetensors.torch.load_file(tmp_path / shard, torch_device)[name]
            for name, shard in listed["weight_map"].items()
        }
        assert_same(found, tensors)
        assert warpline.safe_open(tmp_path, "pt").metadata() == {"format": "pt"}


@pytest.mark.cuda
def test_a_save_follows_the_work_on_other_streams(tmp_path):
    x = torch.zeros(1000, device="cuda:0")
    save_file({"x": x}, tmp_path / "x")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(7)
    save_file({"x": x}, tmp_path / "x")
    assert load_file(tmp_path / "x")["x"].min() == 7


@pytest.mark.cuda
@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_tensors_of_pytorchs_other_allocators_are_saved_and_filled(tmp_path, script, setting):
    source = """
        import sys, torch, warpline.torch
        sizes = [5, 30_000_000, 700, 9_000_000, *range(1, 500)]
        tensors = {str(n): torch.randn(size, device="cuda") for n, size in enumerate(sizes)}
        warpline.torch.save_file(tensors, sys.argv[1])
        filled = {name: torch.empty_like(each) for name, each in tensors.items()}
        warpline.torch.load_into(filled, sys.argv[1])
        file = warpline.safe_open(sys.argv[1], "pt", "cuda")
        for found in (filled, {name: file.get_tensor(name) for name in tensors}):
            print(all(torch.equal(found[name], tensors[name]) for name in tensors))
    """
    assert script(source, tmp_path / "x", PYTORCH_ALLOC_CONF=setting) == ["True", "True"]
