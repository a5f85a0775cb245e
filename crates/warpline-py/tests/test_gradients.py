"""Gradients in PyTorch."""

import pytest
import torch
import warpline
from numpy.linalg import LinAlgError
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from warpline import linalg


@pytest.fixture(params=[float, complex])
def leaf(request, normal, torch_device):
    def make(*shape, kind=request.param):
        return torch.tensor(normal(shape, kind), device=torch_device, requires_grad=True)

    return make


def check(function, *inputs):
    assert gradcheck(function, inputs, fast_mode=True, nondet_tol=1e-12)
    assert gradgradcheck(function, inputs, fast_mode=True, nondet_tol=1e-12)


def definite(g):
    return g @ g.mH + torch.eye(g.shape[-1], device=g.device)


@pytest.mark.parametrize("call", [warpline.solve, linalg.solve, warpline.matmul, linalg.matmul])
@pytest.mark.parametrize(
    ("axes", "right"),
    [((), (3,)), ((), (3, 2)), ((2,), (3,)), ((), (2, 3, 2)), ((2, 1), (4, 3, 1))],
)
def test_solutions_and_products_have_two_derivatives(leaf, call, axes, right):
    check(call, leaf(*axes, 3, 3), leaf(*right))


@pytest.mark.parametrize("call", [linalg.solve, linalg.matmul])
def test_a_real_operand_has_a_real_gradient(leaf, call):
    check(call, leaf(3, 3, kind=float), leaf(3))
    check(call, leaf(3, 3), leaf(3, kind=float))


@pytest.mark.parametrize("right", [(3,), (3, 2), (2, 3, 4)])
def test_a_vector_on_the_left_has_a_gradient(leaf, right):
    check(linalg.matmul, leaf(3), leaf(*right))


@pytest.mark.parametrize("axes", [(), (2,)])
def test_inverses_and_determinants_have_two_derivatives(leaf, axes):
    for call in (warpline.inv, linalg.inv, warpline.slogdet, linalg.slogdet, linalg.det):
        check(call, leaf(*axes, 3, 3))
    check(lambda g: warpline.logdet(definite(g)), leaf(*axes, 3, 3))


def test_only_the_triangle_that_is_read_has_a_gradient(leaf):
    def likelihood(g, junk, y):
        a, options = definite(g).tril() + junk.triu(1), {"assume_symmetric": True}
        return warpline.solve(a, y, **options) * warpline.logdet(a, **options)

    check(likelihood, leaf(3, 3), leaf(3, 3), leaf(3))


def test_gradients_are_pytorchs_in_single_precision(torch_device, hpd):
    a = torch.tensor(hpd(200, "float32"), device=torch_device, requires_grad=True)
    y = [1.0] * 200
    ours = warpline.solve(a, y).sum() + warpline.logdet(a)
    theirs = torch.linalg.solve(a, a.new_tensor(y)).sum() + torch.logdet(a)
    torch.testing.assert_close(torch.autograd.grad(ours, a), torch.autograd.grad(theirs, a))


def test_a_result_may_be_changed_in_place_and_torch_func_works(leaf):
    a, b = leaf(3, 3), leaf(2, 3, 1)
    linalg.matmul(a, b).mul_(2).abs().sum().backward()
    torch.testing.assert_close(a.grad, torch.autograd.grad((2 * a @ b).abs().sum(), a)[0])
    found = torch.func.grad(lambda a: linalg.slogdet(a).logabsdet)(a)
    torch.testing.assert_close(found, a.inverse().mH)


def test_a_nan_in_a_gradient_passes_through(leaf):
    a, b = leaf(3, 3), leaf(3, 2)
    x = linalg.solve(a, b)
    x.backward(x.new_tensor([[1, torch.nan]] * 3))
    assert b.grad.isnan().tolist() == [[False, True]] * 3


def test_a_gradient_may_vanish(torch_device):
    b = torch.ones(2, device=torch_device, requires_grad=True)
    (1e-30 * warpline.solve(1e18 * torch.eye(2, device=torch_device), b)).sum().backward()
    assert b.grad.tolist() == [0, 0]


def test_a_singular_matrix_has_no_gradient_of_its_determinant(torch_device):
    det = linalg.det(torch.ones(2, 2, device=torch_device, requires_grad=True))
    with pytest.raises(LinAlgError, match="singular"):
        det.backward()


@pytest.mark.parametrize(
    "name", ["cholesky", "qr", "eigh", "eigvalsh", "svd", "svdvals", "pinv", "matrix_rank", "lstsq"]
)
def test_no_other_function_drops_a_graph(leaf, name):
    a = definite(leaf(3, 3))
    arguments = [a.detach(), a] if name == "lstsq" else [a]
    with pytest.raises(NotImplementedError, match=f"{name} has no gradient"):
        getattr(linalg, name)(*arguments)
    with torch.no_grad():
        getattr(linalg, name)(*arguments)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_not_dropped():
    with forward_ad.dual_level(), pytest.raises(NotImplementedError):
        linalg.inv(forward_ad.make_dual(torch.eye(2), torch.eye(2)))
