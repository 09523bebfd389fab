"""Launches and linear algebra on the selected devices."""

from __future__ import annotations

import json
import os
import sys
from types import SimpleNamespace, TracebackType
from typing import TYPE_CHECKING, Any

from clsel import _core

# The `clsel` command imports this too, and should not wait for NumPy.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def _is_child_of_multiprocessing() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


class Runtime(_core.Runtime):
    """The selected devices of this node, or of all ranks under mpirun.

    Rank 0 gets the runtime. The other ranks work for it until it is closed, and then raise SystemExit.

    `devices`, `require`, `rule`, `scheduler`, `chunks`, `isolate`, `spot_check` and `launch_timeout` are the options of
    `clsel run`. `mpi` may be False, to keep to this process, or an mpi4py communicator.
    """

    def __init__(
        self,
        *,
        devices: str = "",
        require: str = "",
        rule: str = "",
        scheduler: str = "",
        chunks: int = 0,
        isolate: bool = False,
        spot_check: float = 0,
        launch_timeout: float = 0,
        mpi: Any = True,
    ) -> None:
        options = SimpleNamespace(
            devices=str(devices),
            require=require,
            rule=rule,
            scheduler=scheduler,
            chunks=chunks,
            isolate=bool(isolate),
            spot_check=float(spot_check),
            launch_timeout=float(launch_timeout),
            # A child inherits the launcher's variables, but is no rank.
            mpi=mpi and not _is_child_of_multiprocessing() if isinstance(mpi, bool) else mpi.py2f(),
        )
        for name in ("require", "rule", "scheduler"):
            if not isinstance(getattr(options, name), str):
                raise TypeError(f"{name} must be text")
        if not isinstance(chunks, int) or chunks < 0:
            raise ValueError(f"chunks must be a whole number from 0 on, not {chunks!r}")
        super().__init__(options)
        self._closed = False
        self._last_summaries: dict[bool, str] = {}

    def kernel(self, source: str, name: str, options: str = "") -> _core.Kernel:
        """Builds the kernel `name` from OpenCL C, with these build options."""
        if not isinstance(source, str) or ("{" not in source and os.path.isfile(source)):
            raise TypeError("source is the kernel's text; for a file, pass pathlib.Path(path).read_text()")
        return _core.Kernel(self, source, name, options)

    def summary(self) -> dict[str, Any]:
        """What each device has done so far, and why launches were not split, as in `clsel run --summary`."""
        summary: dict[str, Any] = json.loads(self._last_summaries.get(True) or self._summary(True))
        return summary

    def summary_text(self) -> str:
        """The same as a table."""
        return self._last_summaries.get(False) or self._summary(False)

    def gemm(self, a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
        """The product of two matrices: float32 if both are, and else float64. It starts with `finish`."""
        import numpy as np

        self.finish()
        left, right = _real(a, "a"), _real(b, "b")
        if left.ndim != 2 or right.ndim != 2:
            raise ValueError(f"a and b must have two dimensions, but their shapes are {left.shape} and {right.shape}")
        if left.shape[1] != right.shape[0]:
            raise ValueError(f"cannot multiply matrices of the shapes {left.shape} and {right.shape}")
        dtype = np.float32 if left.dtype.type is right.dtype.type is np.float32 else np.float64
        product = np.zeros((left.shape[0], right.shape[1]), dtype)
        if left.size and right.size:
            m, n = product.shape
            self._multiply(
                m, n, left.shape[1], np.ascontiguousarray(left, dtype), np.ascontiguousarray(right, dtype), product
            )
            self.finish()
        return product

    def solve(self, a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
        """Solves a x = b in float64, for a square matrix and a vector or matrix. It starts with `finish`.

        A singular matrix raises `Error`.
        """
        import numpy as np

        self.finish()
        matrix, sides = _real(a, "a"), _real(b, "b")
        if matrix.ndim != 2 or sides.ndim not in (1, 2) or not matrix.shape[0] == matrix.shape[1] == len(sides):
            raise ValueError(
                f"a must be square and b must have as many rows, but they are {matrix.shape} and {sides.shape}"
            )
        solution = np.zeros(sides.shape)
        if solution.size:
            self._solve(
                len(sides), np.ascontiguousarray(matrix, np.float64), np.ascontiguousarray(sides, np.float64), solution
            )
        return solution

    def close(self) -> None:
        """Does what `finish` does, and then lets the devices and the other ranks go."""
        try:
            if not self._closed:
                self.finish()
                self._last_summaries = {as_json: self._summary(as_json) for as_json in (True, False)}
        finally:
            self._closed = True
            self._close()

    def __enter__(self) -> Runtime:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._note_interrupt()
            self._closed = True
        try:
            self.close()
        except _core.Error:
            # The first error says more.
            if error is None:
                raise


def _real(values: ArrayLike, name: str) -> NDArray[Any]:
    import numpy as np

    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def gemm(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """`Runtime.gemm` in a runtime of its own, on this node."""
    with Runtime(mpi=False) as runtime:
        return runtime.gemm(a, b)


def solve(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """`Runtime.solve` in a runtime of its own, on this node."""
    with Runtime(require="fp64", mpi=False) as runtime:
        return runtime.solve(a, b)
