"""`clsel run` and `clsel plan`."""

import json
import os
import pty
import subprocess
import time
from pathlib import Path

import jobs
import numpy as np
import pytest
from conftest import ROOT, wait_until


@pytest.mark.parametrize("ranks", [0, 1, 2, 4])
def test_job_on_two_vendors(node, ranks):
    node.drivers("pocl", "second")
    expected = jobs.blur(node)
    summary = node.run_job("--rule", "all", "--scheduler", "even", "--check", ranks=ranks)
    assert np.array_equal(jobs.output(node), expected)
    assert (summary["format"], summary["status"], summary["launches"], summary["launches_split"]) == (1, "ok", 1, 1)
    assert {device["rank"] for device in summary["devices"]} == set(range(max(ranks, 1)))
    assert all(device["chunks"] == 1 and not device["failed"] for device in summary["devices"])
    assert sum(device["work_groups"] for device in summary["devices"]) == 6 * 50


def test_two_like_devices_of_pocl_in_one_process(node):
    expected = jobs.increment(node, 1 << 18, repeat=100)
    summary = node.run_job("--rule", "all", "--scheduler", "even", POCL_DEVICES="pthread pthread")
    assert summary["launches_split"] == 100 and np.array_equal(jobs.output(node), expected)


def test_only_slices_and_halos_travel(node):
    jobs.blur(node)
    assert node.run_job()["bytes_moved"] == 0
    assert node.run_job("--scheduler", "even", ranks=2)["bytes_moved"] == (100 + 2 + 100) * jobs.WIDTH * 4


def test_data_stays_on_its_rank_between_launches(node):
    expected = jobs.increment(node, repeat=20)
    summary = node.run_job("--scheduler", "even", ranks=2)
    assert np.array_equal(jobs.output(node), expected)
    assert (summary["launches_split"], summary["bytes_moved"]) == (20, 2 * 2048 * 4)


def test_check_finds_a_wrong_declaration_and_keeps_the_old_output(node):
    jobs.blur(node, halo=1)
    (node.folder / "out.npy").write_text("earlier")
    summary = node.run_job("--scheduler", "even", "--check", ranks=2, code=1)
    assert summary["status"] == "failed" and "argument 0 (in)" in summary["error"]
    assert (node.folder / "out.npy").read_text() == "earlier"


def test_what_cannot_be_split_runs_whole_with_the_reason(node):
    node.write_job(
        "__kernel void count(__global int* n) { atomic_inc(n); }",
        {"n": {"type": "int32", "shape": 1, "save": "out.npy"}},
        {"kernel": "count", "global": [1000], "args": [{"buffer": "n", "access": "update"}]},
    )
    summary = node.run_job("--scheduler", "even", ranks=2)
    assert jobs.output(node)[0] == 1000
    assert summary["launches_split"] == 0 and "no slice" in summary["kernels"]["count"]["reason"]


def test_includes_and_scalars_reach_other_ranks(node):
    (node.folder / "more headers").mkdir()
    (node.folder / "more headers/a.h").write_bytes(
        b'\xef\xbb\xbf#pragma once\r\n#include "../b.h"\r\nlong group(void) { return GROUP; }\r\n'
    )
    (node.folder / "b.h").write_text("#define GROUP get_group_id(0) /* a comment */")
    source = """#include <a.h> /* starts here
        #include "b.h" and ends here */
        #include "a.h"
        __kernel void k(__global long* out, char c, ulong u, float2 f) {
          out[get_global_id(0)] = group() + c + (u >> 60) + (long)f.y;
        }"""
    arguments = [
        {"buffer": "out", "access": "write", "slice": 1},
        {"char": -128},
        {"ulong": 2**64 - 1},
        {"float2": [0, 3.5]},
    ]
    launch = {"kernel": "k", "global": [8], "local": [2], "args": arguments}
    node.write_job(
        source, {"out": {"type": "int64", "shape": [8], "save": "out.npy"}}, launch, options='-I "more headers"'
    )
    node.run_job("--scheduler", "even", ranks=2)
    assert list(jobs.output(node)) == [i // 2 - 128 + 15 + 3 for i in range(8)]


def test_a_device_that_cannot_build_the_kernel_sits_out(node):
    node.drivers("pocl", "rusticl")
    expected = jobs.increment(node)
    source = node.folder / "kernel.cl"
    source.write_text("#ifndef cl_khr_fp64\n#error needs fp64\n#endif\n" + source.read_text())
    summary = node.run_job("--rule", "all", "--scheduler", "even")
    assert np.array_equal(jobs.output(node), expected)
    assert ["needs fp64" in device["note"] for device in summary["devices"]] == [False, True]


@pytest.mark.parametrize("fault", ["fail=1", "type=cpu;fail=3", "type=cpu;fail_late=2"])
def test_others_redo_the_chunks_of_a_device_that_returns_errors(node, fault):
    node.drivers()
    node.fake_after_test("type=cpu;delay=20000", fault)
    expected = jobs.increment(node)
    summary = node.run_job("--scheduler", "even", "--chunks", 16)
    assert np.array_equal(jobs.output(node), expected)
    assert sorted(device["failed"] for device in summary["devices"]) == [False, True]


def test_the_last_device_failing_is_an_error(node):
    node.drivers()
    node.fake_after_test("fail=1")
    jobs.increment(node)
    assert "CL_OUT_OF_RESOURCES" in node.run_job(code=1)["error"]
    assert not (node.folder / "out.npy").exists()


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"kernel": "blurr"}, 'no kernel named "blurr"'),
        ({"globl": [1]}, 'did you mean "global"'),
        ({"global": [0, 4]}, "launches[0].global[0]"),
        ({"local": [7, 4]}, "not a multiple"),
        ({"split": 2}, "dimension 2"),
        ({"args": []}, "takes 4 arguments"),
        ({"args": [{"buffer": "inn"}]}, 'did you mean "in"'),
        ({"args": [{"buffer": "in", "access": "write", "slice": 1, "halo": 1}]}, "halo"),
        ({"args": [{"int": 2**31}]}, "does not fit"),
        ({"args": [{"int": 1.5}]}, "does not fit"),
        ({"args": [{"buffer": "in"}, {"buffer": "out"}, {"float": 1}, {"int": 1}]}, "int width"),
        ({"args": [{"int": 1}] * 4}, "argument 0 is a scalar"),
    ],
)
def test_bad_launch(node, change, cause):
    jobs.blur(node, **change)
    assert cause in node.run("clsel", "run", "job.json", code=2).stderr


@pytest.mark.parametrize(
    "file, text, cause",
    [
        ("kernel.cl", None, "kernel.cl: No such file"),
        ("in.npy", None, "in.npy: No such file"),
        ("kernel.cl", "\n\n__kernel void blur() { oops; }", "kernel.cl:3"),
        ("job.json", '{"source": }', "line 1"),
        ("job.json", '{"repeat": 1, "repeat": 2}', "twice"),
        ("job.json", "[" * 100000, "nested"),
    ],
    ids=range(6),
)
def test_bad_file(node, file, text, cause):
    jobs.blur(node)
    (node.folder / file).unlink() if text is None else (node.folder / file).write_text(text)
    assert cause in node.run("clsel", "run", "job.json", code=2).stderr


def test_bad_usage(node):
    jobs.blur(node)
    for arguments in [[], ["frobnicate"], ["run"], ["worker"], ["plan", "--chunks", 3], ["probe", "-c", 2]]:
        assert node.run("clsel", *arguments, code=2).stderr.startswith("clsel: ")
    for arguments in [["--chunks=-1"], ["--scheduler", "best"], ["--summary", "nowhere/s.json"], ["extra"]]:
        assert node.run("clsel", "run", "job.json", *arguments, code=2).stdout == ""
    assert node.run("clsel", "run", "missing.json", ranks=2, code=2).stderr.count("missing.json") == 1
    node.drivers()
    assert "no OpenCL device" in node.run("clsel", "run", "job.json", code=3).stderr


def test_trace_has_lanes_whose_spans_do_not_overlap(node):
    jobs.blur(node)
    node.run_job("--scheduler", "even", "--chunks", 10, "--trace", "trace.json", ranks=2)
    events = node.read_json("trace.json")["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert sum(span["args"]["layers"] for span in spans if span["name"] == "blur") == 50
    assert {"kernels", "link to it", "link to head"} <= {span["cat"] for span in spans}
    for lane in {span["tid"] for span in spans}:
        own = [span for span in spans if span["tid"] == lane]
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(own, own[1:], strict=False))


def test_progress_shows_only_on_a_terminal(node):
    node.drivers()
    node.fake("delay=100000")
    jobs.increment(node)
    assert node.run("clsel", "run", "job.json").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(["clsel", "run", "job.json"], cwd=node.folder, env=node.env, stderr=theirs, check=True)
    assert b"%" in os.read(ours, 4096)


def test_an_idle_rank_sleeps(node):
    def cpu_seconds():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def naps():
        before = cpu_seconds()
        time.sleep(1)
        return cpu_seconds() - before < 0.15

    # The head's card takes 10 s, and the other rank has no device.
    node.drivers()
    node.fake_after_test("at=1;stall=10")
    jobs.increment(node)
    idle = ["sh", "-c", "echo $$ > draft && mv draft pid && exec clsel worker"]
    head = ["clsel", "run", "job.json", "--summary", "summary.json"]
    with node.start("mpirun", "--oversubscribe", "-np", 1, *head, ":", "-np", 1, *idle) as job:
        # By then both ranks are past MPI's start-up.
        wait_until(lambda: (node.folder / "summary.json").exists() and (node.folder / "pid").exists())
        pid = int((node.folder / "pid").read_text())
        wait_until(lambda: naps() and naps(), 10)
        assert job.poll() is None
        assert job.wait(120) == 0


def test_learned_shares_are_kept_between_runs(node):
    node.drivers()
    node.fake("delay=20000", "delay=200000")
    jobs.increment(node)
    shares = [node.run_job("--scheduler", "learned", "--chunks", 16)["devices"][0]["work_groups"] for _ in range(2)]
    assert shares[0] == 128 and shares[1] > 170


def test_hosts_with_gigabit_links(node):
    expected = jobs.blur(node)
    hosts = [ROOT / "scripts/hosts", 3, "1gbit", "clsel"]
    done = node.run(*hosts, "run", "job.json", "--scheduler", "greedy", "--summary", "s.json", code=None)
    if done.returncode == 77:
        pytest.skip("network namespaces are not allowed here")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(jobs.output(node), expected)
    assert {device["host"] for device in node.read_json("s.json")["devices"] if device["chunks"]} == {
        "host1",
        "host2",
        "host3",
    }
    devices = json.loads(node.run(*hosts, "probe", "--json").stdout)["devices"]
    assert ["link" in device and not device["link"]["same_host"] for device in devices] == [False, True, True]


def test_plan_by_costs(node):
    plan = node.json("plan", "--chunks", 12, "--transfer", 1.6, "--first", 1.2, "--next", 1, "--nodes", 6)
    assert plan["makespans"] == pytest.approx([13.8, 9.2, 8.0, 8.4, 9.2, 9.2])
    assert (plan["format"], plan["best_nodes"], plan["greedy_nodes"]) == (1, 3, 5)


def test_plan_of_a_job_follows_the_link(node):
    jobs.blur(node)
    report = {"job": "job.json", "devices": [{"id": "a", "name": "A", "t_kernel": 10, "t_exchange": 0.001}]}
    (node.folder / "report.json").write_text(json.dumps(report))
    what_if = ["plan", "job.json", "--from", "report.json", "--nodes", 8, "--link-gbit"]
    fast = node.json(*what_if, 10)
    assert fast["makespans"] == pytest.approx([10 / n for n in range(1, 9)], rel=0.02)
    assert (fast["best_nodes"], fast["bottleneck"]) == (8, "compute")
    # At this rate the image takes 5 s, so two other nodes fill the link.
    slow = node.json(*what_if, jobs.WIDTH * jobs.HEIGHT * 4 / 5 / 125e6)
    assert (slow["best_nodes"], slow["greedy_nodes"], slow["bottleneck"]) == (3, 8, "link")
    report["devices"][0]["memory_bytes"] = 100
    (node.folder / "report.json").write_text(json.dumps(report))
    assert "cannot run the job" in node.run("clsel", *what_if, 10, code=2).stderr
    assert len(node.json("plan", "job.json", ranks=2)["makespans"]) == 2
    assert not (node.folder / "out.npy").exists()


def test_a_lone_device_is_the_reason_and_no_busier_than_the_run(node):
    def run(rounds, repeat):
        node.write_job(
            """__kernel void churn(__global uint* a, uint rounds) {
              for (uint i = 0; i < rounds; ++i) a[get_global_id(0)] = a[get_global_id(0)] * 1664525 ^ i;
            }""",
            {"a": {"type": "uint32", "shape": [1024], "save": "a.npy"}},
            {"kernel": "churn", "global": [1024], "local": [64], "args": [{"buffer": "a"}, {"uint": rounds}]},
            repeat=repeat,
        )
        return node.run_job()

    # The stored rate is then far too low.
    run(500_000, 2)
    summary = run(100, 1000)
    assert summary["kernels"]["churn"]["reason"] == "only one device is selected"
    assert 0 < summary["devices"][0]["busy_seconds"] < 10 * summary["seconds"]
