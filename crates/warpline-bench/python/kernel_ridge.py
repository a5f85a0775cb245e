"""A scikit-learn script that knows nothing of Warpline: kernel_ridge.py POINTS"""

import json
import sys
import time

import numpy as np
from sklearn.kernel_ridge import KernelRidge

rng = np.random.default_rng(0)
x = rng.standard_normal((int(sys.argv[1]), 8))
y = np.sin(x).sum(1) + 0.1 * rng.standard_normal(len(x))

began = time.perf_counter()
model = KernelRidge(kernel="rbf", alpha=0.1).fit(x, y)
seconds = time.perf_counter() - began

predictions = model.predict(rng.standard_normal((100, 8)))
print(json.dumps({"seconds": seconds, "predictions": predictions.tolist()}))
