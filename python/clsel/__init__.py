"""OpenCL kernels on the best devices of a node or a cluster, over NumPy arrays.

with clsel.Runtime() as runtime:
    saxpy = runtime.kernel(source, "saxpy")
    saxpy(x.shape, None, 2.0, x, y)
# y holds the result
"""

from clsel._core import Error, Kernel, LocalMemory, Use, read, update, version, write
from clsel._core import max as max
from clsel._core import min as min
from clsel._core import sum as sum
from clsel._devices import Device, Report, best_device, probe
from clsel._runtime import Runtime, gemm, solve

__version__ = version()

# `sum`, `min` and `max` would hide Python's own.
__all__ = [
    "Device",
    "Error",
    "Kernel",
    "LocalMemory",
    "Report",
    "Runtime",
    "Use",
    "best_device",
    "gemm",
    "probe",
    "read",
    "solve",
    "update",
    "write",
]
