"""`load_into` and `load_model`, which fill tensors that exist."""

import copy
import itertools

import numpy as np
import pytest
import safetensors.torch
import torch
import warpline.torch
from stored import assert_same, noise, sent_by
from torch import nn
from warpline._torch import filling
from warpline.torch import load_into, load_model

FLOATS = ["float16", "bfloat16", "float32", "float64"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def tied():
    model = nn.Sequential(nn.Embedding(300, 200), nn.BatchNorm1d(200), nn.Linear(200, 300))
    model[2].weight = model[0].weight
    model[1].running_mean.normal_()
    return model


def assert_equal_states(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("stored", "wanted"), list(itertools.product(FLOATS, FLOATS)))
def test_a_cast_gives_pytorchs_values(torch_device, path, stored, wanted):
    special = torch.tensor([0.0, -0.0, torch.inf, torch.nan, 65520, 1 + 2**-8, 1e-7, 3e-41])
    tensor = torch.cat([noise((500_000,), stored), torch.randn(100_000).to(getattr(torch, stored))])
    tensor[:8] = special
    tensor = tensor.view(600, 1000)
    safetensors.torch.save_file({"x": tensor}, path)
    for index in (..., np.s_[:, :700], np.s_[1::3, ::2]):
        expected = tensor[index].to(getattr(torch, wanted))
        target = torch.empty(expected.shape, dtype=expected.dtype, device=torch_device)
        load_into({"x": target}, path, {"x": index})
        torch.testing.assert_close(target.cpu(), expected, rtol=0, atol=0, equal_nan=True)


def test_views_of_a_fused_parameter_are_filled_and_the_rest_is_left(torch_device, path):
    q, k = torch.randn(64, 50), torch.randn(64, 50)
    safetensors.torch.save_file({"q": q, "k": k, "other": torch.ones(1)}, path)
    fused = nn.Parameter(torch.zeros(18, 50, device=torch_device))
    load_into({"q": fused[:8], "k": fused[9:17]}, path, dict.fromkeys("qk", np.s_[8:16]))
    gap = torch.zeros(1, 50)
    assert torch.equal(fused.cpu(), torch.cat([q[8:16], gap, k[8:16], gap]))


def test_targets_with_any_strides_and_types_are_filled_in_pieces(torch_device, path, monkeypatch):
    monkeypatch.setattr(filling, "_MAX_STAGED_BYTES", 100)
    x = torch.randn(4, 9, 70)
    safetensors.torch.save_file({"a": x, "b": x.clone(), "c": x.to(torch.float8_e5m2)}, path)
    both, c = torch.zeros(70, 18, device=torch_device), torch.zeros(4, 9, 70, device=torch_device)
    load_into({"a": both.T[:9], "b": both.T[9:], "c": c}, path, {"a": 1, "b": -1})
    assert torch.equal(both.T.cpu(), torch.cat([x[1], x[3]]))
    assert torch.equal(c.cpu(), x.to(torch.float8_e5m2).float())


def test_of_targets_that_overlap_the_later_counts(torch_device, path):
    safetensors.torch.save_file({n: torch.full((4,), i) for i, n in enumerate("abcd")}, path)
    x, y = (torch.full((size,), 9, device=torch_device) for size in (6, 4))
    load_into({"b": x[:4], "a": x[2:], "d": y, "c": y}, path)
    assert (x.tolist(), y.tolist()) == ([1, 1, 0, 0, 0, 0], [2] * 4)


@pytest.mark.parametrize(
    ("name", "target", "slices", "error", "words"),
    [
        ("z", torch.zeros(2, 3), {}, KeyError, "model.safetensors.*z"),
        ("y", torch.zeros(3, 2), {}, ValueError, r"'y'.*\(2, 3\).*\(3, 2\)"),
        ("y", torch.zeros(2, 3, dtype=torch.int32), {}, TypeError, "'y'.*float32.*int32"),
        ("y", torch.zeros(2, 3, device="meta"), {}, TypeError, "'y'.*memory"),
        ("y", torch.zeros(3).expand(2, 3), {}, ValueError, "'y'.*expanded"),
        ("y", torch.zeros(2, 3), {"y": [1, 0]}, TypeError, "'y'.*slice"),
        ("y", torch.zeros(2, 3), {"w": 0}, ValueError, "'w'"),
    ],
)
def test_a_mistake_is_found_before_any_tensor_changes(path, name, target, slices, error, words):
    safetensors.torch.save_file({"x": torch.ones(2), "y": torch.ones(2, 3)}, path)
    x = torch.zeros(2)
    with pytest.raises(error, match=words):
        load_into({"x": x, name: target}, path, slices)
    assert not x.any()


def test_autograd_notices_that_a_weight_was_replaced(torch_device, path):
    safetensors.torch.save_file({"w": torch.ones(3)}, path)
    weight = torch.zeros(3, device=torch_device, requires_grad=True)
    loss = (weight * weight).sum()
    load_into({"w": weight}, path)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("load", [load_model, lambda m, path: load_into(m.state_dict(), path)])
@pytest.mark.parametrize("save", [safetensors.torch.save_model, warpline.torch.save_model])
def test_tied_weights_stay_tied_and_where_they_are(torch_device, path, save, load):
    original, model = tied().to(torch_device), tied().to(torch_device)
    save(original, path)
    addresses = [each.data_ptr() for each in model.state_dict().values()]
    load(model, path)
    assert_equal_states(model, original)
    assert model[2].weight is model[0].weight
    assert addresses == [each.data_ptr() for each in model.state_dict().values()]


@pytest.mark.parametrize("dropped", [[], ["0.weight"], ["0.weight", "2.weight"], ["2.bias"]])
@pytest.mark.parametrize("extra", [{}, {"stray": torch.ones(1)}])
def test_missing_and_unexpected_names_are_those_of_safetensors(path, dropped, extra):
    state = {name: it.clone() for name, it in tied().state_dict().items() if name not in dropped}
    safetensors.torch.save_file(state | extra, path)
    ours = tied().half()
    theirs = copy.deepcopy(ours)
    expected = safetensors.torch.load_model(theirs, path, strict=False)
    assert load_model(ours, path, strict=False) == expected
    assert_equal_states(ours, theirs)
    if any(expected):
        with pytest.raises(RuntimeError, match=next(itertools.chain(*expected))):
            load_model(ours, path)


def test_a_modules_hooks_see_the_files_values(torch_device, path):
    def double(_module, state, prefix, *_):
        state[f"{prefix}weight"] = 2 * state.pop(f"{prefix}old")

    model = nn.Sequential(nn.Linear(2, 2, False), nn.Linear(2, 2, False)).to(torch_device)
    model[1].register_load_state_dict_pre_hook(double)
    safetensors.torch.save_file({"0.weight": torch.eye(2), "1.old": torch.eye(2)}, path)
    assert load_model(model, path) == (set(), [])
    eye = torch.eye(2, device=torch_device)
    assert_same(dict(model.state_dict()), {"0.weight": eye, "1.weight": 2 * eye})


@pytest.mark.parametrize("is_late", [False, True])
def test_hooks_and_ties_have_the_order_of_load_state_dict(path, is_late):
    safetensors.torch.save_file({f"{n}.weight": torch.full((1, 1), n + 1.0) for n in (0, 1)}, path)
    model = nn.Sequential(nn.Linear(1, 1, False), nn.Linear(1, 1, False))
    if is_late:
        model[0].register_load_state_dict_post_hook(lambda *_: model[1].reset_parameters())
    else:
        model[0].register_load_state_dict_pre_hook(lambda *_: None)
        model[1].weight = model[0].weight
    load_model(model, path, strict=False)
    assert model[1].weight == 2


def test_a_target_whose_storage_was_freed_is_refused(path):
    safetensors.torch.save_file({"x": torch.ones(1000)}, path)
    x = torch.zeros(1000, dtype=torch.float16)
    x.untyped_storage().resize_(64)
    with pytest.raises(TypeError, match="'x'.*memory"):
        load_into({"x": x}, path)


def test_a_shape_that_differs_is_pytorchs_error(path):
    safetensors.torch.save_model(nn.Linear(2, 3), path)
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        load_model(nn.Linear(3, 3), path, strict=False)


@pytest.mark.cuda
def test_loading_takes_no_second_copy_on_the_gpu(path):
    original = nn.Sequential(*(nn.Linear(4096, 4096, bias=False) for _ in range(4)))
    warpline.torch.save_model(original, path)
    model = copy.deepcopy(original).to("cuda:0", torch.bfloat16).requires_grad_(False)
    for each in model.parameters():
        each.zero_()
    torch.cuda.reset_peak_memory_stats()
    assert sent_by(lambda: load_model(model, path, device="cuda:0")) == 4 * 4096 * 4096 * 2
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    assert_equal_states(model.cpu(), original.bfloat16())


@pytest.mark.cuda
def test_a_load_follows_the_work_on_other_streams(path):
    safetensors.torch.save_file({"x": torch.ones(1000)}, path)
    x = torch.zeros(1000, device="cuda:0")
    load_into({"x": x}, path)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(7)
    load_into({"x": x}, path)
    torch.cuda.synchronize()
    assert x.max() == 1
