"""The project's kernels under Oclgrind, which finds accesses out of bounds and races."""

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image

FLOATS, COUNTS = {"buffer": "floats"}, {"buffer": "counts"}
PROBES = {
    "arithmetic": [(f"width{n}", [FLOATS, {"buffer": "out"}, {"float": 1}, {"float": 1}, {"int": 1}]) for n in (1, 16)],
    "memory": [
        ("fill", [FLOATS]),
        *((f"read{n}", [FLOATS, {"buffer": "out"}]) for n in (1, 4, 16)),
        ("read_local", [FLOATS, {"int": 2}]),
        ("count", [COUNTS, {"uint": 63}, {"int": 3}]),
    ],
    "memory_test": [
        (
            "sweep",
            [{"buffer": "words"}, {"ulong": 0}, *[{"ulong4": [3, 1, 0, 0]}] * 2, {"uint": 1}, COUNTS, {"uint": 0}],
        )
    ],
    "rank": [("iterate", [FLOATS, {"float": 1}, {"float": 1}])],
    "self_test": [(name, [COUNTS, {"uint": 0}]) for name in ("loop", "groups", "atomics")],
}


def findings(node, *command):
    node.drivers("oclgrind")
    node.run(*command, OCLGRIND_DATA_RACES="1", OCLGRIND_LOG="findings")
    return (node.folder / "findings").read_text()


def job_findings(node, source, launches):
    sizes = {
        "floats": ("float32", 128 * 256),
        "out": ("float32", 128 * 16),
        "counts": ("uint32", 128),
        "words": ("uint64", 128 * 8),
    }
    node.write_job(
        source,
        {name: {"type": kind, "shape": [count]} for name, (kind, count) in sizes.items()},
        *({"kernel": name, "global": [128], "local": [64], "args": arguments} for name, arguments in launches),
        options="-DSCALAR=float",
    )
    return findings(node, "clsel", "run", "job.json")


def test_a_race_is_found(node):
    source = "__kernel void k(__global uint* x) { x[0] = get_global_id(0); }"
    assert "data race" in job_findings(node, source, [("k", [COUNTS])])


@pytest.mark.parametrize("name", PROBES)
def test_probes(node, name):
    assert job_findings(node, (ROOT / f"probes/{name}.cl").read_text(), PROBES[name]) == ""


@pytest.mark.parametrize(
    "command", ["sum in.png", "dct in.png", "heat in.png --steps 3", "tpacf in.csv", "md --atoms 70 --steps 1"]
)
def test_applications(node, command):
    random = np.random.default_rng(1)
    Image.fromarray(random.integers(0, 256, (37, 45, 3), dtype=np.uint8)).save(node.folder / "in.png")
    np.savetxt(node.folder / "in.csv", random.uniform(0, 9, (70, 2)), delimiter=",")
    assert findings(node, *f"clsel-{command} --check --scheduler greedy --chunks 3".split()) == ""
