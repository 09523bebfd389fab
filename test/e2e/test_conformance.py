"""Piglit and CLBlast's tests on the virtual device over two drivers, with splitting forced.

It must pass all that PoCL passes. A quick share runs unless CLSEL_CONFORMANCE=all.
"""

import os
import re
from pathlib import Path

import pytest
from conftest import ROOT

PIGLIT = next((ROOT / "build/piglit/usr/lib").glob("*/piglit"), Path("/missing"))
PROGRAMS = PIGLIT / "tests/cl/program/execute"
SPLIT = ["clsel", "exec", "--split", "--rule", "all", "--scheduler", "even", "--summary", "summary.json", "--"]
EVERYTHING = os.environ.get("CLSEL_CONFORMANCE") == "all"
QUICK = (
    "enqueue-read|map-buffer|link-program|set-kernel-arg|sub-buffer|create-image|get-group-id|local-memory"
    "|atomic_add-local"
)
# These skip themselves, since the device does not offer the feature.
NOT_OFFERED = {"atomic_int64": "64-bit atomics, which rusticl lacks"}
# PoCL 3.1 passes each of these, so another result means that the baseline did not run.
POCL_PASSES = "enqueue-read|get-group-id|local-memory|atomic_add-local"


def piglit_tests():
    paths = [*PIGLIT.glob("bin/cl-api-*"), *PIGLIT.glob("bin/cl-custom-*")]
    for pattern in ("get-*.cl", "global-offset.cl", "local-memory.cl", "builtin/atomic/*.cl"):
        paths += PROGRAMS.glob(pattern)
    return [pytest.param(path, id=path.stem) for path in sorted(paths) if EVERYTHING or re.search(QUICK, path.stem)]


@pytest.fixture(autouse=True)
def one_cache(node, tmp_path_factory):
    """So that the devices are probed once."""
    node.env["CLSEL_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "conformance")


def piglit_result(node, *command):
    done = node.run(*command, code=None, LD_LIBRARY_PATH=str(PIGLIT / "lib"))
    results = re.findall(r'PIGLIT: \{"result": "(\w+)"', done.stdout)
    return (results[-1] if results else "crash"), done.stdout + done.stderr


def test_piglit_is_there():
    names = " ".join(test.id for test in piglit_tests())
    assert all(part in names for part in QUICK.split("|")), "run scripts/unpack-piglit"


@pytest.mark.parametrize("path", piglit_tests())
def test_piglit(node, path):
    command = [PIGLIT / "bin/cl-program-tester", path] if path.suffix == ".cl" else [path]
    baseline, output = piglit_result(node, *command)
    if baseline != "pass":
        assert not re.search(POCL_PASSES, path.stem), output
        pytest.skip("PoCL does not pass it")
    node.drivers("pocl", "second")
    result, output = piglit_result(node, *SPLIT, *command)
    for part, feature in NOT_OFFERED.items():
        if result == "skip" and part in path.stem:
            pytest.skip(f"the virtual device has no {feature}")
    assert result == "pass", output


def clblast_counts(node, *command):
    """Of each routine and precision: how many cases passed, and how many failed."""
    text = re.sub("\x1b\\[[0-9;]*m", "", node.run(*command, "-q", code=None).stdout)
    pattern = r"(\w+)' routine.*?(\d+) test\(s\) passed.*?(\d+) test\(s\) failed"
    found = (re.match(pattern, part, re.S) for part in text.split("Starting tests for the '"))
    return {match[1]: (int(match[2]), int(match[3])) for match in found if match}


@pytest.mark.parametrize("routine", ["axpy", "dot", "ger", "gemv", "gemm"] if EVERYTHING else ["dot"])
def test_clblast(node, routine):
    program = f"clblast_test_x{routine}"
    on_pocl = clblast_counts(node, program)
    assert any(passed > 0 for name, (passed, _) in on_pocl.items() if name[0] in "SC")
    node.drivers("pocl", "second")
    on_both = clblast_counts(node, *SPLIT, program)
    # rusticl has no fp64, so the virtual device has none.
    assert on_both and all(on_both[name] == counts for name, counts in on_pocl.items() if name[0] in "SC")
    assert node.read_json("summary.json")["launches_split"] > 0
