"""Arrays of more than 2³¹ elements, and giving memory back. These need 60 GB on the GPU."""

import numpy as np
import pytest
import torch
import warpline
from warpline import linalg

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def empty_gpu():
    warpline.empty_cache(), torch.cuda.empty_cache()
    yield
    warpline.empty_cache(), torch.cuda.empty_cache()


def test_a_square_matrix_may_have_more_than_2_to_the_31_elements():
    n = 46_400
    a, x = torch.rand(n, n, device="cuda:0").sub_(0.5), torch.rand(n, device="cuda:0")
    a.diagonal().add_(500)
    b = linalg.matmul(a, x)
    assert a.numel() > 2**31
    assert (b[-100:] - a[-100:] @ x).abs().max() < 0.05
    assert (linalg.solve(a, b) - x).abs().max() < 1e-2


def test_eigenvectors_may_have_more_than_2_to_the_31_elements():
    n = 46_400
    a, z = torch.rand(n, n, device="cuda:0").sub_(0.5), torch.randn(n, device="cuda:0")
    a = a + a.T
    torch.cuda.empty_cache()
    w, v = linalg.eigh(a)
    y = v @ z
    assert (a @ y - v @ (w * z)).norm() < 1e-4 * w[-1] * z.norm()
    assert (y @ v - z).norm() < 1e-4 * z.norm()


def test_a_tall_matrix_may_have_more_than_2_to_the_31_elements():
    a, x = torch.randn(2**24 + 2**20, 128, device="cuda:0"), torch.rand(128, device="cuda:0")
    # Only the rows beyond element 2³¹ determine the last unknown.
    a[: 2**24, -1] = 0
    b = torch.cat([rows @ x for rows in a.split(2**20)])
    found, _, rank, _ = linalg.lstsq(a, b, rcond=1e-5)
    assert rank == 128
    assert (found - x).abs().max() < 1e-3


def test_a_stack_may_have_more_than_2_to_the_31_elements():
    count = 2**21 + 1000
    a, x = torch.rand(count, 32, 32, device="cuda:0"), torch.rand(count, 32, 1, device="cuda:0")
    a.diagonal(0, 1, 2).add_(32)
    b = linalg.matmul(a, x)
    assert (b[-2000:] - a[-2000:] @ x[-2000:]).abs().max() < 1e-3
    assert (linalg.solve(a, b) - x).abs().max() < 1e-4
    a[-3, 7] = 0
    with pytest.raises(linalg.LinAlgError, match=f"^matrix {count - 3} of the stack"):
        linalg.solve(a, b)


@pytest.mark.parametrize("matmul", [warpline.matmul, linalg.matmul])
def test_the_memory_of_a_large_product_is_back_at_once(matmul):
    a = np.ones((16_384, 16_384))
    # The libraries' code and handles stay, and are no part of the product.
    matmul(a[:2048, :2048], a[:2048, :2048], device="cuda:0")
    free, _ = torch.cuda.mem_get_info(0)
    product = matmul(a, a, device="cuda:0")
    assert free - torch.cuda.mem_get_info(0)[0] < 600 * 2**20
    assert product[-1, -1] == len(a)


@pytest.mark.parametrize("decompose", [linalg.qr, linalg.eigh, linalg.svdvals])
def test_the_memory_of_a_large_decomposition_is_back_at_once(decompose, rng):
    a = rng.random((6000, 6000) if decompose is linalg.eigh else (400_000, 500))
    decompose(a[:2000, :2000], device="cuda:0")
    free, _ = torch.cuda.mem_get_info(0)
    decompose(a, device="cuda:0")
    assert free - torch.cuda.mem_get_info(0)[0] < 600 * 2**20
