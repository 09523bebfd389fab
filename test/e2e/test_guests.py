"""Whole programs under `clsel exec`: images, queues, forks and destructors, and one copy for each device."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

SPLIT = ["clsel", "exec", "--split", "--rule", "all", "--scheduler", "even", "--summary", "summary.json", "--"]
EACH = ["clsel", "exec", "--each", "--rule", "all"]
CPU, GPU = 2, 4


def guest(name, *arguments):
    return [sys.executable, Path(__file__).parent / "guests" / name, *arguments]


def test_the_device_gives_the_answers_by_which_programs_tune(node):
    vendor_id, preferred_int_width, cache_line, vendor, native_float_width = 0x1001, 0x1008, 0x101D, 0x102C, 0x103A
    ask = guest("device_info.py", vendor_id, preferred_int_width, cache_line, vendor, native_float_width)
    assert node.run(*SPLIT, *ask, ranks=2).stdout == node.run(*ask).stdout
    node.fake("name=Card;vendor=Other")
    assert b"clsel\0".hex() in node.run(*SPLIT, *ask).stdout


def test_the_device_is_a_cpu_on_request_if_a_member_is_one(node):
    script = "import pyopencl as cl; (p,) = cl.get_platforms(); print([[d.type for d in p.get_devices(t)] for t in {}])"
    ask = [sys.executable, "-c", script.format([0xFFFFFFFF, CPU, GPU])]
    assert json.loads(node.run(*SPLIT, *ask).stdout) == [[GPU], [CPU], [GPU]]
    node.drivers()
    node.fake("name=Card")
    assert json.loads(node.run(*SPLIT, *ask).stdout) == [[GPU], [], [GPU]]


def test_images_give_what_the_driver_gives(node):
    node.run(*guest("images.py", "plain.npz"))
    node.fake("name=Card")
    node.run(*SPLIT, *guest("images.py", "split.npz", "--transfers"), ranks=2)
    plain, split = (np.load(node.folder / name) for name in ("plain.npz", "split.npz"))
    assert len(plain) == 8 and [name for name in plain if not np.array_equal(plain[name], split[name])] == []
    kernels = node.read_json("summary.json")["kernels"]
    assert [name for name, kernel in kernels.items() if kernel["launches_split"] < kernel["launches"]] == ["scattered"]


def test_queues_out_of_order_and_the_rest_of_opencl_3(node):
    node.fake("name=Card")
    assert node.run(*SPLIT, *guest("queues.py")).stdout == "right\n"


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_global_destructor_may_use_the_device(node, ranks):
    assert node.run(*SPLIT, "test-guest", ranks=ranks).stdout == "1 2 0\n"
    assert node.read_json("summary.json")["launches"] == 2


@pytest.mark.parametrize("command", [["clsel", "exec", "--"], SPLIT])
def test_a_program_may_fork_after_it_has_listed_the_platforms(node, command):
    assert node.run(*command, "test-guest", "fork").stdout == "1 2 0\n"


def copies_of(node, *options, **more):
    """For each copy: its count, its devices and its cores."""
    script = """import json, os, pyopencl as cl
names = [device.name for platform in cl.get_platforms() for device in platform.get_devices()]
with open("copy" + os.environ["CLSEL_INDEX"], "w") as file:
    json.dump([int(os.environ["CLSEL_COUNT"]), names, sorted(os.sched_getaffinity(0))], file)"""
    node.run(*EACH, *options, "--", sys.executable, "-c", script, **more)
    return [json.loads(path.read_text()) for path in sorted(node.folder.glob("copy*"))]


def test_each_copy_has_its_own_device_and_cores(node):
    node.drivers()
    node.fake("name=A;uuid=1", "name=B;uuid=2", "name=C;uuid=3")
    counts, names, cores = zip(*copies_of(node, "--count", 2), strict=True)
    assert counts == (2, 2) and len({name for (name,) in names}) == 2
    assert len(os.sched_getaffinity(0)) == 1 or not set(cores[0]) & set(cores[1])
    assert "only 3 can be used" in node.run(*EACH, "--count", 4, "--", "true", code=3).stderr
    assert "exclude each other" in node.run(*EACH, "--split", "--", "true", code=2).stderr


def test_each_across_ranks(node):
    node.fake("name=Card;uuid=1")
    copies = copies_of(node, ranks=2)
    # Both ranks see the card, and each has the CPU.
    assert [count for count, _, _ in copies] == [3] * 3 and [names for _, names, _ in copies].count(["Card"]) == 1


def test_each_ends_with_the_first_code_that_is_not_0_and_holds_leases(node):
    node.fake("name=A;uuid=1", "name=B;uuid=2")
    script = "clsel lease list --json > leases$CLSEL_INDEX; [ $CLSEL_INDEX = 0 ] || exit $((10 + CLSEL_INDEX))"
    node.run("env", "--ignore-signal=CHLD", *EACH, "--", "sh", "-c", script, code=11)
    assert all(node.read_json(f"leases{index}")["leases"] for index in range(3))
    assert node.json("lease", "list")["leases"] == []


def test_images_on_a_second_vendor(node):
    node.run(*guest("images.py", "plain.npz"))
    node.drivers("pocl", "nvidia")
    log = node.run(*SPLIT, *guest("images.py", "split.npz", "--transfers")).stderr
    plain, split = (np.load(node.folder / name) for name in ("plain.npz", "split.npz"))
    assert [name for name in plain if not np.array_equal(plain[name], split[name])] == []
    summary = node.read_json("summary.json")
    assert all(device["chunks"] > 0 and not device["failed"] for device in summary["devices"]), f"{log}\n{summary}"
