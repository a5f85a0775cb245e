"""The manual's Python examples run, and its chart shows its figures."""

import io
import re
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import transformers
import warpline.accelerate

ROOT = Path(__file__).parents[3]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    for number, code in enumerate(
        re.findall(r"\n```python\n(.*?)\n```", page.read_text(), re.DOTALL)
    )
]


def test_the_manual_has_python_examples():
    assert EXAMPLES


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """A GPT-2 of one layer, which stands in for the download."""
    config = transformers.GPT2Config(vocab_size=100, n_layer=1, bos_token_id=0, eos_token_id=0)
    transformers.GPT2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("gpt2"))
    return str(folder)


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, torch_device, tmp_path, monkeypatch, gpt2):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: gpt2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("4k3/8/8/8/8/8/P7/R3K3 w - - 0 1\n"))
    try:
        exec(code.replace("cuda:0", torch_device), {"__name__": "__main__"})  # noqa: S102
    finally:
        warpline.accelerate.uninstall()


def test_the_chart_is_drawn_from_the_current_figures():
    chart = [sys.executable, "crates/warpline-bench/python/chart.py", "docs/performance.md"]
    drawn = subprocess.run(chart, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert drawn == (ROOT / "docs/speed.svg").read_text(), "run chart.py again"
