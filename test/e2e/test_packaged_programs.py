"""Debian's OpenCL applications give the same under `clsel exec --split` as on PoCL alone: on one member as people run
them, and on two with splitting forced.

A quick share runs unless CLSEL_CONFORMANCE=all.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EVERYTHING = os.environ.get("CLSEL_CONFORMANCE") == "all"
ON_ONE = ["clsel", "exec", "--split", "--summary", "summary.json", "--"]
FORCED = [*ON_ONE[:-1], "--rule", "all", "--scheduler", "even", "--"]
GUESTS = Path(__file__).parent / "guests"
SECOND = "[a];smptebars=160x120:5,format=yuv420p,hwupload[b];[a][b]"
FILTERS = [
    "sobel_opencl",
    "avgblur_opencl=3",
    "boxblur_opencl",
    "convolution_opencl=0m='0 -1 0 -1 5 -1 0 -1 0'",
    "deshake_opencl",
    "dilation_opencl",
    "erosion_opencl",
    "nlmeans_opencl=r=5",
    "pad_opencl=200:160:20:20",
    "prewitt_opencl",
    "roberts_opencl",
    "transpose_opencl",
    "unsharp_opencl",
    f"null{SECOND}overlay_opencl=8:8",
    f"null{SECOND}xfade_opencl=duration=0.4",
]
GEGL_OPERATIONS = [
    "brightness-contrast contrast=1.3",
    "noise-reduction",
    "box-blur",
    "edge-laplace",
    "pixelize",
    "oilify",
]
slow = pytest.mark.skipif(not EVERYTHING, reason="set CLSEL_CONFORMANCE=all")


def share_of(items):
    return items if EVERYTHING else items[:1]


def compare(node, command, load, tolerance=0.0, **env):
    """The command writes the files that `load` reads into a dictionary of arrays."""
    node.run(*command, **env)
    plain = load()
    for prefix, ranks in ((ON_ONE, 0), (FORCED, 2)):
        node.run(*prefix, *command, ranks=ranks, **env)
        summary, results = node.read_json("summary.json"), load()
        assert summary["status"] == "ok" and summary["launches_split" if ranks else "launches"] > 0
        for name, wanted in plain.items():
            assert wanted.any()
            np.testing.assert_allclose(results[name], wanted, 0, tolerance * np.abs(wanted).max(), err_msg=name)


def taken(path, read):
    """The file is removed, so that each run must write it."""
    contents = read(path)
    path.unlink()
    return contents


@pytest.mark.parametrize("chain", share_of(FILTERS))
def test_ffmpeg(node, chain):
    graph = f"testsrc2=160x120:5,format=yuv420p,hwupload,{chain},hwdownload,format=yuv420p"
    command = ["ffmpeg", "-nostdin", "-init_hw_device", "opencl=device", "-filter_hw_device", "device"]
    command += ["-filter_complex", graph, "-frames", 3, "-f", "rawvideo", "frames"]
    compare(node, command, lambda: {"frames": taken(node.folder / "frames", lambda path: np.fromfile(path, np.uint8))})


def arrays_of(node):
    return lambda: taken(node.folder / "out.npz", lambda path: dict(np.load(path)))


def test_opencv(node):
    command = [sys.executable, GUESTS / "opencv.py", "out.npz", *(["all"] if EVERYTHING else [])]
    compare(node, command, arrays_of(node), OPENCV_OPENCL_DEVICE=":CPU:", OPENCV_OPENCL_CACHE_DIR="disabled")


@pytest.mark.parametrize("operation", share_of(GEGL_OPERATIONS))
def test_gegl(node, operation):
    Image.fromarray(np.random.default_rng(1).integers(0, 256, (120, 160, 3), np.uint8)).save(node.folder / "in.png")

    def load():
        return {"pixels": taken(node.folder / "out.png", lambda path: np.array(Image.open(path)))}

    command = ["gegl", "in.png", "-o", "out.png", "--", *operation.split()]
    compare(node, command, load, GEGL_USE_OPENCL="cpu", HOME=str(node.folder))


@slow
def test_openmm(node):
    # Its sums of floats are grouped by the device's compute units.
    compare(node, [sys.executable, GUESTS / "molecules.py", "out.npz"], arrays_of(node), 1e-5)


@slow
def test_darktable_accepts_the_device_where_it_accepts_the_members(node):
    node.drivers()
    # It refuses any device whose version names PoCL.
    node.fake("name=A;uuid=1;version=OpenCL 1.2 test", "name=B;uuid=2;version=OpenCL 1.2 test")
    # PoCL does not take the quotes off the folder that darktable names.
    for prefix in (["env", "POCL_EXTRA_BUILD_FLAGS=-I/usr/share/darktable/kernels"], FORCED):
        output = node.run(*prefix, "darktable-cltest", HOME=str(node.folder)).stdout
        assert "opencl is AVAILABLE" in output, output
