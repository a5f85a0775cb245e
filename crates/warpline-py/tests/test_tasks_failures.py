"""Bodies that fail, and mistakes that would otherwise be silent."""

import gc
import traceback
import weakref

import numpy as np
import pytest
from warpline.tasks import Read, Runtime, Update, Write, task


@pytest.fixture
def rt(device):
    with Runtime(device) as runtime:
        yield runtime


@pytest.fixture(params=["numpy", "cupy", "torch"])
def views(request):
    return request.param


def divide(x: Write, by):
    x[...] = 1 // by


def assign(x: Read, y: Write):
    y[...] = x


def test_an_exception_fails_only_its_task_and_returns_from_the_wait(rt, views):
    good, bad, later = (rt.zeros(1) for _ in range(3))
    for x, by in ((bad, 0), (good, 1)):
        task(views=views)(divide)(x, by)
    task(assign)(bad, later)
    with pytest.raises(ZeroDivisionError) as caught:
        rt.wait()
    assert traceback.extract_tb(caught.tb)[-1].line == "x[...] = 1 // by"
    assert caught.value.__notes__ == ["It was raised in the task `divide`."]
    assert good.item() == 1
    with pytest.raises(ZeroDivisionError):
        later.numpy()
    bad[...] = 5
    assert bad.item() == 5


def test_an_exception_keeps_its_class_its_fields_and_its_cause(rt):
    class Odd(Exception):
        def __init__(self, code):
            super().__init__(f"code {code}")
            self.code = code

    @task
    def fail(x: Write):
        raise Odd(7) from KeyError("first")

    fail(rt.zeros(1))
    with pytest.raises(Odd) as caught:
        rt.wait()
    error = caught.value
    assert (str(error), error.code, type(error.__cause__)) == ("code 7", 7, KeyError)


def test_the_end_of_a_block_raises_a_failure(device):
    array = np.ones(1)
    with pytest.raises(ZeroDivisionError), Runtime(device) as rt:
        task(divide)(rt.zeros(1), 0)
    with pytest.raises(ZeroDivisionError), rt.borrow(array) as x:
        task(divide)(x, 0)
    assert array.flags.writeable


def test_a_failure_does_not_keep_its_runtime_alive(device):
    def work():
        rt = Runtime(device)
        task(divide)(x := rt.zeros(1), 0)
        try:
            x.numpy()
        except ZeroDivisionError:
            return weakref.ref(rt)

    runtime = work()
    gc.collect()
    assert runtime() is None


def test_an_exception_holds_no_view(rt, views):
    @task(views=views)
    def fail(x: Read):
        raise ValueError(x)

    fail(rt.array([7]))
    with pytest.raises(ValueError, match="7") as caught:
        rt.wait()
    assert isinstance(caught.value.args[0], str)
    assert not [frame for frame, _ in traceback.walk_tb(caught.tb) if "x" in frame.f_locals]


def test_a_view_that_outlives_its_body_fails_the_task(rt, views):
    kept = []

    @task(views=views)
    def keep(x: Update):
        kept.append(x[1:])

    keep(rt.zeros(4))
    with pytest.raises(RuntimeError, match="kept a view of `x`"):
        rt.wait()


def test_a_view_in_garbage_has_not_been_kept(rt, views):
    @task(views=views)
    def litter(x: Update):
        cycle = [x]
        cycle.append(cycle)
        x += 1

    litter(x := rt.zeros(1))
    assert x.item() == 1


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_writing_what_is_read_fails_the_task(device, library):
    @task(views=library)
    def cheat(x: Read):
        x[1:] += 1

    rt = Runtime(device)
    cheat(rt.zeros(2))
    with pytest.raises(ValueError, match="read-only|which is Read"):
        rt.wait()


def test_a_result_that_is_not_written_is_an_error(rt):
    def rebind(y: Update):
        y = y + 1

    @task
    def give(y: Update):
        return y + 1

    @task
    def in_place(y: Update):
        return np.add(y, 1, out=y)

    with pytest.raises(TypeError, match=r"write `y\[...\] = `"):
        task(rebind)
    in_place(y := rt.zeros(1))
    assert y.item() == 1
    give(y)
    with pytest.raises(TypeError, match="returned a ndarray"):
        rt.wait()


def test_a_body_that_waits_fails_and_does_not_hang(rt):
    x, y = rt.zeros(1), rt.zeros(1)

    @task
    def block(x: Read, wait):
        wait()

    for wait in (rt.wait, y.numpy, rt.borrow(np.ones(1)).__enter__):
        block(x, wait)
        with pytest.raises(RuntimeError, match="cannot wait"):
            rt.wait()


def test_data_beyond_the_budget_is_a_memory_error(accelerator):
    with pytest.raises(MemoryError, match="budget"), Runtime(accelerator, device_memory=1024) as rt:
        task(views="torch")(divide)(rt.zeros(1 << 20), 1)
