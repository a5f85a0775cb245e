"""`numpy.linalg`, with its large calls on a GPU or on all cores.

>>> from warpline import linalg
>>> linalg.solve([[4.0, 2.0], [2.0, 5.0]], [8.0, 12.0])
array([1., 2.])

Ours are `solve`, `inv`, `cholesky`, `det`, `slogdet`, `lstsq`, `qr`, `eigh`, `eigvalsh`, `svd`,
`svdvals`, `pinv`, `matrix_rank` and `matmul`. They also take the arrays of PyTorch, CuPy and JAX.
Every other name is NumPy's own object.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._linalg.numpy_linalg import NAMES as _NAMES
from ._decompositions import *
from ._least_squares import *
from ._solvers import *

if _TYPE_CHECKING:
    # Type checkers keep the first meaning of a name.
    from numpy.linalg import *  # type: ignore[assignment]
else:
    globals().update(_NAMES | globals())
    __all__ = list({"matmul": None, "svdvals": None} | _NAMES)
