"""The functions of `numpy.linalg`, which `warpline.linalg` has with the same arguments."""

import inspect
from typing import Any

import numpy as np

from .. import linalg
from .._arrays import Array
from ..linalg._routing import Options
from ._route import Declined, Route


class NumpyRoute(Route):
    """Others, such as `norm` and `tensorsolve`, gain because they call these."""

    module = "numpy.linalg"
    names = (
        *("solve", "inv", "det", "slogdet", "cholesky", "matmul", "lstsq", "pinv", "matrix_rank"),
        *("qr", "eigh", "eigvalsh", "svd", "svdvals"),
    )

    def compute(self, bound: inspect.BoundArguments, arrays: list[Array], options: Options) -> Any:
        if (mode := bound.arguments.get("mode", "r")) not in ("reduced", "complete", "r"):
            raise Declined(f"mode={mode!r}")
        is_old_solve = self.name == "solve" and np.__version__.startswith("1.")
        if is_old_solve and arrays[0].ndim > 2 and arrays[1].ndim < arrays[0].ndim:
            raise Declined("NumPy 1 broadcasts b differently")
        return getattr(linalg, self.name)(*bound.args, **bound.kwargs, **options)
