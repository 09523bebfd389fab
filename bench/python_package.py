#!/usr/bin/python3
"""The Python package beside PyOpenCL, on the best device. Needs build/python on PYTHONPATH."""

import argparse
import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import clsel
import numpy as np
from targets import report_target

cl: Any = importlib.import_module("pyopencl")

SOURCE = """__kernel void scale(float a, __global const float* x, __global float* y) {
  y[get_global_id(0)] = a * x[get_global_id(0)];
}"""
LAUNCHES = 5000
# How PyOpenCL may get the arrays. The fastest way is the baseline.
PASSINGS = ("enqueue_copy", "COPY_HOST_PTR", "USE_HOST_PTR")


def race(contestants: list[Callable[[], float]], rounds: int) -> list[float]:
    """Their median times, after one round to warm up."""
    times = [[contestant() for contestant in contestants] for _ in range(rounds + 1)]
    return [statistics.median(own) for own in zip(*times[1:], strict=True)]


def on_fresh_arrays(count: int, work: Callable[[Any, Any], None]) -> Callable[[], float]:
    def timed() -> float:
        x, y = np.ones(count, np.float32), np.empty(count, np.float32)
        start = time.perf_counter()
        work(x, y)
        seconds = time.perf_counter() - start
        if not (y == 2).all():
            raise RuntimeError("a result is wrong")
        return seconds

    return timed


def import_seconds() -> float:
    script = "import time, numpy; start = time.perf_counter(); import clsel; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    device = clsel.best_device()
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    theirs = cl.Program(context, SOURCE).build().scale
    theirs.set_scalar_arg_dtypes([np.float32, None, None])

    def with_pyopencl(passing: str, launches: int, waits: bool) -> Callable[[Any, Any], None]:
        def buffer_for(array: Any, flags: int) -> Any:
            if passing == "USE_HOST_PTR":
                return cl.Buffer(context, flags | cl.mem_flags.USE_HOST_PTR, hostbuf=array)
            if passing == "COPY_HOST_PTR" and flags == cl.mem_flags.READ_ONLY:
                return cl.Buffer(context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)
            return cl.Buffer(context, flags, array.nbytes)

        def work(x: Any, y: Any) -> None:
            given, result = buffer_for(x, cl.mem_flags.READ_ONLY), buffer_for(y, cl.mem_flags.WRITE_ONLY)
            if passing == "enqueue_copy":
                cl.enqueue_copy(queue, given, x, is_blocking=False)
            for _ in range(launches):
                theirs(queue, x.shape, None, 2.0, given, result)
                if waits:
                    queue.finish()
            cl.enqueue_copy(queue, y, result)

        return work

    with clsel.Runtime() as runtime:
        ours = runtime.kernel(SOURCE, "scale")

        def with_clsel(launches: int, waits: bool) -> Callable[[Any, Any], None]:
            def work(x: Any, y: Any) -> None:
                for _ in range(launches):
                    ours(x.shape, None, 2.0, x, y)
                    if waits:
                        runtime.wait()
                runtime.finish()

            return work

        def compare(count: int, launches: int, waits: bool) -> tuple[float, float]:
            ways = [*(with_pyopencl(passing, launches, waits) for passing in PASSINGS), with_clsel(launches, waits)]
            *plain, own = race([on_fresh_arrays(count, way) for way in ways], rounds)
            print("  " + ", ".join(f"{name} {time:.3f} s" for name, time in zip(PASSINGS, plain, strict=True)))
            return min(plain), own

        print(device.name)
        plain, own = compare(1 << 28, 1, False)
        report_target(
            f"1 GiB in and 1 GiB out: speed over PyOpenCL's, which takes {plain:.3f} s", plain / own, least=3.5
        )
        for waits in (False, True):
            plain, own = compare(256, LAUNCHES, waits)
            report_target(
                f"a launch{' and a wait' * waits}, over PyOpenCL's {1e6 * plain / LAUNCHES:.1f} µs", own / plain, most=1
            )
    report_target("import clsel after NumPy, in ms", 1e3 * race([import_seconds], rounds)[0], most=50)


if __name__ == "__main__":
    main()
