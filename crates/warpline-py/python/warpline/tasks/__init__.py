"""Tasks on CPUs and NVIDIA GPUs.

Each task says which data it reads and writes. The runtime works out the order, moves the data and
picks the streams. The result is that of running the tasks one by one, as submitted.

>>> from warpline.tasks import Read, Runtime, Update, task
>>> @task
... def axpy(a: float, x: Read, y: Update) -> None:
...     y += a * x
>>> rt = Runtime()
>>> x, y = rt.array([1.0, 2.0]), rt.zeros(2)
>>> axpy(3.0, x, y)
>>> y.numpy()
array([3., 6.])
"""

from ._data import Data
from ._kernel import Kernel
from ._modes import Commute, Max, Min, Read, Sum, Update, Write
from ._runtime import Graph, Runtime
from ._task import Task, task

__all__ = [
    "Commute",
    "Data",
    "Graph",
    "Kernel",
    "Max",
    "Min",
    "Read",
    "Runtime",
    "Sum",
    "Task",
    "Update",
    "Write",
    "task",
]
