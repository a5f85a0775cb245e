"""Most tests run on the CPU and on a simulated device, and with `-m cuda` on a GPU."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

# JAX would take three quarters of the GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=["cpu", "sim:1", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(params=["sim:1", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def accelerator(request):
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def torch_device(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def spd(rng):
    """Makes dense, symmetric positive definite matrices."""

    def make(n):
        g = rng.standard_normal((n, n))
        return g @ g.T / max(n, 1) + np.eye(n) / 10

    return make


@pytest.fixture(params=[np.float32, np.float64, np.complex64, np.complex128])
def dtype(request):
    return request.param


@pytest.fixture
def normal(rng):
    """Makes arrays of independent normal values. A square one needs its pivoting."""

    def make(shape, dtype=np.float64):
        values = rng.standard_normal(shape)
        if np.dtype(dtype).kind == "c":
            values = values + 1j * rng.standard_normal(shape)
        return values.astype(dtype)

    return make


@pytest.fixture
def hpd(normal):
    """Makes Hermitian positive definite matrices of any type."""

    def make(n, dtype):
        g = normal((n, n), np.result_type(dtype, float))
        gram = g @ g.conj().T / n
        return (gram + gram.conj().T + np.eye(n)).astype(dtype)

    return make


@pytest.fixture
def script(tmp_path):
    """Runs a program in a Python of its own, and returns the lines that it prints."""

    def run(source, *arguments, **environment):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", path, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout.splitlines()

    return run
