"""Time loops in jobs: the step, swaps, periodic halos, rows and snapshots."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from conftest import ROOT

SIZE = 64
RING = """__kernel void turn(__global const long* now, __global long* next, short step) {
  const int i = get_global_id(0), n = get_global_size(0);
  next[i] = (now[(i + n - 2) % n] + 3 * now[(i + 1) % n] + step) % 1000003;
}"""


def ring(node, repeat, now=None, **more):
    """Returns the state after each number of steps."""
    states = [np.arange(SIZE)]
    np.save(node.folder / "in.npy", states[0])
    arguments = [
        {"buffer": "now", "access": "read", "slice": 1, "halo": 2, "wrap": True},
        {"buffer": "next", "access": "write", "slice": 1},
        {"short": "step"},
    ]
    buffers = {
        "now": {"file": "in.npy", "save": "at-{step}.npy", "save_every": 3} | (now or {}),
        "next": {"type": "int64", "shape": [SIZE], "save": "before.npy"},
    }
    launch = {"kernel": "turn", "global": [SIZE], "local": [4], "args": arguments}
    node.write_job(RING, buffers, launch, **{"repeat": repeat, "swap": [["now", "next"]]} | more)
    for step in range(min(repeat, 1000)):
        states.append((np.roll(states[-1], 2) + 3 * np.roll(states[-1], -1) + step) % 1000003)
    return states


def snapshots(node):
    return {int(path.stem[3:]): np.load(path).tolist() for path in node.folder.glob("at-*.npy")}


@pytest.mark.parametrize("ranks, distributed", [(0, False), (3, False), (2, True)])
def test_a_periodic_loop_with_snapshots(node, ranks, distributed):
    node.drivers("pocl", "second")
    states = ring(node, 11, {"distributed": distributed})
    summary = node.run_job("--rule", "all", "--scheduler", "even", *([] if distributed else ["--check"]), ranks=ranks)
    assert snapshots(node) == {step: states[step].tolist() for step in (3, 6, 9, 11)}
    assert np.array_equal(np.load(node.folder / "before.npy"), states[10])
    assert distributed or summary["launches_split"] == 11


def test_only_the_halos_travel_around_the_ring(node):
    ring(node, 10, {"save_every": 10})
    assert node.run_job("--scheduler", "even", ranks=2)["bytes_moved"] == 8 * (36 + 9 * 8 + 2 * 32 - 4)


def test_a_loop_resumes_where_it_has_stopped(node):
    states = ring(node, 20, {"save_every": 5})
    (node.folder / "at-15.npy").mkdir()
    options = ["--checkpoint", "state", "--checkpoint-every", 1e-6]
    assert "at-15.npy" in node.run_job(*options, code=None)["error"]
    (node.folder / "at-15.npy").rmdir()
    ring(node, 20, swap=[])
    assert "another job" in node.run_job(*options, "--resume", code=2)["error"]
    ring(node, 20, {"save_every": 5})
    assert node.run_job(*options, "--resume")["launches"] == 6
    assert snapshots(node) == {step: states[step].tolist() for step in (5, 10, 15, 20)}


def test_swaps_in_turn_rotate_three_buffers(node):
    names = ["old", "now", "new"]
    node.write_job(
        "__kernel void k(__global const int* old, __global const int* now, __global int* new) {"
        "  *new = *old + *now + 1; }",
        {name: {"type": "int32", "shape": [1], "save": f"{name}.npy"} for name in names},
        {"kernel": "k", "global": [1], "args": [{"buffer": name} for name in names]},
        repeat=7,
        swap=[["old", "now"], ["now", "new"]],
    )
    node.run_job("--check")
    assert [np.load(node.folder / f"{name}.npy")[0] for name in names] == [20, 33, 12]


@pytest.mark.parametrize(
    "repeat, now, more, cause",
    [
        (40000, {}, {}, "the last step, 39999, does not fit the type short"),
        (2, {"save": "at.npy"}, {}, "whose file name has {step}"),
        (2, {"save": "at-{stp}.npy"}, {}, "whose file name has {step}"),
        (2, {}, {"swap": ["now", "next"]}, "expected pairs of names"),
        (2, {}, {"swap": [["now", "nxt"]]}, 'did you mean "next"'),
        (2, {"type": "long"}, {}, 'did you mean "int64"'),
    ],
)
def test_a_bad_loop_is_refused(node, repeat, now, more, cause):
    ring(node, repeat, now, **more)
    assert cause in node.run_job(code=2)["error"]


def example(node, name):
    shutil.copytree(ROOT / "examples" / name, node.folder, dirs_exist_ok=True)
    return json.loads(re.sub("//.*", "", (node.folder / "job.json").read_text()))


def test_the_flow_keeps_its_mass_and_momentum(node):
    job = example(node, "flow") | {"repeat": 40}
    job["buffers"]["now"]["save"] = "now.npy"
    job["buffers"]["picture"]["save_every"] = 15
    (node.folder / "job.json").write_text(json.dumps(job))
    assert node.run_job("--scheduler", "even", "--check", ranks=2)["launches_split"] == 40
    assert sorted(path.name for path in node.folder.glob("*.png")) == [f"flow-000{step}.png" for step in (15, 30, 40)]
    mean = np.load(node.folder / "now.npy").mean(axis=(0, 2), dtype=np.float64)
    assert mean.sum() == pytest.approx(1, abs=1e-5)
    assert mean @ [0, 1, 0, -1, 0, 1, -1, -1, 1] == pytest.approx(0, abs=1e-5)


def test_conjugate_gradients(node):
    example(node, "cg")
    node.run(sys.executable, "make_system.py")
    summary = node.run_job("--scheduler", "even", "--check", ranks=3)
    starts, columns, values, b, x = (np.load(node.folder / f"{n}.npy") for n in "starts columns values b x".split())
    np.testing.assert_allclose(np.add.reduceat(values * x[columns], starts[:-1]), b, atol=1e-6)
    # The matrix goes out once, and then only halos and sums travel.
    assert summary["launches_split"] == 180 and summary["bytes_moved"] < 2 * (values.nbytes + columns.nbytes)
    starts[5] = 0
    np.save(node.folder / "starts.npy", starts)
    assert "row starts must ascend from 0 or more, but entry 5 is 0" in node.run_job(code=2)["error"]
