"""scikit-learn's estimators, imported before `install`, run on our code and give the same results."""

import numpy as np
import pytest
from warpline import accelerate

pytest.importorskip("sklearn")

from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.kernel_ridge import KernelRidge


@pytest.fixture
def compare(device):
    """Asserts that a job gives the same with us, and that its large calls were these, and ours."""

    def run(job, functions, tolerance=1e-8):
        expected = job()
        accelerate.install(device)
        try:
            found = job()
        finally:
            accelerate.uninstall()
        went = {(row.function, row.place) for row in accelerate.report()}
        assert went == {(function, device) for function in functions}, accelerate.report()
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * abs(theirs).max())

    return run


@pytest.fixture
def points(normal):
    x = normal((300, 2))
    return x, np.sin(x).sum(1) + normal(300) / 10, normal((40, 2))


def test_a_gaussian_process_finds_the_same_kernel_and_posterior(compare, points):
    x, y, new = points

    def job():
        model = GaussianProcessRegressor(RBF() + WhiteKernel(0.1)).fit(x, y)
        return model.kernel_.theta, model.L_, *model.predict(new, return_std=True)

    names = "cholesky", "cho_solve", "solve_triangular"
    compare(job, [f"scipy.linalg.{name}" for name in names], 1e-5)


@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 300)])
def test_kernel_ridge_predicts_the_same(compare, points, weights):
    x, y, new = points

    def job():
        model = KernelRidge(kernel="rbf", alpha=0.01).fit(x, y, weights)
        return model.dual_coef_, model.predict(new)

    compare(job, ["scipy.linalg.solve"])


@pytest.mark.filterwarnings("ignore:Singular matrix")
def test_kernel_ridge_falls_back_to_least_squares_for_a_kernel_that_is_not_definite(
    compare, points
):
    x, y, new = points

    def job():
        return [KernelRidge(kernel="sigmoid", alpha=0.1).fit(x, y).predict(new)]

    compare(job, ["scipy.linalg.solve", "scipy.linalg.lstsq"])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 1e-3)])
@pytest.mark.parametrize(
    ("solver", "function"), [("full", "scipy.linalg.svd"), ("covariance_eigh", "numpy.linalg.eigh")]
)
def test_pca_finds_the_same_components(compare, normal, solver, function, dtype, tolerance):
    x = (normal((900, 200)) * 0.9 ** np.arange(200)).astype(dtype)

    def job():
        model = PCA(5, svd_solver=solver)
        return model.fit_transform(x), model.components_, model.explained_variance_

    compare(job, [function], tolerance)
