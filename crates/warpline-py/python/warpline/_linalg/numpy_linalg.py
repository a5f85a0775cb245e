"""NumPy's own functions and result types, bound before anything can replace them with ours."""

from collections import namedtuple
from typing import Any

import numpy as np

# The public module hands these on, and stays NumPy's when that one is patched.
_source: Any = getattr(np.linalg, "_linalg", None) or vars(np.linalg)["linalg"]

NAMES: dict[str, Any] = {
    name: getattr(_source, name, None) or getattr(np.linalg, name) for name in np.linalg.__all__
}


def _result(name: str, fields: str) -> Any:
    # Before 1.25, NumPy returned plain tuples.
    return getattr(_source, name, None) or namedtuple(name, fields)


EighResult = _result("EighResult", "eigenvalues eigenvectors")
QRResult = _result("QRResult", "Q R")
SlogdetResult = _result("SlogdetResult", "sign logabsdet")
SVDResult = _result("SVDResult", "U S Vh")
