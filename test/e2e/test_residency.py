"""Resident buffers, reductions, data beyond a device's memory, and clsel-heat."""

import jobs
import numpy as np
import pytest
from PIL import Image

REDUCE = """
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define FOLD(word, cas, p, value) for (word seen = *(__global word*)p, old = ~seen; seen != old;) { \\
  old = seen; const T was = AS_T(old); const T now = value; seen = cas((__global word*)p, old, AS_WORD(now)); }
__kernel void reduce(__global const T* x, __global T* total, __global T* least, __global T* most) {
  const T mine = x[get_global_id(0)];
  FOLD(WORD, CAS, total, was + mine) FOLD(WORD, CAS, least, min(was, mine)) FOLD(WORD, CAS, most, max(was, mine))
}"""


@pytest.mark.parametrize(
    "dtype, name",
    [("int32", "int"), ("uint32", "uint"), ("float32", "float"), ("int64", "long"), ("float64", "double")],
)
def test_reductions_combine_with_the_earlier_contents(node, dtype, name):
    node.fake("name=Card")
    x = np.random.default_rng(3).integers(10, 900, 4096).astype(dtype) * (1 if dtype == "uint32" else -1)
    np.save(node.folder / "x.npy", x)
    np.save(node.folder / "start.npy", x[:1])
    buffers = {how: {"file": "start.npy", "save": f"{how}.npy"} for how in ["sum", "min", "max"]}
    arguments = [{"buffer": "x", "access": "read", "slice": 1}] + [{"buffer": how, "access": how} for how in buffers]
    word, cas = ("ulong", "atom_cmpxchg") if x.itemsize == 8 else ("uint", "atomic_cmpxchg")
    node.write_job(
        REDUCE,
        buffers | {"x": {"file": "x.npy"}},
        {"kernel": "reduce", "global": [4096], "local": [16], "args": arguments},
        options=f"-DT={name} -DAS_T=as_{name} -DWORD={word} -DAS_WORD=as_{word} -DCAS={cas}",
        repeat=2,
    )
    assert node.run_job("--rule", "all", "--scheduler", "greedy", "--check", ranks=2)["launches_split"] == 2
    results = [np.load(node.folder / f"{how}.npy")[0] for how in buffers]
    assert results == [x[0] + 2 * x.sum(), x.min(), x.max()]


def test_a_minimum_needs_the_parameters_sign(node):
    launch = {"kernel": "k", "global": [4], "args": [{"buffer": "x", "access": "min"}]}
    node.write_job("__kernel void k(__global uint* x) {}", {"x": {"type": "int32", "shape": [1]}}, launch)
    assert "a buffer of int32" in node.run("clsel", "run", "job.json", code=2).stderr


@pytest.mark.parametrize("cards", [["name=Small;memory=16000000"], ["name=Small;memory=16000000", "name=Large"]])
def test_a_job_streams_through_a_small_card(node, cards):
    node.drivers()
    node.fake(*cards)
    expected = jobs.increment(node, 10_000_000, repeat=2)
    summary = node.run_job("--devices", "Small,Large" if cards[1:] else "Small", "--scheduler", "even", "--check")
    assert np.array_equal(jobs.output(node), expected)
    assert all(device["work_groups"] > 0 and not device["failed"] for device in summary["devices"])


def test_a_kernel_that_cannot_be_shifted_says_so(node):
    node.drivers()
    node.fake("name=Small;memory=16000000")
    jobs.increment(node, 10_000_000)
    # Only PoCL's headers have this type.
    (node.folder / "kernel.cl").write_text("__kernel void increment(__global int* x) { dev_sampler_t unused; }")
    assert "only a kernel that Clang can read" in node.run("clsel", "run", "job.json", code=2).stderr


def test_more_than_4_gib_through_one_message_limit_and_one_allocation(node):
    free_kib = int(next(line for line in open("/proc/meminfo") if "MemAvailable" in line).split()[1])
    if free_kib < 9 << 20:
        pytest.skip("this needs 9 GiB of free memory")
    source = """
    __kernel void fill(__global uchar16* x) { x[get_global_id(0)] = (uchar16)(get_global_id(0) >> 21); }
    __kernel void look(__global const uchar* x, __global uchar* seen) {
      const size_t back = get_global_size(0) - 1 - get_global_id(0);
      seen[back] = x[(get_global_id(0) << 25) + 77];
    }"""
    blocks = 136
    buffers = {
        "x": {"type": "uint8", "shape": [blocks << 25]},
        "seen": {"type": "uint8", "shape": [blocks], "save": "out.npy"},
    }
    fill = {
        "kernel": "fill",
        "global": [blocks << 21],
        "local": [256],
        "args": [{"buffer": "x", "access": "write", "slice": 16}],
    }
    look = {
        "kernel": "look",
        "global": [blocks],
        "local": [1],
        "args": [{"buffer": "x", "access": "read", "slice": 1 << 25}, {"buffer": "seen", "access": "sum"}],
    }
    node.write_job(source, buffers | {"x": buffers["x"] | {"save": "/dev/null"}}, fill, look)
    summary = node.run_job("--scheduler", "even", ranks=2, POCL_MEMORY_LIMIT="4")
    assert jobs.output(node).tolist() == list(reversed(range(blocks)))
    assert summary["bytes_moved"] > 1 << 31


def heat(plate, steps):
    for _ in range(steps):
        around = np.pad(plate, 1, mode="edge")
        plate = plate + 0.2 * (around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:] - 4 * plate)
    return plate


def test_a_stencil_on_four_ranks_moves_only_halos(node):
    image = np.random.default_rng(4).integers(0, 256, (403, 301), dtype=np.uint8)
    Image.fromarray(image).save(node.folder / "start.png")
    options = ["--steps", 101, "--scheduler", "even", "--summary", "summary.json", "--check"]
    node.run("clsel-heat", "start.png", "-o", "out.npy", *options, ranks=4)
    assert np.allclose(jobs.output(node), heat(image / 255, 101), atol=1e-5)
    summary = node.read_json("summary.json")
    row = 4 * 301
    assert summary["bytes_moved"] <= row * (2 * 300 + 101 * 6)
    # Right after a checkpoint, the head has the halos too.
    assert 100 - summary["checkpoints"] <= summary["bytes_between_ranks"] / (4 * row) <= 100


def test_heat_paints_a_picture(node):
    node.drivers("pocl", "second")
    node.run("clsel-heat", "--width", 200, "--height", 100, "--steps", 50, "--rule", "all", "--check")
    picture = Image.open(node.folder / "heat.png")
    assert (picture.size, picture.getpixel((60, 35))[:2], picture.getpixel((2, 98))) == (
        (200, 100),
        (255, 255),
        (0, 0, 0),
    )


def test_a_shared_table_leaves_the_head_once(node):
    table = np.random.default_rng(5).integers(0, 1 << 30, 1 << 20, dtype=np.int32)
    np.save(node.folder / "table.npy", table)
    node.write_job(
        "__kernel void k(__global const int* t, __global int* x) { "
        "x[get_global_id(0)] = t[get_global_id(0) % 256 * 4096]; }",
        {"t": {"file": "table.npy"}, "x": {"type": "int32", "shape": [1024], "save": "out.npy"}},
        {
            "kernel": "k",
            "global": [1024],
            "args": [{"buffer": "t", "access": "read"}, {"buffer": "x", "access": "write", "slice": 1}],
        },
    )
    assert node.run_job("--scheduler", "even", ranks=4)["bytes_between_ranks"] == 2 * table.nbytes
    assert np.array_equal(jobs.output(node), np.tile(table[::4096], 4))
