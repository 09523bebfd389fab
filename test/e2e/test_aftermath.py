"""What a run leaves behind is true: its summary, its exit code, and no temporary file."""

import signal

import jobs
import numpy as np
import pytest
from conftest import wait_until

SPLIT = "clsel exec --split --summary summary.json"


@pytest.mark.parametrize(
    "command, code",
    [
        ("clsel run job.json --summary summary.json --trace missing/trace.json", 2),
        ("clsel run job.json --summary=summary.json --chnuks 3", 2),
        ("clsel-heat --summary summary.json --devices nonesuch", 3),
        ("clsel-heat --summary summary.json --steps 1 -o " + 300 * "x", 2),
        (f"{SPLIT} --scheduler evne -- true", 2),
        (f"{SPLIT} --devices nonesuch -- true", 3),
        (f"mpirun --oversubscribe -np 2 {SPLIT} --devices nonesuch -- true", 3),
        (f"mpirun --oversubscribe -np 2 {SPLIT} --devices nonesuch -- test-plain", 3),
    ],
    ids=range(8),
)
def test_a_failed_run_has_its_code_and_no_earlier_summary(node, command, code):
    jobs.increment(node)
    (node.folder / "summary.json").write_text('{"status": "ok"}')
    node.run(*command.split(), code=code)
    assert node.read_json("summary.json")["status"] == "failed"


def test_a_slip_on_the_command_line_costs_no_file(node):
    jobs.increment(node)
    node.run("clsel", "run", "--summary", "job.json", code=2)
    assert "launches" in node.read_json("job.json") and "source" in node.read_json("job.json")


def test_doubles_need_a_device_that_has_them(node):
    node.drivers()
    node.fake("fp64=0")
    np.save(node.folder / "a.npy", np.ones((4, 4)))
    assert "fp64" in node.run("clsel-gemm", "a.npy", "a.npy", code=3).stderr


def test_the_next_run_removes_what_a_killed_one_was_saving(node):
    jobs.increment(node)
    job = node.read_json("job.json")
    job["buffers"]["x"]["shape"] = [1 << 26]
    node.write_job((node.folder / "kernel.cl").read_text(), job["buffers"], *job["launches"])

    def is_saving():
        try:
            return any(path.stat().st_size > 0 for path in node.folder.glob(".clsel*"))
        except FileNotFoundError:
            return False

    with node.start("clsel", "run", "job.json") as run:
        wait_until(lambda: is_saving() or run.poll() is not None)
    expected = jobs.increment(node)
    node.run_job()
    assert np.array_equal(jobs.output(node), expected) and not list(node.folder.glob(".clsel*"))


def test_an_interrupted_exec_leaves_no_file(node):
    (temporary := node.folder / "tmp").mkdir()
    command = ["mpirun", "--oversubscribe", "-np", 2, *SPLIT.split(), "--", "sh", "-c", "touch started; exec sleep 60"]
    with node.start("env", "--default-signal", *command, TMPDIR=str(temporary)) as run:
        wait_until((node.folder / "started").exists)
        run.send_signal(signal.SIGINT)
        run.wait(60)
    assert not list(temporary.glob("*clsel*"))
