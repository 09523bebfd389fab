#!/usr/bin/env python3
"""Plain OpenCL programs under `clsel exec --split`, beside the same without clsel. Needs build/bin on PATH.

With --gpu, on this host's devices against its GPU; else on two devices that are pinned to a core each.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from targets import report_target

POCL = ["env", "OCL_ICD_VENDORS=libpocl.so.2", "POCL_MAX_PTHREAD_COUNT=1"]
MESA = ["env", "OCL_ICD_VENDORS=libRusticlOpenCL.so.1", "RUSTICL_ENABLE=llvmpipe", "LP_NUM_THREADS=1"]
SPLIT = ["clsel", "exec", "--split", "--summary", "summary.json"]
WARM_PASSES = 3


def passes(*command: object) -> list[list[float]]:
    """The seconds of each warm pass, and of its median launch. The program checks its results."""
    text = subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout
    return [[float(word) for word in line.split()] for line in text.splitlines()][WARM_PASSES:]


def race(commands: list[list[object]], rounds: int = 3) -> list[list[float]]:
    """The commands take turns, so that a change in the machine's load meets all of them."""
    turns = [[passes(*command) for command in commands] for _ in range(rounds)]
    gathered = [[row for rows in own for row in rows] for own in zip(*turns, strict=True)]
    return [[statistics.median(column) for column in zip(*own, strict=True)] for own in gathered]


def pinned() -> None:
    cases = [(name, size, "PoCL", POCL) for name, size in (("product", 960), ("nbody", 16384), ("nbody", 6144))]
    cases += [(name, size, "rusticl", MESA) for name, size in (("product", 480), ("nbody", 6144))]
    for name, size, partner, second in cases:
        program: list[object] = ["test-plain", name, size, 1, WARM_PASSES + 5]
        split: list[object] = [*SPLIT, "--rule", "all", "--", *program]
        ranks: list[object] = ["mpirun", "--bind-to", "core", "-np", 1, *POCL, *split, ":", "-np", 1, *second, *split]
        alone: list[list[object]] = [["taskset", "-c", 0, *POCL, *program], ["taskset", "-c", 1, *second, *program]]
        # Equal programs that share nothing show what the machine takes from two busy cores.
        script = f"{shlex.join(map(str, alone[1]))} >/dev/null & {shlex.join(map(str, alone[0]))} && wait"
        pair: list[list[object]] = [["sh", "-c", script]] if second == POCL else []
        first, other, both, *beside = (times[0] for times in race([*alone, ranks, *pair]))
        for seconds in beside:
            print(f"{name} {size}: beside a copy of itself, the plain program keeps {first / seconds:.2f} of its rate")
        measure = f"{name} {size}: PoCL {first:.3f} s, {partner} {other:.3f} s, both {both:.3f} s; over the sum"
        report_target(measure, 1 / both / (1 / first + 1 / other), least=0.9)


def on_gpu() -> None:
    for name, size in (
        ("product", 2048),
        ("stencil", 20000),
        ("transpose", 12288),
        ("reduction", 16384),
        ("nbody", 65536),
    ):
        program: list[object] = ["test-plain", name, size, 20, WARM_PASSES + 2]
        # Plain exec only hides the other devices.
        plain, split = race([["clsel", "exec", "--require", "type=gpu", "--", *program], [*SPLIT, "--", *program]])
        members = len(json.loads(Path("summary.json").read_text())["devices"])
        print(f"{name} {size} on {members} selected; a pass is a write, 20 launches with waits, and a read")
        report_target(f"  a launch over the plain one of {1e3 * plain[1]:.2f} ms", split[1] / plain[1], most=1.05)
        report_target(f"  a pass over the plain one of {1e3 * plain[0]:.0f} ms", split[0] / plain[0], most=1.05)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CLSEL_CACHE_DIR=folder, CLSEL_LEASE_DIR=f"{folder}/leases")
        os.chdir(folder)
        on_gpu() if sys.argv[1:] == ["--gpu"] else pinned()
