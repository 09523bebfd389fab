#!/usr/bin/env python3
"""clsel-md's queue on two pinned PoCL ranks, of which one shares its core with a busy process. Needs build/bin on PATH."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from targets import report_target

MD = "clsel-md --atoms 65536 --density gaussian --cutoff 5 --summary summary.json".split()
RANKS = ["mpirun", "--bind-to", "core", "-np", "2"]


def seconds(launcher: list[str], *options: str) -> float:
    """In forces, host to host, over five steps. A first run fills the caches, and is checked."""
    for more in (["--steps", "0", "--check"], ["--steps", "5"]):
        subprocess.run([*launcher, *MD, *options, *more], check=True, capture_output=True)
    return float(json.loads(Path("summary.json").read_text())["seconds"])


def main() -> None:
    with subprocess.Popen(["taskset", "-c", "1", "sh", "-c", "while :; do :; done"]) as load:
        try:
            fast, slow = (seconds(["taskset", "-c", core], "--form", "launch") for core in "01")
            queue = seconds(RANKS, "--form", "queue")
            even = seconds(RANKS, "--form", "launch", "--scheduler", "even")
        finally:
            load.kill()
    ideal = 1 / (1 / fast + 1 / slow)
    print(f"alone {fast:.2f} s and {slow:.2f} s; the queue {queue:.2f} s; half of space each {even:.2f} s")
    report_target("the queue over the sum of the rates", ideal / queue, least=0.9)
    print(f"the even split over that sum: {ideal / even:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CLSEL_CACHE_DIR=folder, POCL_MAX_PTHREAD_COUNT="1", OCL_ICD_VENDORS="libpocl.so.2")
        os.chdir(folder)
        main()
