"""What a task takes from its caller: arguments, loans and modes."""

import collections
import threading

import numpy as np
import pytest
import torch
from warpline.tasks import Read, Runtime, Update, Write, task


@pytest.fixture
def rt(device):
    with Runtime(device) as runtime:
        yield runtime


def test_arrays_in_containers_are_copied_at_the_call(rt):
    @task
    def total(y: Write, pair, more):
        assert go.wait(60)
        y[...] = pair.first + sum(more["all"][0])

    go, values = threading.Event(), np.ones(1)
    pair, more = collections.namedtuple("Pair", "first")(values), {"all": [(values, values)]}
    total(y := rt.zeros(1), pair, more)
    values += 5
    more.clear()
    go.set()
    assert y.item() == 3


def test_a_change_to_a_plain_list_is_an_error(rt):
    @task
    def collect(x: Read, found):
        found.append(1)

    collect(rt.zeros(1), [])
    with pytest.raises(TypeError, match="would be lost"):
        rt.wait()


def test_data_cannot_be_compared():
    x = Runtime("cpu").zeros(3)
    for compare in (lambda: x == [0, 0, 0], lambda: x[0] == x[0], lambda: x != (0, 0, 0)):
        with pytest.raises(TypeError, match="comparisons"):
            compare()


def test_an_array_is_read_only_until_its_last_loan_ends(rt):
    array = np.ones(3)
    loans = [rt.borrow(array, writable=False) for _ in range(2)]
    for loan in loans:
        loan.__enter__()
    for loan in loans:
        assert not array.flags.writeable
        loan.__exit__(None, None, None)
    assert array.flags.writeable


def test_a_body_has_the_callers_modes_of_numpy_and_autograd(rt):
    @task
    def divide(x: Update):
        x /= 0

    @task(views="torch")
    def look(y: Write):
        y[0], y[1] = torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    for mode, expected in [
        (torch.no_grad, [0, 0]),
        (torch.inference_mode, [0, 1]),
        (torch.enable_grad, [1, 0]),
    ]:
        with mode():
            look(y := rt.zeros(2))
        assert y.numpy().tolist() == expected
    with np.errstate(all="raise"):
        divide(rt.array(1.0))
    with pytest.raises(FloatingPointError):
        rt.wait()
