"""What a body can do with its views: it is right, or it is an error."""

import gc
import threading
import weakref
from functools import partial

import numpy as np
import pytest
from warpline.tasks import Kernel, Read, Runtime, Sum, Update, Write, task

# The allocator gives this many doubles back to the system when they are freed.
LARGE = 5_000_000


@pytest.fixture
def rt(device):
    with Runtime(device) as runtime:
        yield runtime


@pytest.mark.parametrize("views", ["cupy", "torch"])
@pytest.mark.parametrize("source", ["array", "borrow", "sum", "beyond the limit"])
@pytest.mark.parametrize("host", ["cpu", "sim:1"])
def test_a_kept_view_on_the_host_still_has_its_memory(host, source, views, monkeypatch):
    kept, go, rt = [], threading.Event(), Runtime(host)

    def keep(x: Update):
        x += 1
        kept.append(x[1:])

    def keep_sum(x: Sum):
        keep(x)

    @task
    def block(x: Update):
        assert go.wait(60)

    with pytest.raises(RuntimeError, match="kept a view"), rt:
        if source == "borrow":
            with rt.borrow(np.zeros(LARGE)) as x:
                task(views=views)(keep)(x)
        else:
            block(x := rt.array(np.zeros(LARGE)))
            task(views=views)(keep_sum if source == "sum" else keep)(x)
            del x
            if source == "beyond the limit":
                monkeypatch.setattr("warpline.tasks._hold._LIMIT", 0)
                rt.zeros(1)
            go.set()
    rt = x = None
    gc.collect()
    assert kept[0].sum() == LARGE - 1


def test_data_that_is_dropped_beyond_the_limit_gives_the_same_result(rt, monkeypatch):
    @task
    def add(x: Read, y: Update):
        assert go.wait(60)
        y += x

    monkeypatch.setattr("warpline.tasks._hold._LIMIT", 0)
    go, total = threading.Event(), rt.zeros((2, 2))
    for _ in range(3):
        add(rt.array(np.eye(2)), (x := rt.array(np.ones((2, 3))))[:, 1:])
        add(x[:, 1:], total)
    go.set()
    assert total.numpy().tolist() == [[6, 3], [3, 6]]


@pytest.mark.parametrize("views", ["numpy", "cupy", "torch"])
def test_an_exception_with_a_view_deep_inside_keeps_only_its_text(device, views):
    @task(views=views)
    def fail(x: Update):
        raise AssertionError(("not positive", x))

    rt = Runtime(device)
    fail(rt.array(np.full(LARGE, -7)))
    with pytest.raises(AssertionError, match="not positive.*-7") as caught:
        rt.wait()
    assert [type(each) for each in caught.value.args] == [str]
    runtime, rt, caught = weakref.ref(rt), None, None
    gc.collect()
    assert runtime() is None


def test_an_assignment_to_a_list_of_outputs_is_an_error(rt):
    @task
    def add(ys: list[Update]):
        ys[0] += 1

    @task
    def replace(ys: list[Write]):
        ys[0] = np.ones(1)

    add([y := rt.zeros(1)])
    assert y.item() == 1
    replace([y])
    with pytest.raises(TypeError, match="would be lost"):
        rt.wait()


def test_pytorchs_in_place_operators_write_or_fail(rt):
    def multiply(y: Update):
        y @= 2 * np.eye(2)

    @task(views="torch")
    def repoint(y: Update):
        y.data = y.data + 1

    @task(views="torch")
    def add(y: Update, values):
        y += values

    with pytest.raises(TypeError, match="assigns to `y`"):
        task(views="torch")(multiply)
    task(multiply)(y := rt.array(np.ones((2, 2))))
    assert (y.numpy() == 2).all()
    for submit in (repoint, partial(add, values=np.ones(2))):
        submit(rt.zeros(2))
        with pytest.raises(TypeError):
            rt.wait()


def test_an_output_is_not_rebound_under_another_name():
    def body(x: Read, y: Write): ...

    def rebind(a, b):
        b = a  # noqa: F841

    def rebind_inside(x: Read, y: Write):
        def inner():
            nonlocal y
            y = x

    def rebind_each(xs: list[Read], ys: list[Update]):
        for x, y in zip(xs, ys, strict=True):
            y = y + x

    @task
    def write_each(xs: list[Read], ys: list[Update]):
        for x, y in zip(xs, ys, strict=True):
            x = 2 * x
            y += x

    def by_keyword(**ys: Write): ...

    kernel = partial(Kernel, b"", "k", signature="const float* x, float* y")
    for make in (
        lambda: task(views="cupy", cpu=rebind)(body),
        lambda: kernel(cpu=rebind),
        lambda: kernel(cpu=partial(rebind)),
        lambda: task(rebind_inside),
        lambda: task(rebind_each),
        lambda: task(by_keyword),
    ):
        with pytest.raises(TypeError, match="assign"):
            make()


def test_a_parameter_has_one_mode():
    def mixed(pair: tuple[Write, Read]): ...

    with pytest.raises(TypeError, match="Read and Write"):
        task(mixed)


@pytest.mark.parametrize("is_counted", [True, False])
@pytest.mark.parametrize("size", [2, LARGE])
def test_a_write_to_what_is_read_is_never_seen(device, size, is_counted):
    if "cuda" in device and not is_counted:
        pytest.skip("on a GPU only a tensor's version shows a write")

    @task(views="torch")
    def cheat(x: Read):
        (x if is_counted else x.data).add_(1)

    rt = Runtime(device)
    cheat(x := rt.array(np.ones(size)))
    with pytest.raises(ValueError, match="which is Read"):
        rt.wait()
    if "cuda" in device or (device == "cpu" and size == LARGE):
        for read in (x.numpy, rt.wait):
            with pytest.raises(ValueError, match="can be trusted"):
                read()
    else:
        assert (x.numpy() == 1).all()


def test_a_write_to_a_read_only_mapping_is_an_error(device, tmp_path):
    @task(views="torch")
    def cheat(x: Read):
        x.add_(1)

    np.save(tmp_path / "ones.npy", np.ones(200_000))
    array, rt = np.load(tmp_path / "ones.npy", mmap_mode="r"), Runtime(device)
    with (
        pytest.raises(ValueError, match="which is Read"),
        rt,
        rt.borrow(array, writable=False) as x,
    ):
        cheat(x)
    assert (array == 1).all()
