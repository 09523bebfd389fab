"""Injected faults. Cards of one name are not probed, so their launches count from the job's first."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import jobs
import numpy as np
import pytest
from conftest import BUILD, LIBRARIES, ROOT, members_of, wait_until

RECOVERY = ["mpirun", "--oversubscribe", "--enable-recovery"]
RUN = ["clsel", "run", "job.json", "--summary", "summary.json", "--patience", 2]
STEPS = """
__kernel void advance(__global const uint* a, __global uint* b, __global uint* total) {
  const int i = get_global_id(0), n = get_global_size(0);
  b[i] = 3 * b[i] + a[max(i - 1, 0)] + 5 * a[min(i + 1, n - 1)] + i;
  atomic_add(total, b[i]);
}"""


def steps(node, rounds=20):
    """Halos, in-place updates and a reduction, all of which go wrong if a chunk counts twice or not at all."""

    def launch(source, target):
        read = {"buffer": source, "access": "read", "slice": 1, "halo": 1}
        rest = [{"buffer": target, "access": "update", "slice": 1}, {"buffer": "total", "access": "sum"}]
        return {"kernel": "advance", "global": [1024], "local": [16], "args": [read, *rest]}

    buffers = {name: {"type": "uint32", "shape": [1024], "save": f"{name}.npy"} for name in "ab"}
    total = {"type": "uint32", "shape": [1], "save": "total.npy"}
    node.write_job(STEPS, buffers | {"total": total}, launch("a", "b"), launch("b", "a"), repeat=rounds)
    a, b, added = np.zeros(1024, np.uint32), np.zeros(1024, np.uint32), 0
    for _ in range(2 * rounds):
        around = np.pad(a, 1, mode="edge")
        a, b = 3 * b + around[:-2] + 5 * around[2:] + np.arange(1024, dtype=np.uint32), a
        added += int(a.sum())
    return [a.tolist(), b.tolist(), [added % 2**32]]


def results(node):
    return [np.load(node.folder / f"{name}.npy").tolist() for name in ["a", "b", "total"]]


def failures(node):
    summary = node.read_json("summary.json")
    assert summary["status"] == "ok", summary
    return {number: device["note"] for number, device in enumerate(summary["devices"]) if device["failed"]}


def cards(node, *lines):
    node.drivers()
    node.fake_after_test(*lines)


def ended_well(node):
    return (node.folder / "summary.json").exists() and node.read_json("summary.json")["status"] == "ok"


@pytest.mark.parametrize(
    "fault, options, cause",
    [
        ("fail=25", [], "CL_OUT_OF_RESOURCES"),
        ("fail_late=25;type=cpu", [], "clWaitForEvents"),
        ("full=1", [], "CL_MEM_OBJECT_ALLOCATION_FAILURE"),
        ("at=25;stall=600", [], "it hung"),
        ("at=1;stall=600;type=cpu", [], "it hung"),
        ("at=25;signal=11", ["--isolate"], "its process crashed (Segmentation fault)"),
        ("at=25;signal=19;type=cpu", ["--isolate"], "it hung"),
    ],
)
def test_others_redo_a_failed_devices_work(node, fault, options, cause):
    cards(node, "", fault, "type=cpu")
    expected = steps(node)
    warnings = node.run(*RUN, "--scheduler", "even", *options).stderr
    assert results(node) == expected
    assert warnings.count("has failed: ") == 1 and cause in warnings
    assert cause in failures(node).pop(1) and len(failures(node)) == 1
    summary = node.read_json("summary.json")
    assert (summary["launches"], sum(device["work_groups"] for device in summary["devices"])) == (40, 40 * 64)


@pytest.mark.parametrize("fault", ["fail=9", "fail_late=9", "fail_late=16"])
def test_a_card_fails_with_several_chunks_under_way(node, fault):
    cards(node, "", fault)
    assert node.run("test-library", "-tc=*through all devices").stdout.count("failed: cl") == 1


def test_resident_data_survives_its_only_device(node):
    cards(node, "fail=300", "")
    expected = steps(node, 400)
    node.run(*RUN)
    assert results(node) == expected and list(failures(node)) == [0]
    assert node.read_json("summary.json")["launches_replayed"] > 0


def test_a_late_reply_from_a_device_in_the_heads_memory_changes_nothing(node):
    cards(node, "type=cpu;delay=5000", "type=cpu;at=9;wake=60")
    expected = steps(node, 100)
    node.run(*RUN, "--scheduler", "even")
    assert results(node) == expected and 0 not in failures(node)


def test_a_stream_on_a_device_that_was_given_up_ends_there(node):
    cards(node, "type=cpu;at=1500;stall=12", "type=cpu;delay=2000")
    summary = node.run("test-library", "--no-skip", "-tc=a device that was given up*").stdout
    assert "which others did meanwhile" in summary


@pytest.mark.parametrize("launch", [2, 3, 5])
def test_no_kernel_sees_the_bytes_of_a_send_that_a_failure_cut_off(node, launch):
    # The others are slow, so that the first is sure to get that many chunks.
    cards(node, f"type=cpu;fail={launch}", "type=cpu;delay=500", "type=cpu;delay=500")
    count = 1 << 22
    ids = np.random.default_rng(1).integers(1, 257, count, dtype=np.uint32)
    np.save(node.folder / "ids.npy", ids)
    arguments = [{"buffer": "ids", "access": "read", "slice": 1}, {"buffer": "out", "access": "write", "slice": 1}]
    node.write_job(
        """__kernel void copy(__global const uint* ids, __global uint* out) {
          if (ids[get_global_id(0)] == 0) __builtin_trap();
          out[get_global_id(0)] = ids[get_global_id(0)];
        }""",
        {"ids": {"file": "ids.npy"}, "out": {"type": "uint32", "shape": [count], "save": "out.npy"}},
        {"kernel": "copy", "global": [count], "local": [64], "args": arguments},
    )
    node.run(*RUN, "--isolate", "--scheduler", "greedy", "--chunks", 32)
    assert np.array_equal(jobs.output(node), ids) and list(failures(node)) == [0]


def test_a_suspended_job_loses_no_device(node):
    cards(node, "delay=20000", "type=cpu;delay=20000")
    expected = steps(node, 150)
    with node.start(*RUN, "--scheduler", "even", "--checkpoint", "state", "--checkpoint-every", 0.05) as job:
        wait_until((node.folder / "state/checkpoint").exists)
        job.send_signal(signal.SIGSTOP)
        time.sleep(6)
        job.send_signal(signal.SIGCONT)
        assert job.wait(200) == 0
    assert results(node) == expected and not failures(node)
    assert not any(device["note"] for device in node.read_json("summary.json")["devices"])


def test_an_overdue_device_without_a_substitute_is_named_and_awaited(node):
    cards(node, "name=Lone;at=9;until=warned")
    expected = steps(node)
    log = node.folder / "log"
    with node.start(*RUN) as job:
        wait_until(lambda: "--launch-timeout" in log.read_text())
        # Long enough for a second warning, which must not come.
        time.sleep(3)
        (node.folder / "warned").touch()
        assert job.wait(200) == 0
    warnings = log.read_text()
    assert "Lone" in warnings and warnings.count("--launch-timeout") == 1
    assert results(node) == expected and not failures(node)


def test_the_launch_timeout_bounds_the_wait(node):
    cards(node, "name=Lone;at=9;stall=600")
    steps(node)
    assert "after the launch timeout of 3 s" in node.run(*RUN, "--launch-timeout", 3, code=1).stderr
    assert node.read_json("summary.json")["status"] == "failed"


def test_a_kernel_that_outlives_the_launch_timeout_keeps_its_buffer(node):
    node.write_job(
        "__kernel void spin(volatile __global uint* a) { while (a[get_global_id(0) * 1024] == 0); }",
        {"a": {"type": "uint32", "shape": [1 << 16], "save": "a.npy"}},
        {"kernel": "spin", "global": [64], "local": [1], "args": [{"buffer": "a"}]},
    )
    node.run("clsel", "run", "job.json", "--summary", "summary.json", "--launch-timeout", 3, code=1)
    assert "after the launch timeout" in node.read_json("summary.json")["error"]


def test_a_refused_launch_takes_only_its_dependants(node):
    cards(node, "refuse=48", "refuse=48;type=cpu")
    assert "1 passed" in node.run("test-library", "--no-skip", "-tc=with keep_going*").stdout
    split = ["clsel", "exec", "--split", "--rule", "all", "--"]
    assert "1 passed" in node.run(*split, "test-virtual", "--no-skip", "-tc=a refused launch*").stdout


def test_one_gpu_as_two_cards(node):
    node.drivers("nvidia")
    cards(node, f"gpu {LIBRARIES['nvidia']}", "", "")
    expected = steps(node)
    node.run(*RUN, "--scheduler", "even")
    assert results(node) == expected and not failures(node)
    assert [device["work_groups"] for device in node.read_json("summary.json")["devices"]] == [20 * 64] * 2
    split = ["clsel", "exec", "--split", "--rule", "all", "--scheduler", "even", "--summary", "summary.json", "--"]
    for program in ("stencil", "transpose"):
        node.run(*split, "test-plain", program, 512, 4, 2)
        assert node.read_json("summary.json")["launches_split"] == 8


def test_a_real_drivers_process_is_killed(node):
    def drives_second(pid):
        maps = Path(f"/proc/{pid}/maps").read_text()
        return "libnvidia-opencl" in maps or "libRusticlOpenCL" in maps

    node.drivers("pocl", "second")
    expected = steps(node, 2000)
    options = ["--isolate", "--rule", "all", "--scheduler", "even", "--checkpoint", "state", "--checkpoint-every", 0.05]
    with node.start("clsel", "run", "job.json", "--summary", "summary.json", *options) as job:
        wait_until((node.folder / "state/checkpoint").exists)
        (victim,) = filter(drives_second, members_of(job.pid))
        os.kill(victim, signal.SIGKILL)
        assert job.wait(200) == 0
    assert results(node) == expected and list(failures(node).values()) == ["its process crashed (Killed)"]


def test_a_kernel_that_crashes_every_device_is_named(node):
    cards(node, "abort=1", "abort=1")
    jobs.increment(node)
    assert "increment crashed every device" in node.run(*RUN, "--isolate", code=1).stderr
    assert node.read_json("summary.json")["status"] == "failed"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stopped_rank_costs_only_time(node, number):
    cards(node, f"type=cpu;rank=2;at=25;signal={number.value}")
    expected = steps(node)
    with node.start(*RECOVERY, "-np", 4, *RUN, "--scheduler", "even") as job:
        wait_until(lambda: ended_well(node))
        if number == signal.SIGKILL:
            job.wait(60)
    assert results(node) == expected
    assert failures(node) == {2: "rank 2 is lost: it was silent for 2 s"}


def test_heartbeats_tell_a_long_kernel_from_a_dead_rank(node):
    cards(node, "type=cpu;delay=2500000")
    expected = jobs.increment(node)
    node.run(*RUN, "--scheduler", "even", ranks=2)
    assert np.array_equal(jobs.output(node), expected) and not failures(node)


def test_a_rank_that_dies_while_drivers_are_met_is_left_out(node):
    expected = jobs.increment(node)
    node.fake("hang")
    os.rename(node.vendors / "test.icd", node.folder / "test.icd")
    doomed = ["timeout", "--foreground", "-s", "KILL", 3, "env", "OCL_ICD_VENDORS=./", "clsel", "worker"]
    node.run(*RECOVERY, "-np", 2, *RUN, "--scheduler", "even", ":", "-np", 1, *doomed, code=None)
    assert np.array_equal(jobs.output(node), expected)
    assert "rank 2 is lost" in node.read_json("summary.json")["warnings"][0]


def test_workers_leave_when_the_head_is_gone(node):
    cards(node, "type=cpu;rank=0;at=25;signal=9")
    steps(node)
    with node.start(*RECOVERY, "-np", 3, *RUN, "--scheduler", "even") as job:
        job.wait(60)
        assert not members_of(job.pid)
    assert "the head is lost" in (node.folder / "log").read_text()
    assert node.read_json("summary.json")["status"] == "failed"


def test_a_cut_link_between_hosts_costs_only_time(node):
    if subprocess.run([ROOT / "scripts/hosts", "1", "1gbit", "true"], capture_output=True).returncode == 77:
        pytest.skip("network namespaces are not allowed here")
    cards(node, "type=cpu;delay=20000")
    expected = steps(node, 200)
    cut = '(until [ -e state/checkpoint ]; do sleep 0.05; done; ip link set eth0 down) & exec "$@"'
    third = f'if [ "$(hostname)" = host3 ]; then {cut}; else exec "$@"; fi'
    options = ["--scheduler", "even", "--checkpoint", "state", "--checkpoint-every", 0.1]
    with node.start(ROOT / "scripts/hosts", 3, "1gbit", "--enable-recovery", "sh", "-c", third, "sh", *RUN, *options):
        wait_until(lambda: ended_well(node))
    assert results(node) == expected and list(failures(node)) == [2]


def test_a_job_resumes_after_its_head_was_killed(node):
    cards(node, "type=cpu;delay=5000;at=150;signal=9")
    expected = steps(node, 100)
    options = [*RUN, "--checkpoint", "state", "--checkpoint-every", 0.05]
    node.run(*options, code=-9)
    assert "give --resume" in node.run(*options, code=2).stderr

    saved = node.folder / "state/checkpoint"
    whole = saved.read_bytes()
    for damage, cause in [(whole[:-9], "cut off"), (whole[:-20] + bytes([whole[-20] ^ 1]) + whole[-19:], "damaged")]:
        saved.write_bytes(damage)
        assert cause in node.run(*options, "--resume", code=2).stderr
    saved.write_bytes(whole)
    (node.folder / "kernel.cl").write_text(STEPS.replace("3 *", "4 *"))
    assert "another job" in node.run(*options, "--resume", code=2).stderr
    (node.folder / "kernel.cl").write_text(STEPS)

    cards(node, "type=cpu")
    node.run(*options, "--resume", "--check")
    assert results(node) == expected and not saved.exists()
    assert node.read_json("summary.json")["launches"] == 200 - json.loads(whole.split(b"\n")[0])["launches"]


def test_a_wrong_device_is_outvoted(node):
    cards(node, "", "wrong=1", "type=cpu")
    expected = steps(node)
    node.run(*RUN, "--scheduler", "greedy", "--chunks", 6, "--spot-check", 0.2)
    assert results(node) == expected
    assert list(failures(node)) == [1] and "outvoted" in failures(node)[1]

    cards(node, "", "wrong=1")
    assert "no majority" in node.run(*RUN, "--scheduler", "even", "--spot-check", 0.2, code=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_spares_the_earlier_output(node, number):
    cards(node, "at=1;stall=600")
    jobs.increment(node)
    (node.folder / "out.npy").write_text("earlier")
    with node.start("env", "--default-signal", *RUN, "--isolate") as job:
        wait_until(lambda: (node.folder / "summary.json").exists() and len(members_of(job.pid)) > 1)
        job.send_signal(number)
        assert job.wait(30) == -number
        wait_until(lambda: not members_of(job.pid), 30)
    assert (node.folder / "out.npy").read_text() == "earlier" and not list(node.folder.glob(".clsel*"))


def test_an_output_that_cannot_fit_is_found_before_the_work(node):
    cards(node, "abort=1")
    jobs.increment(node, 1 << 20)
    assert "out.npy: it needs 4194304 bytes" in node.run("prlimit", "--fsize=100000", *RUN, code=2).stderr


def test_ranks_of_different_versions_refuse_each_other(node):
    jobs.increment(node)
    other = node.folder / "other"
    shutil.copytree(BUILD / "lib", other / "lib", symlinks=True)
    (other / "bin").mkdir()
    version = node.run("clsel", "--version").stdout.split()[1].encode() + b"\0"
    (other / "bin/clsel").write_bytes((BUILD / "bin/clsel").read_bytes().replace(version, b"x" + version[1:]))
    (other / "bin/clsel").chmod(0o755)
    done = node.run("mpirun", "--oversubscribe", "-np", 1, *RUN, ":", "-np", 1, other / "bin/clsel", "worker", code=1)
    assert "install one version on all nodes" in done.stderr
