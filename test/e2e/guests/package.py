"""The Python package as a user meets it. Each case is a function, which test_python.py runs in a process of its own."""

import multiprocessing
import os
import signal
import sys
import threading
import time

import clsel
import numpy as np
import pytest

SOURCE = """
__kernel void saxpy(float a, __global const float* x, __global float* y) {
  y[get_global_id(0)] += a * x[get_global_id(0)];
}
typedef struct { float value; int tag; } Pair;
__kernel void kinds(__global double* out, char c, ulong u, double d, float3 v, Pair p, __local int* own,
                    __global Pair* pairs, __global float2* z) {
  own[0] = p.tag;
  out[0] = c; out[1] = u >> 60; out[2] = d; out[3] = v.z; out[4] = own[0];
  pairs[1] = p;
  z[1] = z[0].yx;
}
__kernel void ring(__global const int* starts, __global const int* in, __global int* out) {
  const int i = get_global_id(0), n = get_global_size(0);
  for (int at = starts[i]; at < starts[i + 1]; ++at) out[at] = in[(i + 1) % n];
}
__kernel void long_work(__global uint* x, ulong rounds) {
  for (ulong i = 0; i < rounds; ++i) x[0] = x[0] * x[0] + 1;
}
"""
X = np.arange(4096, dtype=np.float32)


def doubled(_=None):
    y = np.zeros_like(X)
    with clsel.Runtime() as runtime:
        runtime.kernel(SOURCE, "saxpy")(X.shape, None, 2, X, y)
    return np.array_equal(y, 2 * X)


def arrays():
    with clsel.Runtime() as runtime:
        saxpy = runtime.kernel(SOURCE, "saxpy")
        y = np.zeros_like(X)
        fixed = X.copy()
        fixed.flags.writeable = False
        saxpy(X.shape, (64,), 2.0, fixed, y)
        runtime.fetch(y)
        assert np.array_equal(y, 2 * X)
        runtime.edit(y)
        y += 1
        # Temporaries, and views that overlap a lent array.
        for _ in range(40):
            saxpy(2048, None, np.float32(1), np.ones(2048, np.float32), y[2048:])
        runtime.finish()
        assert np.array_equal(y, 2 * X + 1 + 40 * (X >= 2048))
        y[:] = 0
        saxpy((96,), None, 1, X, y, global_offset=(4000,))
    assert np.array_equal(y, X * (X >= 4000))
    assert runtime.summary()["status"] == "ok" and "device" in runtime.summary_text()
    with pytest.raises(clsel.Error, match="closed"):
        saxpy(X.shape, None, 1, X, y)


def scalars():
    pair = np.dtype([("RHO", "f4"), ("tag", "i4")])
    out, pairs, z = np.zeros(5), np.zeros(2, pair), np.array([1 + 2j, 0], np.complex64)
    with clsel.Runtime() as runtime:
        kinds = runtime.kernel(SOURCE, "kinds")
        kinds(1, None, out, -128, 2**64 - 1, 1, (1, 2, 3.5), np.array((0.5, 7), pair), clsel.LocalMemory(4), pairs, z)
        for bad, error in [(128, ValueError), (1.5, TypeError)]:
            with pytest.raises(error, match=r"argument 1 of kinds \(char c\)"):
                kinds(1, None, out, bad, 0, 1, (1, 2, 3), pairs[0], clsel.LocalMemory(4), pairs, z)
    assert out.tolist() == [-128, 15, 1, 3.5, 7] and pairs[1].tolist() == (0.5, 7) and z[1] == 2 + 1j


def halves():
    source = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    __kernel void k(half a, half2 b, __global half* out) { out[0] = a; out[1] = b.y; }"""
    out = np.zeros(2, np.float16)
    with clsel.Runtime() as runtime:
        runtime.kernel(source, "k")(1, None, 1.5, (2, -0.25), out)
    assert out.tolist() == [1.5, -0.25]


def refused():
    with clsel.Runtime() as runtime:
        saxpy = runtime.kernel(SOURCE, "saxpy")
        saxpy(X.shape, None, 1, X, clsel.update(X.copy(), slice=1))
        with pytest.raises(clsel.Error, match="declare it"):
            saxpy(X.shape, None, 1, X, clsel.write(X.copy(), slice=1))
    assert runtime.summary()["check"]["launches_refused"] == 1


def mistakes():
    fixed = np.frombuffer(X.tobytes(), np.float32)
    with clsel.Runtime() as runtime:
        saxpy = runtime.kernel(SOURCE, "saxpy")
        for y, error, cause in [
            (X.astype(np.float64), TypeError, "has float64, but the kernel needs float32"),
            (X.astype(">f4"), TypeError, "big-endian"),
            (np.ones(4096, [("x", ">f4")]), TypeError, "big-endian"),
            (np.zeros(4096, [("x", "O")]), TypeError, "Python objects"),
            (X[::2], ValueError, "not contiguous"),
            (X.tolist(), TypeError, "NumPy array of numbers, not list"),
            (fixed, ValueError, "read-only"),
            (X[:9].copy(), clsel.Error, "has 9 elements"),
        ]:
            with pytest.raises(error, match=cause):
                saxpy(X.shape, None, 1, X, y)
        with pytest.raises(TypeError, match="takes 3 arguments"):
            saxpy(X.shape, 1, X, X)
        with pytest.raises(clsel.Error, match="undeclared identifier") as refusal:
            runtime.kernel("__kernel void k() { nonsense; }", "k")
        assert refusal.value.status == 2
        with pytest.raises(TypeError, match="source is the kernel's text"):
            runtime.kernel(__file__, "k")


def ranks():
    starts, values, out = np.arange(0, 130, 2, dtype=np.int32), np.arange(64, dtype=np.int32), np.zeros(128, np.int32)
    with clsel.Runtime(scheduler="even") as runtime:
        reads = clsel.read(starts, slice=1, halo=1), clsel.read(values, slice=1, halo=1, wrap=True)
        runtime.kernel(SOURCE, "ring")((64,), (4,), *reads, clsel.write(out, rows=starts))
        runtime.finish()
        assert np.array_equal(out, np.roll(values, -1).repeat(2))
        print("ranks", [device["rank"] for device in runtime.summary()["devices"] if device["chunks"]])


def beside_mpi4py():
    from mpi4py import MPI

    assert MPI.COMM_WORLD.allreduce(1) == 2
    try:
        ranks()
    finally:
        assert MPI.COMM_WORLD.allreduce(1) == 2


def linear_algebra():
    random = np.random.default_rng(1)
    a, b = random.normal(size=(70, 70)), random.integers(0, 9, (70, 3))
    with clsel.Runtime() as runtime:
        np.testing.assert_allclose(runtime.gemm(a.T, b), a.T @ b, atol=1e-10)
        np.testing.assert_allclose(runtime.solve(a, b), np.linalg.solve(a, b), atol=1e-8)
        with pytest.raises(clsel.Error, match="a is singular"):
            runtime.solve(np.ones((3, 3)), np.ones(3))
        with pytest.raises(ValueError, match="shapes"):
            runtime.gemm(b, b)
        with pytest.raises(ValueError, match="two dimensions"):
            runtime.gemm(a, a[0])
        assert runtime.gemm(a.astype(">f4"), b.astype("f4")).dtype == np.float32
    np.testing.assert_allclose(clsel.solve([[2, 0], [0, 4]], [2, 2]), [1, 0.5])


def devices():
    import pyopencl

    best = clsel.best_device()
    assert isinstance(best, pyopencl.Device) and pyopencl.Context([best]).devices[0].name == best.name
    sys.modules["pyopencl"] = None
    assert clsel.best_device() == (best.int_ptr, best.name)
    report = clsel.probe()
    assert report["devices"][0]["selected"] and best.name in repr(report)
    report["devices"][0]["name"] = "<b>"
    assert "<td>&lt;b&gt;</td>" in report._repr_html_()
    with pytest.raises(clsel.Error, match="nonesuch"):
        clsel.probe(devices="nonesuch")


def processes():
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(doubled, [0]) == [True]
    assert doubled()
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(clsel.Error, match="spawn"):
        pool.map(doubled, [0])


def interrupt():
    """The other thread gets its turn only if the wait has released the interpreter's lock."""
    with clsel.Runtime() as runtime:
        runtime.kernel(SOURCE, "long_work")(1, None, np.zeros(1, np.uint32), 2**42)
        threading.Thread(target=lambda: (time.sleep(1), os.kill(os.getpid(), signal.SIGINT))).start()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
