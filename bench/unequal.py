#!/usr/bin/env python3
"""clsel-md's queue on two pinned PoCL ranks, of which one shares its core. Needs build/bin on PATH."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from targets import report_target

MD = "clsel-md --atoms 65536 --density gaussian --cutoff 5 --summary summary.json".split()
RANKS = ["mpirun", "--bind-to", "core", "-np", "2"]


def seconds(launcher: list[str], *options: str) -> float:
    """In forces, host to host."""
    subprocess.run([*launcher, *MD, *options], check=True, capture_output=True)
    return float(json.loads(Path("summary.json").read_text())["seconds"])


def main() -> None:
    contestants = [(["taskset", "-c", core], ["--form", "launch"]) for core in "01"]
    contestants += [(RANKS, ["--form", "queue"]), (RANKS, ["--form", "launch", "--scheduler", "even"])]
    with subprocess.Popen(["taskset", "-c", "1", "sh", "-c", "while :; do :; done"]) as load:
        try:
            # The first round fills the caches, and is checked.
            rounds = [
                [seconds(launcher, *options, *more) for launcher, options in contestants]
                for more in [["--steps", "0", "--check"]] + [["--steps", "3"]] * 5
            ]
        finally:
            load.kill()
    fast, slow, queue, even = (statistics.median(column) for column in zip(*rounds[1:], strict=True))
    ideal = 1 / (1 / fast + 1 / slow)
    print(
        f"medians of 5: alone {fast:.2f} s and {slow:.2f} s; the queue {queue:.2f} s; half of space each {even:.2f} s"
    )
    report_target("the queue over the sum of the rates", ideal / queue, least=0.9)
    print(f"the even split over that sum: {ideal / even:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CLSEL_CACHE_DIR=folder, POCL_MAX_PTHREAD_COUNT="1", OCL_ICD_VENDORS="libpocl.so.2")
        os.chdir(folder)
        main()
