"""NumPy's own installed tests of `numpy.linalg`, with our code in its place for every size."""

import json

# The tests that fail, and why.
EXPECTED = {
    "TestLstsq::test_rcond": "it expects rank 4 of a matrix of rank 3, from LAPACK's own rounding",
}

PROGRAM = """
    import json, os, sys
    import numpy as np, pytest, warpline
    from warpline.linalg import _routing

    class Outcomes:
        passed, failed = 0, {}

        def pytest_runtest_logreport(self, report):
            self.passed += report.passed and report.when == "call"
            if report.failed:
                self.failed[report.nodeid.partition("::")[2]] = report.longreprtext

    for name in warpline.linalg.__all__:
        setattr(np.linalg, name, getattr(warpline.linalg, name))
    arguments = [
        os.path.join(os.path.dirname(np.linalg.__file__), "tests", "test_linalg.py"),
        *("-q", "--noconftest", "-c", os.devnull, "-p", "no:cacheprovider", "--tb=short"),
        *("-k", f"not ({sys.argv[2]})"),
    ]
    with _routing.forcing(sys.argv[1]):
        pytest.main(arguments, [outcomes := Outcomes()])
        sent = _routing.runtime_of({}).bytes_to_device()
    print(json.dumps([outcomes.passed, outcomes.failed, sent]))
"""


def test_numpys_tests_pass_but_for_those_listed(script, device):
    # These start other processes, or take gigabytes, for the sake of NumPy's own BLAS.
    left_out = "xerbla or sdot_bug or blas64"
    if device == "sim:1":
        # These take most of the time, and repeat the calls of the others.
        left_out += " or generalized and (TestCond or TestDet or TestPinv)"
    lines = script(PROGRAM, device, left_out, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
    passed, failed, sent = json.loads(lines[-1])
    unexpected = [text for name, text in failed.items() if name not in EXPECTED]
    assert not unexpected, "\n".join(unexpected)
    assert passed > 350
    assert (sent > 0) == (device != "cpu")
