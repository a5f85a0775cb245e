"""Dense linear algebra on NumPy's arrays."""

from .factors import LU, Cholesky, cholesky, lu
from .product import matmul
from .solving import inv, logdet, slogdet, solve

__all__ = ["LU", "Cholesky", "cholesky", "inv", "logdet", "lu", "matmul", "slogdet", "solve"]
