"""Functions as tasks, and their data."""

import json
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import warpline
from warpline.tasks import Commute, Max, Min, Read, Runtime, Sum, Update, Write, task

EXAMPLES = Path(__file__).parents[3] / "examples/python"


@pytest.fixture
def rt(device):
    with Runtime(device, threads=4) as runtime:
        yield runtime


@pytest.fixture(params=["numpy", "cupy", "torch"])
def views(request):
    return request.param


def axpy(a: float, x: Read, y: Update):
    y += a * x


def assign(x: Read, y: Write):
    y[...] = x


def test_tasks_give_the_result_of_running_them_in_order(rt, views, rng):
    tasks, expected = [task(axpy), task(views=views)(axpy)], rng.standard_normal((6, 50))
    data = [rt.array(row) for row in expected]
    for _ in range(300):
        i, j = rng.choice(6, 2, replace=False)
        tasks[rng.integers(2)](0.125, data[i], y=data[j])
        expected[j] += 0.125 * expected[i]
    assert np.array_equal(data, expected)


def test_a_body_gets_its_librarys_views_where_it_runs(rt, device, views):
    seen = []

    @task(views=views)
    def look(x: Read):
        seen.append((type(x).__module__, "cuda" in str(x.device).lower(), tuple(x.shape)))

    look(rt.zeros((2, 3)))
    look.options(place="cpu")(rt.zeros(()))
    rt.wait()
    on_cpu, on_gpu = "torch" if views == "torch" else "numpy", "cuda" in device and views != "numpy"
    assert set(seen) == {(views if on_gpu else on_cpu, on_gpu, (2, 3)), (on_cpu, False, ())}


def test_a_separate_body_serves_where_there_is_no_gpu(rt, device):
    @task(views="cupy", cpu=lambda x: x.fill(1))
    def mark(x: Write):
        x.fill(2)

    mark(x := rt.zeros(1))
    assert x.item() == (2 if "cuda" in device else 1)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[1],
        np.s_[-1, 2],
        np.s_[1:3],
        np.s_[:, 1:4],
        np.s_[1:3, -2],
        np.s_[2, 1, 1:],
        np.s_[1:2, 3:4, 1],
        np.s_[1, 2, 0],
        np.s_[3:1],
        np.s_[:, 2:2],
        np.s_[..., :],
    ],
    ids=str,
)
def test_a_part_is_what_numpy_would_select(rt, views, key):
    expected = np.arange(60.0).reshape(4, 5, 3)
    data = rt.array(expected)
    assert np.array_equal(data[key], expected[key])
    task(views=views)(axpy)(2.0, rt.array(expected[key]), data[key])
    expected[key] *= 3
    assert np.array_equal(data, expected)


def test_parts_of_parts_chunks_and_tiles_cover_the_data(rt):
    expected = np.arange(35).reshape(5, 7)
    data = rt.array(expected)
    assert np.array_equal(data[1:][:, 2:][1][2:4], expected[2, 4:6])
    assert np.array_equal(data[:, 3][1:3], expected[1:3, 3])
    assert np.array_equal(np.concatenate(data.chunks(2)), expected)
    tiles = [[tile.numpy() for tile in row] for row in data.tiles(2, 3)]
    assert np.array_equal(np.block(tiles), expected)
    data[1:3, 2] = -1
    expected[1:3, 2] = -1
    assert np.array_equal(data, expected)


@pytest.mark.parametrize("key", [np.s_[::2], np.s_[:, :, 1], 4, [0], None, True, (0, 0, 0, 0)])
def test_an_index_that_gives_no_part_is_refused(key):
    with pytest.raises(IndexError):
        Runtime("cpu").zeros((4, 5, 3))[key]


def test_tasks_on_separate_parts_run_at_once():
    barrier, rt = threading.Barrier(2, timeout=60), Runtime("cpu", threads=2)

    @task
    def meet(x: Write):
        x[:] = barrier.wait()

    for half in (x := rt.zeros(2)).chunks(1):
        meet(half)
    assert sorted(x.numpy()) == [0, 1]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "int64", "complex128"])
def test_each_type_survives_a_task(rt, views, dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    task(views=views)(assign)(rt.array(values), y := rt.zeros((2, 3), dtype))
    assert y.dtype == dtype
    assert np.array_equal(y, values)


def test_any_layout_and_byte_order_is_copied(rt):
    values = np.arange(24.0).reshape(4, 6)
    for each in (values.T, values[::-1, ::2], values.astype(">f8"), values.tolist(), 3.0):
        assert np.array_equal(rt.array(each), each)
    assert np.array_equal(rt.array(torch.from_numpy(values).T), values.T)
    assert np.array_equal(rt.array(torch.tensor([1j]).conj()), [-1j])
    assert np.array_equal(rt.array(warpline.upload([values], "cpu")[0]), values)


@pytest.mark.parametrize("values", [["a"], [None], np.ma.masked_equal([1, 2], 1)])
def test_what_is_not_numbers_is_refused(values):
    with pytest.raises((TypeError, ValueError)):
        Runtime("cpu").array(values)


def test_pytorch_can_use_types_that_numpy_lacks(rt):
    y = torch.ones(4, dtype=torch.bfloat16)
    with rt.borrow(y) as data:
        task(views="torch")(axpy)(2.0, rt.array(y), data)
    assert y.tolist() == [3] * 4


def test_reductions_and_commuting_tasks_count_every_task(rt, views):
    @task(views=views)
    def gather(x: Read, total: Sum, least: Min, most: Max, count: Commute):
        total += x.sum()
        least[...] = min(float(least), float(x.min()))
        most[...] = max(float(most), float(x.max()))
        count += 1

    results = [rt.array(value) for value in (0.5, 9.0, 9.0, 0)]
    for chunk in rt.array(np.arange(100.0)).chunks(7):
        gather(chunk, *results)
    assert [each.item() for each in results] == [4950.5, 0, 99, 15]


def test_a_deterministic_sum_has_the_same_bits_in_each_run(device, rng):
    @task(views="cupy")
    def add(value, total: Sum):
        total += value

    values, sums = rng.standard_normal(300).tolist(), set()
    for _ in range(4):
        total = Runtime(device, threads=4, deterministic=True).zeros(())
        for value in values:
            add(value, total)
        sums.add(total.item())
    assert list(sums) == [pytest.approx(sum(values))]


def test_the_number_of_accesses_is_chosen_at_the_call(rt):
    @task
    def total(out: "Write", some: list[Read], *others: Read, bias: Read | None = None):
        out[...] = sum(some) + sum(others) + (0 if bias is None else bias)

    x, out = list(rt.array([1, 2, 4, 8])), rt.zeros(2, int)
    total(out[0], x[:2], x[2], bias=x[3])
    total(out[1], [], bias=None)
    assert out.numpy().tolist() == [15, 0]


def test_a_plain_array_is_copied_at_the_call(rt):
    @task
    def fill(values, y: Write):
        go.wait()
        y[:] = values

    go, values = threading.Event(), np.ones(3)
    fill(values, y := rt.zeros(3))
    values[:] = 7
    go.set()
    assert y.numpy().tolist() == [1, 1, 1]


def test_a_body_can_submit_children(rt):
    x, double = rt.array([1.0, 2.0]), task(axpy)

    @task
    def parent(whole: Update):
        whole += 1
        double(2.0, x[0], x[1])

    parent(x)
    assert x.numpy().tolist() == [2, 7]


def test_a_wrong_call_is_refused_at_once():
    rt, add = Runtime("cpu"), task(axpy)
    x, y = rt.zeros(4), rt.zeros(4)
    for error, message, call in [
        (TypeError, "missing", lambda: add(1.0, x)),
        (TypeError, "`x` of task `axpy` must be Data", lambda: add(1.0, np.ones(4), y)),
        (TypeError, "annotation", lambda: add(x, x, y)),
        (TypeError, "annotation", lambda: add(torch.ones(1), x, y)),
        (TypeError, "no data", task(lambda: None)),
        (ValueError, "overlapping", lambda: add(1.0, x[:2], x[1:3])),
        (ValueError, "another runtime", lambda: add(1.0, x, Runtime("cpu").zeros(4))),
        (warpline.DeviceError, "no device 0", lambda: add.options(place=0)(1.0, x, y)),
        (ValueError, "place", lambda: add.options(place="cuda")),
        (ValueError, "shape", lambda: rt.zeros((2, -1))),
        (ValueError, "window", lambda: Runtime(window=0)),
        (TypeError, "no arithmetic", lambda: x[0] == 0),
        (TypeError, "pickled", lambda: pickle.dumps(x)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert rt.stats()["tasks"] == 0


def test_a_borrowed_array_gets_the_results_and_is_read_only_until_then(rt, views):
    array = np.ones((4, 3))
    with rt.borrow(array) as data:
        task(views=views)(axpy)(2.0, rt.array(array), data)
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert array.flags.writeable
    assert (array == 3).all()


def test_memory_has_one_writable_loan_or_many_that_only_read(rt):
    array = np.ones(4)
    other_view = array[2:]
    with rt.borrow(array), pytest.raises(ValueError, match="already"), rt.borrow(other_view):
        pass
    with rt.borrow(array, writable=False) as x, rt.borrow(other_view, writable=False) as y:
        assert y.numpy().tolist() == [1, 1]
        with pytest.raises(ValueError, match="reading only"):
            x[0] = 2
    assert other_view.flags.writeable


def test_an_array_that_cannot_be_shared_is_not_copied_silently(rt):
    for array in (np.ones((3, 3)).T, np.ones(3, ">f8"), np.frombuffer(bytes(8)), [1.0]):
        with pytest.raises((TypeError, ValueError), match="borrow"), rt.borrow(array):
            pass
    with rt.borrow(empty := np.ones((0, 3))) as data:
        assert data.numpy().shape == (0, 3)
    assert empty.flags.writeable


def test_data_whose_loan_is_over_is_refused(rt):
    loan = rt.borrow(np.ones(4))
    part = loan.__enter__()[1:]
    for _ in range(2):
        loan.__exit__(None, None, None)
    for use in (part.numpy, lambda: task(assign)(part, rt.zeros(3))):
        with pytest.raises(ValueError, match="given back"):
            use()


def test_a_recording_runs_only_when_it_is_replayed(rt):
    x, y = rt.array([1.0]), rt.zeros(1)
    graph = rt.record(task(axpy), 2.0, x, y)
    assert y.item() == 0
    graph.replay()
    x[...] = 10
    graph.replay(1500)
    assert y.item() == 30_002


def test_what_cannot_be_replayed_is_refused(rt):
    x, y = rt.zeros(1), rt.zeros(1)
    with rt.borrow(np.ones(1)) as borrowed:
        for message, submit in [
            ("cannot wait", x.numpy),
            ("cannot wait", rt.wait),
            ("borrowed", lambda: task(assign)(borrowed, y)),
            ("cannot be recorded", lambda: task(views="torch")(assign)(x, y)),
            ("recording already", lambda: rt.record(print)),
        ]:
            with pytest.raises(RuntimeError, match=message):
                rt.record(submit)


def test_resident_data_is_not_sent_again(accelerator):
    with Runtime(accelerator) as rt:
        x, y = rt.array(np.ones(1000)), rt.array(np.ones(1000))
        for _ in range(20):
            task(views="torch")(axpy)(1.0, x, y)
    assert 16_000 <= rt.stats()["bytes_to_device"] < 24_000


def test_a_trace_names_the_tasks(device, tmp_path):
    rt = Runtime(device, trace=True)
    for path in (tmp_path / "trace.json", tmp_path / "trace.dot"):
        task(views="torch")(assign).options(name="mine")(rt.zeros(1), rt.zeros(1))
        rt.write_trace(path)
        assert "mine" in path.read_text()
    assert json.loads((tmp_path / "trace.json").read_text())


@pytest.mark.parametrize("example", ["cg.py", "stream.py"])
def test_an_example_finds_its_result_right(example, device):
    command = [sys.executable, EXAMPLES / example, device]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert f" on {device}" in done.stdout
