"""transformers' `from_pretrained`, with and without Warpline."""

import os
import re
import subprocess
import sys

import pytest
import torch
import transformers
import warpline.accelerate
import warpline.torch
from stored import sent_by
from transformers import AutoModelForCausalLM, LlamaConfig, MixtralConfig

# Published models, by their names on the Hub or their folders.
PUBLISHED = os.environ.get("WARPLINE_PRETRAINED", "").split()

SIZES = {"vocab_size": 500, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 4}


@pytest.fixture(autouse=True)
def _uninstalled():
    yield
    warpline.accelerate.uninstall()


@pytest.fixture(params=[LlamaConfig(**SIZES, tie_word_embeddings=True), MixtralConfig(**SIZES)])
def folder(request, tmp_path):
    model = AutoModelForCausalLM.from_config(request.param, dtype=torch.bfloat16)
    model.save_pretrained(tmp_path, max_shard_size="300KB")
    return tmp_path


def logits(model):
    with torch.no_grad():
        return model(torch.arange(3, 40, device=model.device)[None]).logits


def assert_same_with_warpline(source, **options):
    expected = AutoModelForCausalLM.from_pretrained(source, **options)
    warpline.accelerate.install()
    found = AutoModelForCausalLM.from_pretrained(source, **options)
    rows = [row for row in warpline.accelerate.report() if row.function == "from_pretrained"]
    place = "gpu" if found.device.type == "cuda" else "cpu"
    # Only on a file system without leases do tensors stay with safetensors.
    assert [row.place for row in rows if "guarded" not in row.reason] == [place]
    assert sum(row.calls for row in rows) >= len(list(found.parameters()))
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert torch.equal(logits(found), logits(expected))
    for tensor in found.state_dict(keep_vars=True).values():
        assert "to" not in vars(tensor)
    is_tied = found.lm_head.weight is found.get_input_embeddings().weight
    assert is_tied == found.config.tie_word_embeddings


@pytest.mark.parametrize("dtype", ["auto", torch.float32, torch.float16])
def test_a_model_gives_the_same_logits(torch_device, folder, dtype):
    assert_same_with_warpline(folder, device_map=torch_device, dtype=dtype)


def test_a_model_loads_without_a_device_map_and_in_inference_mode(folder):
    with torch.inference_mode():
        assert_same_with_warpline(folder)


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize("dtype", ["auto", torch.float16])
def test_a_published_model_gives_the_same_logits(torch_device, name, dtype):
    assert_same_with_warpline(name, device_map=torch_device, dtype=dtype)


def test_a_ranks_slice_is_loaded_unless_it_was_changed(torch_device, tmp_path):
    x = torch.randn(300, 400)
    warpline.torch.save_file({"x": x}, tmp_path / "x")
    warpline.accelerate.install()
    with transformers.modeling_utils.safe_open(tmp_path / "x", framework="pt") as file:
        found = file.get_slice("x")[:, 100:200].to(device=torch_device, dtype=torch.float16)
        changed = file.get_slice("x")[:5].neg_().to(torch_device)
    assert torch.equal(found.cpu(), x[:, 100:200].half())
    assert torch.equal(changed.cpu(), -x[:5])
    assert [row.calls for row in warpline.accelerate.report()] == [1]


@pytest.mark.cuda
def test_a_file_that_is_opened_for_the_gpu_is_loaded_too(tmp_path):
    warpline.torch.save_file({"x": torch.ones(1000)}, tmp_path / "x")
    warpline.accelerate.install()
    with transformers.modeling_utils.safe_open(tmp_path / "x", framework="pt", device=0) as file:
        assert sent_by(lambda: file.get_slice("x")[...]) == 4000


def test_uninstall_gives_transformers_its_own_loader_again():
    original = transformers.modeling_utils.safe_open
    for _ in range(2):
        warpline.accelerate.install()
    assert transformers.modeling_utils.safe_open is not original
    warpline.accelerate.uninstall()
    assert transformers.modeling_utils.safe_open is original


def test_transformers_loads_the_shards_that_warpline_saves(tmp_path):
    model = AutoModelForCausalLM.from_config(LlamaConfig(**SIZES, tie_word_embeddings=True)).eval()
    model.config.save_pretrained(tmp_path)
    warpline.torch.save_shards(model, tmp_path, max_shard_size="300KB")
    assert "model.embed_tokens.weight" in warpline.load(tmp_path, "cpu")
    assert torch.equal(logits(AutoModelForCausalLM.from_pretrained(tmp_path)), logits(model))


def test_the_runner_takes_over_a_script_that_knows_nothing_of_it(tmp_path):
    AutoModelForCausalLM.from_config(LlamaConfig(**SIZES)).save_pretrained(tmp_path)
    code = "from transformers import AutoModel; AutoModel.from_pretrained('.')"
    command = [sys.executable, "-m", "warpline", "--report", "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"\nfrom_pretrained +cpu +\d+ ", done.stderr)
