"""Distributed buffers, clsel-hpl and clsel-solve."""

import os
import re
import signal

import jobs
import numpy as np
import pytest
from conftest import LIBRARIES, installed, wait_until

RECOVERY = ["mpirun", "--oversubscribe", "--enable-recovery"]
SMOOTH = """
__kernel void smooth(__global const uint* a, __global uint* b) {
  const size_t i = get_global_id(0), n = get_global_size(0);
  b[i] = a[i] + (i > 0 ? 3 * a[i - 1] : 0) + (i + 1 < n ? 5 * a[i + 1] : 0);
}"""


def smoothing(node, count, rounds, **more):
    values = np.random.default_rng(1).integers(0, 1000, count, dtype=np.uint32)
    np.save(node.folder / "in.npy", values)
    buffers = {"a": {"file": "in.npy", "save": "out.npy", **more}, "b": {"type": "uint32", "shape": [count], **more}}
    launches = [
        {"kernel": "smooth", "global": [count], "args": [{"buffer": x}, {"buffer": y}]} for x, y in ("ab", "ba")
    ]
    node.write_job(SMOOTH, buffers, *launches, repeat=rounds)
    for _ in range(2 * rounds):
        around = np.pad(values, 1)
        values = values + 3 * around[:-2] + 5 * around[2:]
    return values


def hpl_input(node, orders, block):
    values = ["HPL.out", 6, len(orders), " ".join(map(str, orders)), 1, block, 0, 1, 2, 2, 16.0]
    (node.folder / "HPL.dat").write_text("HPLinpack\ninput\n" + "".join(f"{value}  comment\n" for value in values))


def passed_runs(output):
    """The order, block and devices of each, by the lines that scripts for HPL look for."""
    runs = re.findall(r"^WR\w+ +(\d+) +(\d+) +1 +(\d+) +[\d.]+ +[\d.e+-]+\n-+\n.*= +(\S+) \.+ PASSED$", output, re.M)
    assert all(0 < float(residual) < 1 for *_, residual in runs)
    return [tuple(map(int, run[:3])) for run in runs]


def test_library_on_ranks_and_a_card(node):
    node.fake("name=Card")
    assert "SUCCESS" in node.run("test-cluster", ranks=2, CLSEL_SCHEDULER="even").stdout


def test_library_on_a_gpu(node):
    node.drivers("nvidia")
    assert "SUCCESS" in node.run("test-cluster").stdout


def test_a_job_beyond_the_head_streams_its_files(node):
    expected = smoothing(node, 80 << 20, 1)
    peak = ["/usr/bin/time", "--append", "--output=peaks", "--format=%M"]
    node.run(*peak, "clsel", "run", "job.json", ranks=4, CLSEL_MEMORY="450M")
    assert np.array_equal(jobs.output(node), expected)
    # A peak also counts the pages of the driver's compiler, which the ranks share.
    assert max(map(int, (node.folder / "peaks").read_text().split())) < (450 + 80) << 10
    said = node.run("clsel", "run", "job.json", ranks=2, code=2, CLSEL_MEMORY="450M").stderr
    assert "need 640 MiB" in said and "room for 471 MiB" in said
    assert "all buffers on the head" in node.run("clsel", "plan", "job.json", code=2, CLSEL_MEMORY="450M").stderr


@pytest.mark.parametrize("order, kind", [("F", ">u2"), ("C", "<f8")])
def test_files_of_any_order_come_in_pieces(node, order, kind):
    values = np.random.default_rng(1).integers(0, 60000, (2100, 3, 1500)).astype(kind, order=order)
    np.save(node.folder / "in.npy", values)
    buffers = {"x": {"file": "in.npy", "save": "out.npy", "distributed": True}}
    node.write_job("__kernel void nothing() {}", buffers, {"kernel": "nothing", "global": [1]})
    node.run_job()
    assert np.array_equal(jobs.output(node), values)


@pytest.mark.parametrize("shared", [False, True])
def test_a_distributed_job_outlives_a_rank(node, shared):
    node.drivers()
    node.fake_after_test("type=cpu;rank=2;signal=9;at=5")
    expected = smoothing(node, 24 << 20, 4, distributed=True)
    (node.folder / "shared").mkdir()
    run = ["clsel", "run", "job.json", "--summary", "summary.json", "--patience", 2]
    node.run(*RECOVERY, "-np", 3, *run, *(["--shared-dir", "shared"] if shared else []))
    summary = node.read_json("summary.json")
    assert summary["status"] == "ok" and summary["checkpoints"] > 0 and summary["devices"][2]["failed"]
    assert np.array_equal(jobs.output(node), expected)
    assert not list((node.folder / "shared").iterdir())


def test_buffers_on_the_head_count_towards_the_room(node):
    buffers = {"a": {"type": "uint8", "shape": [400 << 20], "distributed": True}}
    buffers["b"] = {"type": "uint8", "shape": [200 << 20], "distributed": False}
    node.write_job("__kernel void nothing() {}", buffers, {"kernel": "nothing", "global": [1]})
    assert "need 800 MiB" in node.run("clsel", "run", "job.json", ranks=2, code=2, CLSEL_MEMORY="450M").stderr


def test_a_checkpoint_that_cannot_be_written_is_reported(node):
    smoothing(node, 24 << 20, 1, distributed=True)
    done = node.run("env", "TMPDIR=missing", "clsel", "run", "job.json", ranks=2, code=1)
    assert "cannot write a checkpoint to missing" in done.stderr


def test_a_distributed_job_resumes(node):
    expected = smoothing(node, 4096, 500, distributed=True)
    node.drivers()
    node.fake_after_test("at=300;until=never")
    run = ["clsel", "run", "job.json", "--checkpoint", "state", "--checkpoint-every", 0.001]
    with node.start(*run) as job:
        wait_until((node.folder / "state/checkpoint").exists)
        os.kill(job.pid, signal.SIGKILL)
    node.drivers("pocl")
    assert node.run_job("--checkpoint", "state", "--resume", ranks=2)["launches"] < 1000
    assert np.array_equal(jobs.output(node), expected)


def test_hpl_passes_for_orders_that_no_block_divides(node):
    hpl_input(node, [1, 97, 641], 48)
    done = node.run("clsel-hpl", ranks=3)
    assert [run[:2] for run in passed_runs(done.stdout)] == [(1, 48), (97, 48), (641, 48)]
    assert passed_runs(done.stdout)[2][2] > 1
    assert "3 tests completed and passed" in done.stdout and "do not apply" in done.stdout


def test_hpl_with_a_matrix_larger_than_its_card(node):
    node.drivers()
    node.fake("memory=6000000;allocation=3000000")
    hpl_input(node, [1001], 128)
    done = node.run("clsel-hpl", "--summary", "summary.json")
    assert passed_runs(done.stdout) == [(1001, 128, 1)]
    assert node.read_json("summary.json")["bytes_moved"] > 3 * 8 * 1001**2


def test_hpl_outlives_a_rank(node):
    node.drivers()
    node.fake_after_test("type=cpu;rank=1;signal=9;at=70")
    hpl_input(node, [1409], 128)
    done = node.run(*RECOVERY, "-np", 3, "clsel-hpl", "--summary", "summary.json")
    assert passed_runs(done.stdout) == [(1409, 128, 3)]
    summary = node.read_json("summary.json")
    assert summary["devices"][1]["failed"] and summary["launches_replayed"] > 20


@pytest.mark.skipif(not installed("nvidia"), reason="there is no NVIDIA driver")
def test_hpl_on_one_gpu_as_two(node):
    node.drivers()
    node.fake(f"gpu {LIBRARIES['nvidia']}", "", "")
    hpl_input(node, [5003], 256)
    assert passed_runs(node.run("clsel-hpl").stdout) == [(5003, 256, 2)]


def test_hpl_names_what_is_wrong(node):
    assert "cannot read HPL.dat" in node.run("clsel-hpl", code=2).stderr
    hpl_input(node, [2_000_000, 97], 48)
    done = node.run("clsel-hpl", code=2)
    assert re.search(r"needs \d+.* GiB.* room for", done.stderr) and "ran on one device" not in done.stderr
    assert passed_runs(done.stdout) == [(97, 48, 1)] and "1 tests skipped" in done.stdout


def solve(node, a, b, *options, **more):
    np.save(node.folder / "a.npy", a)
    np.save(node.folder / "b.npy", b)
    return node.run("clsel-solve", "a.npy", "b.npy", "-o", "out.npy", "--block", 64, *options, **more)


@pytest.mark.parametrize("condition, sides, ranks", [(1e2, (), 0), (1e13, (130,), 2)])
def test_solve_agrees_with_lapack(node, condition, sides, ranks):
    random, n = np.random.default_rng(1), 301
    u, v = (np.linalg.qr(random.standard_normal((n, n)))[0] for _ in range(2))
    a, b = np.asfortranarray(u * np.geomspace(1, 1 / condition, n) @ v), random.standard_normal((n, *sides))
    solve(node, a, b, "--check", ranks=ranks)
    x, expected = jobs.output(node), np.linalg.solve(a, b)
    assert x.shape == b.shape
    assert np.abs(x - expected).max() < 1e-14 * condition * np.abs(expected).max()
    assert np.abs(a @ x - b).max() < 4 * np.abs(a @ expected - b).max()


def test_solve_takes_integers_and_bad_scaling(node):
    solve(node, np.array([[0, 2], [3, 0]]), np.array([4, 9], np.float32))
    assert list(jobs.output(node)) == [3, 2]
    solve(node, np.array([[1e-30, 2e-30], [3e20, 1e20]]), np.array([5e-30, 5e20]))
    assert jobs.output(node) == pytest.approx([1, 2])
    solve(node, np.array([[2, 2e20], [1, 1]]), np.array([2e20, 2]))
    assert jobs.output(node) == pytest.approx([1, 1])


def test_solve_refuses_singular_and_misshapen_systems(node):
    random = np.random.default_rng(1)
    low_rank = random.standard_normal((200, 199)) @ random.standard_normal((199, 200))
    for a, b, cause in [
        (np.zeros((3, 3)), np.ones(3), "is singular"),
        (low_rank, np.ones(200), "is singular"),
        (1e-200 * np.eye(2), np.array([1e200, 1]), "too large for float64"),
        (np.ones((3, 4)), np.ones(3), "is 3 by 4, but must be a square matrix"),
        (np.eye(3), np.ones(4), "is a vector of 4, but must be a vector of 3"),
        (np.diag([1, np.nan]), np.ones(2), "has nan in row 1, column 1"),
    ]:
        assert cause in solve(node, a, b, code=2).stderr
    assert not (node.folder / "out.npy").exists()


def test_a_tuning_is_stored_and_used(node):
    assert "GFLOP/s" in node.run("clsel", "tune", "--type", "float64", "--seconds", 0.1).stdout
    tuning = node.json("devices")["devices"][0]["tuning"]
    assert tuning["sgemm"] is None and tuning["dgemm"]["gflops"] >= tuning["dgemm"]["untuned_gflops"] > 0
    hpl_input(node, [300], 128)
    cache = node.folder.parent / "pocl"
    done = node.run("clsel-hpl", POCL_CACHE_DIR=str(cache), POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES="1")
    assert passed_runs(done.stdout) and "not tuned" not in done.stderr
    sources = "".join(path.read_text() for path in cache.rglob("*.cl"))
    assert "#define MWG " in sources
    for name, value in tuning["dgemm"]["parameters"].items():
        assert f"#define {name} {value}\n" in sources
