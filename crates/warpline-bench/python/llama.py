"""The cases that load a Llama-shaped model of 7 billion random bf16 weights, in shards in tmpfs."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import warpline.accelerate
import warpline.torch
from loading import TMPFS, Tensors
from race import GPU, OURS, Times, race

RANKS, RANK = 8, 3
MAX_MORE_BYTES = 256 << 20


def new_model() -> Any:
    import transformers

    library: Any = transformers
    library.logging.disable_progress_bar()
    with torch.device(GPU):
        return library.AutoModelForCausalLM.from_config(library.LlamaConfig(), dtype=torch.bfloat16)


@contextmanager
def saved_model() -> Iterator[tuple[str, Any]]:
    model = new_model()
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        model.config.save_pretrained(folder)
        warpline.torch.save_shards(model, folder)
        yield folder, model


def are_equal(found: Tensors, expected: Tensors) -> bool:
    return found.keys() == expected.keys() and all(
        torch.equal(found[n], expected[n]) for n in found
    )


def from_pretrained(runs: int) -> Times:
    def load(folder: str) -> Any:
        return type(model).from_pretrained(folder, device_map=GPU)

    def load_with_warpline(folder: str) -> Any:
        warpline.accelerate.install()
        try:
            return load(folder)
        finally:
            warpline.accelerate.uninstall()

    with saved_model() as (folder, model):
        return race(
            {OURS: load_with_warpline, "transformers": load},
            lambda found: are_equal(found.state_dict(), model.state_dict()),
            runs,
            (folder,),
            prepare=torch.cuda.empty_cache,
        )


def load_slices(runs: int) -> Times:
    """One rank's eighth of each matrix: by rows and by columns in turn."""
    import safetensors

    def load(safe_open: Any, folder: str, **options: str) -> Tensors:
        found = {}
        for path in sorted(Path(folder).glob("*.safetensors")):
            with safe_open(path, "pt", GPU, **options) as file:
                for name in indices.keys() & file.keys():
                    found[name] = file.get_slice(name)[indices[name]]
        return found

    with saved_model() as (folder, model):
        matrices = {name: each for name, each in model.state_dict().items() if each.ndim == 2}
        indices = {}
        for number, (name, matrix) in enumerate(matrices.items()):
            width = matrix.shape[axis := number % 2] // RANKS
            indices[name] = (*[slice(None)] * axis, slice(RANK * width, (RANK + 1) * width))
        expected = {name: matrix[indices[name]] for name, matrix in matrices.items()}
        contenders = {
            OURS: partial(load, warpline.safe_open),
            "safetensors": partial(load, safetensors.safe_open),
        }
        return race(contenders, partial(are_equal, expected=expected), runs, (folder,))


def load_into(runs: int) -> Times:
    with saved_model() as (folder, model):
        target, size = new_model(), sum(each.nbytes for each in model.parameters())
        ours = partial(warpline.torch.load_model, target, folder)
        torch.cuda.empty_cache()
        if (more := most_memory_taken_by(ours)) > MAX_MORE_BYTES:
            raise MemoryError(f"the load took {more} bytes more of the GPU's memory")
        pinned = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        copy = partial(torch.empty_like(pinned, device=GPU).copy_, pinned, non_blocking=True)
        contenders: dict[str, Callable[[], Any]] = {OURS: ours, "pinned copy": copy}
        return race(contenders, lambda _: are_equal(target.state_dict(), model.state_dict()), runs)


def most_memory_taken_by(job: Callable[[], object]) -> int:
    """Asks the driver every millisecond, so that memory of any allocator counts."""
    free, is_over = [torch.cuda.mem_get_info(GPU)[0]], threading.Event()

    def watch() -> None:
        while not is_over.wait(0.001):
            free.append(torch.cuda.mem_get_info(GPU)[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        job()
    finally:
        is_over.set()
        watcher.join()
    return free[0] - min(free)
