"""SciPy's own installed tests of the functions that the runner takes over, with ours for every size."""

import json

import pytest

FUNCTIONS = (
    "solve inv det cholesky cho_factor cho_solve solve_triangular lstsq qr eigh eigvalsh svd "
    "svdvals pinv"
)

# By file, the words of which a test's name has one. SciPy's versions rename and add tests.
CHOSEN = {
    "test_basic": "TestSolve: TestSolveTriangular TestInv TestDet TestLstsq TestPinv auto_rcond "
    "TestOverwrite TestDTypes",
    "test_decomp": "TestEigh TestSVD TestQR TestOverwrite TestNullSpace nan_error aligned "
    "test_subspace_angles",
    "test_decomp_cholesky": "TestCholesky: TestChoFactor TestOverwrite",
    "test_batch": "test_matmat test_pinv cholesky[ test_svd polar_qr test_eigh[ test_solve[ "
    "cho_solve[ solve_triangular test_lstsq",
}

# Why a test may fail, and how the names of those tests begin.
EXPECTED = {
    "We refuse a matrix that is singular to working precision, where SciPy warns": (
        "TestInv::test_ill_cond"
    ),
    "We solve a matrix that is only badly scaled, and do not warn": (
        "TestSolve::test_ill_condition_warning"
    ),
    "We say in other words that a matrix is not positive definite": (
        "TestSolve::test_exactly_singular_gh22263[pos TestCholesky::test_non_posdef "
        "TestChoFactor::test_non_posdef"
    ),
    "We leave an argument intact that may be overwritten, unless it is to hold the result": (
        "TestSolve::test_overwrite_args TestDet::test_overwrite_a TestLstsq::test_overwrite[ "
        "TestSVD_GESDD::test_overwrite[ TestSVD_GESVD::test_overwrite[ TestQR::test_overwrite_args"
    ),
    "A small eigenvalue is accurate relative to the largest, even in a diagonal matrix": (
        "test_auto_rcond[pinvh"
    ),
    "A stack with `b` stays with SciPy, whose eigenvectors have other signs than ours": (
        "TestBatch::test_eigh["
    ),
}
EXPECTED_ON_GPU = {
    "The tolerance is that of LAPACK's own rounding, which Jacobi's method exceeds by a few ε": (
        "TestPinv::test_atol_rtol test_subspace_angles"
    ),
}

PROGRAM = """
    import json, os, sys
    import pytest, scipy.linalg
    from warpline import accelerate
    from warpline.linalg import _routing

    chosen = json.loads(sys.argv[2])

    class Outcomes:
        passed, failed = 0, {}

        def pytest_collection_modifyitems(self, items):
            items[:] = [
                item
                for item in items
                if any(word in item.nodeid for word in chosen[item.path.stem].split())
                and not item.get_closest_marker("xslow")
            ]

        def pytest_runtest_logreport(self, report):
            self.passed += report.passed and report.when == "call"
            if report.failed:
                self.failed[report.nodeid.partition("::")[2]] = report.longreprtext

    folder = os.path.join(os.path.dirname(scipy.linalg.__file__), "tests")
    arguments = [os.path.join(folder, f"{name}.py") for name in chosen]
    arguments += ["-q", "--noconftest", "-c", os.devnull, "-p", "no:cacheprovider", "--tb=short"]
    accelerate.install()
    with _routing.forcing(sys.argv[1]):
        pytest.main([*arguments, "--assert=plain", "--disable-warnings"], [outcomes := Outcomes()])
    print(json.dumps([outcomes.passed, outcomes.failed, accelerate.report()]))
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def test_scipys_tests_pass_but_for_those_listed(script, device):
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    lines = script(PROGRAM, device, json.dumps(CHOSEN), **environment)
    passed, failed, rows = json.loads(lines[-1])
    listed = EXPECTED if device == "cpu" else EXPECTED | EXPECTED_ON_GPU
    expected = tuple(" ".join(listed.values()).split())
    unexpected = [
        f"{name}\n{text}" for name, text in failed.items() if not name.startswith(expected)
    ]
    if unexpected:
        pytest.fail("\n".join(unexpected), pytrace=False)
    assert passed > 1000
    ours = {function for function, _, place, *_ in rows if place == device}
    assert ours >= {f"scipy.linalg.{name}" for name in FUNCTIONS.split()}
    # A fault of ours would hide behind the fallback.
    reasons = {reason for *_, reason, _, _ in rows}
    assert not {each for each in reasons if "Error: " in each and "LinAlgError" not in each}
