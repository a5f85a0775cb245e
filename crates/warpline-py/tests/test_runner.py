"""`python -m warpline` runs a program as `python` does."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

RUNNER = ("-m", "warpline")
SOLVE = """
    import numpy as np
    a = np.random.default_rng(0).standard_normal((200, 200))
    x = np.linalg.solve(a, a[:, 0])
    assert np.allclose(x, np.eye(200)[0])
"""


@pytest.fixture
def python(tmp_path):
    """Saves a source as work/script.py, and runs Python in the folder above it."""
    (tmp_path / "work").mkdir()

    def run(source, *words, **environment):
        (tmp_path / "work/script.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | environment,
            input="typed",
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def both_ways(python):
    """Asserts that a program does the same with and without us, and returns what that is."""

    def run(source, *program, flags=(), **environment):
        program = program or ["work/script.py"]
        plain = python(source, *flags, *program, **environment)
        assert python(source, *flags, *RUNNER, "--device", "cpu", *program, **environment) == plain
        return plain

    return run


@pytest.mark.parametrize(
    "program", [["work/script.py"], ["-m", "work.script"], ["-c", "import work.script"]]
)
def test_a_program_sees_what_python_gives_it(both_ways, program):
    source = """
        import os, sys, __main__
        print(sys.argv, sys.path, sorted(os.environ.items()), sys.stdin.read(), sys.flags)
        print(__name__, __file__, __package__, sorted(vars(__main__)), sys._getframe().f_back is None)
        print("numpy" in sys.modules)
        import numpy
        print("scipy" in sys.modules, type(numpy.__loader__), type(numpy.__spec__.loader))
    """
    status, output, _ = both_ways(source, *program, "--report", "-h", "a b", flags=["-OB"])
    assert status == 0 and "'--report', '-h', 'a b'" in output and "optimize=1" in output


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(3)", 3), ("sys.exit('why')", 1), ("raise KeyboardInterrupt", -signal.SIGINT)],
)
def test_the_exit_status_is_the_programs(both_ways, ending, status):
    assert both_ways(f"import sys, numpy\n{ending}")[0] == status


def test_a_missing_script_is_pythons_error(both_ways):
    assert both_ways("", "absent.py")[0] == 2


@pytest.mark.skipif(sys.version_info < (3, 11), reason="`raise` restores the frame that it is in")
def test_tracebacks_and_warnings_have_none_of_our_frames(both_ways):
    source = """
        import traceback
        import numpy as np, scipy.linalg
        try:
            np.linalg.inv(np.zeros((2, 2)))
        except np.linalg.LinAlgError:
            traceback.print_exc()
        scipy.linalg.solve(scipy.linalg.hilbert(14), np.ones(14))
        scipy.linalg.solve(np.full((200, 200), np.nan), np.ones(200))
    """
    status, _, errors = both_ways(source)
    assert status == 1 and "LinAlgWarning" in errors and "infs or NaNs" in errors


def test_our_refusal_is_raised_at_the_scripts_line(python):
    source = "import numpy as np\nnp.linalg.inv(np.ones((200, 200)))"
    status, _, errors = python(source, *RUNNER, "--device=cpu", "work/script.py")
    assert status == 1 and "LinAlgError: Singular matrix" in errors
    assert errors.count("Traceback") == 1 and f"{os.sep}warpline{os.sep}" not in errors


def test_the_programs_own_sitecustomize_still_runs(both_ways, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import numpy\nword = 'customised'")
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, [os.getenv("PYTHONPATH")])])
    source = "import sys\nprint(sys.modules['sitecustomize'].word)"
    assert both_ways(source, PYTHONPATH=path)[1].startswith("customised")


@pytest.mark.parametrize(
    "first", ["numpy.linalg", "warpline", "warpline.accelerate", "scipy.linalg"]
)
def test_the_report_lists_the_large_calls_whatever_is_imported_first(python, first):
    source = f"    import {first}{SOLVE}    np.linalg.inv(a[:9, :9])\n    raise SystemExit(4)"
    status, output, errors = python(source, *RUNNER, "--report", "--device=cpu", "work/script.py")
    _, row = errors.splitlines()
    assert (status, output) == (4, "")
    assert row.split()[:5] == ["numpy.linalg.solve", "200x200,", "200", "cpu", "1"]


def test_a_program_without_large_calls_has_an_empty_report(python):
    assert "no large calls" in python("", *RUNNER, "--report", "work/script.py")[2]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_get_the_scripts_classes_and_the_functions_taken_over(python, accelerator, method):
    source = f"""{SOLVE}
    import multiprocessing, scipy.linalg, warpline.accelerate

    class Job:
        def __init__(self, solve):
            self.solve = solve

        def run(self):
            assert np.allclose(self.solve(a, a[:, 0]), x)
            return [row.reason for row in warpline.accelerate.report()]

    if __name__ == "__main__":
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.map(Job.run, [Job(np.linalg.solve), Job(scipy.linalg.solve)]))
    """
    words = "-Wignore", *RUNNER, "--report", "--device", accelerator, "work/script.py"
    status, output, errors = python(source, *words)
    assert status == 0, errors
    assert ("was forked" in output) == (method == "fork")
    assert errors.count("numpy.linalg.solve") == 1 and accelerator in errors


def test_a_missing_device_is_a_warning_and_the_program_runs(python):
    status, _, errors = python(SOLVE, *RUNNER, "--report", "--device=cuda:63", "work/script.py")
    assert status == 0 and "all calls stay" in errors and "DeviceError" in errors


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a script"),
        (["--repor", "work/script.py"], "unrecognized arguments"),
        (["--device", "gpu", "work/script.py"], "the device must be"),
        (["--device-memory", "much", "work/script.py"], "much"),
    ],
)
def test_wrong_options_are_refused_before_the_program_runs(python, words, message):
    status, output, errors = python("print('ran')", *RUNNER, *words)
    assert (status, output) == (2, "") and message in errors.splitlines()[-1]


@pytest.mark.cuda
def test_a_loop_of_calls_that_are_each_too_short_reaches_the_gpu(python):
    source = """
        import numpy as np, warpline.accelerate
        a = np.random.default_rng(0).standard_normal((3500, 3500))
        for _ in range(100):
            np.linalg.solve(a, a[0])
            if any(row.place == "gpu" for row in warpline.accelerate.report()):
                break
        else:
            raise SystemExit(1)
    """
    status, _, errors = python(source, *RUNNER, "--report", "work/script.py")
    assert status == 0, errors
