"""Jobs that several tests run, each with the result that NumPy expects."""

import numpy as np

WIDTH, HEIGHT = 96, 200
BLUR = """
__kernel void blur(__global const float* in, __global float* out, int width, int height) {
  const int x = get_global_id(0), y = get_global_id(1);
  const int above = max(y - RADIUS, 0), below = min(y + RADIUS, height - 1);
  out[y * width + x] = in[above * width + x] + in[y * width + x] + in[below * width + x];
}
"""


def blur(node, radius=2, halo=2, **changes):
    image = np.random.default_rng(1).integers(0, 100, (HEIGHT, WIDTH)).astype(np.float32)
    np.save(node.folder / "in.npy", image)
    launch = {
        "kernel": "blur",
        "global": [WIDTH, HEIGHT],
        "local": [16, 4],
        "args": [
            {"buffer": "in", "access": "read", "slice": WIDTH, "halo": halo},
            {"buffer": "out", "access": "write", "slice": WIDTH},
            {"int": WIDTH},
            {"int": HEIGHT},
        ],
    }
    buffers = {"in": {"file": "in.npy"}, "out": {"type": "float32", "shape": [HEIGHT, WIDTH], "save": "out.npy"}}
    node.write_job(BLUR, buffers, launch | changes, options=f"-DRADIUS={radius}")
    padded = np.pad(image, ((radius, radius), (0, 0)), mode="edge")
    return padded[: -2 * radius] + image + padded[2 * radius :]


def increment(node, count=4096, **more):
    node.write_job(
        "__kernel void increment(__global int* x) { x[get_global_id(0)] += 1 + get_global_id(0); }",
        {"x": {"type": "int32", "shape": [count], "save": "out.npy"}},
        {
            "kernel": "increment",
            "global": [count],
            "local": [16],
            "args": [{"buffer": "x", "access": "update", "slice": 1}],
        },
        **more,
    )
    return np.arange(1, count + 1) * more.get("repeat", 1)


def output(node):
    return np.load(node.folder / "out.npy")
