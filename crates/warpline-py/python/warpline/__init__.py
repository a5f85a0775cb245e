"""A dense solver and a bulk tensor loader, for CPUs and NVIDIA GPUs.

>>> import warpline
>>> warpline.solve([[4.0, 2.0], [2.0, 5.0]], [8.0, 12.0])
array([1., 2.])

`warpline.linalg` stands in for `numpy.linalg`, `warpline.torch` loads and saves tensors, and
`warpline.tasks` runs functions and kernels as tasks. Importing any of them touches no GPU.
"""

from . import linalg
from ._core import VERSION as __version__
from ._core import Tensor
from ._errors import DeviceError, FormatError
from ._linalg import LU, Cholesky, cholesky, inv, logdet, lu, matmul, slogdet, solve
from ._runtimes import cuda_libraries, empty_cache, gpus
from ._safetensors.safe_open import safe_open
from ._tensors import Weights, load, upload

__all__ = [
    "LU",
    "Cholesky",
    "DeviceError",
    "FormatError",
    "Tensor",
    "Weights",
    "__version__",
    "cholesky",
    "cuda_libraries",
    "empty_cache",
    "gpus",
    "inv",
    "linalg",
    "load",
    "logdet",
    "lu",
    "matmul",
    "safe_open",
    "slogdet",
    "solve",
    "upload",
]
