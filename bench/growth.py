#!/usr/bin/env python3
"""What an iterated stencil moves, and how its time and the head's memory grow. Needs clsel-heat on PATH."""

import json
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from targets import report_target

MIB = 1 << 20
# Only rank 0 reports its peak.
PEAK = 'if [ "${OMPI_COMM_WORLD_RANK:-0}" = 0 ]; then exec /usr/bin/time -f %M -o peak "$@"; else exec "$@"; fi'


@dataclass
class Run:
    seconds: float
    bytes_moved: int
    peak_mib: float
    remote_share: float


def heat(folder: Path, ranks: int, width: int, height: int, steps: int, *more: str, rounds: int = 5) -> Run:
    """Medians, after a first run that fills the drivers' caches and is checked against the host."""
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)] if ranks > 1 else []
    sizes = ["--width", str(width), "--height", str(height), "--steps", str(steps)]
    command = [
        *launcher,
        "sh",
        "-c",
        PEAK,
        "sh",
        "clsel-heat",
        *sizes,
        "--summary",
        "summary.json",
        "-o",
        "out.npy",
        *more,
    ]
    runs = []
    for check in [["--check"]] + [[]] * rounds:
        subprocess.run(command + check, cwd=folder, check=True, stderr=subprocess.DEVNULL)
        summary = json.loads((folder / "summary.json").read_text())
        groups = [(device["work_groups"], device["rank"] > 0) for device in summary["devices"]]
        remote = sum(count for count, is_remote in groups if is_remote) / sum(count for count, _ in groups)
        runs.append((summary["seconds"], summary["bytes_moved"], int((folder / "peak").read_text()) / 1024, remote))
    return Run(*(statistics.median(column) for column in zip(*runs[1:], strict=True)))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(CLSEL_CACHE_DIR=name, POCL_MAX_PTHREAD_COUNT="1", OCL_ICD_VENDORS="libpocl.so.2")
        side = 2048
        for scheduler in ["even", "learned"]:
            run = heat(folder, 4, side, side, 100, "--scheduler", scheduler, rounds=3)
            # The head's own part of the plate never moves.
            needed = 2 * run.remote_share * 4 * side * side + 100 * 6 * 4 * side
            measure = (
                f"100 steps on 4 ranks, {scheduler}: {run.bytes_moved / MIB:.1f} MiB over {needed / MIB:.1f} needed"
            )
            report_target(measure, run.bytes_moved / needed, most=1.2)

        for ranks in [1, 2]:
            even = ("--scheduler", "even")
            small, large = (heat(folder, ranks, 4096, rows, 10, *even) for rows in (3200, 32000))
            data_mib = 2 * 4 * 4096 * 32000 / MIB
            few, many = (heat(folder, ranks, 64, 64, steps, *even) for steps in (5000, 50000))
            print(f"\n{ranks} rank(s); medians of 5")
            report_target(f"  ten times the data, {large.seconds:.2f} s", large.seconds / small.seconds, most=11)
            report_target(f"  ten times the launches, {many.seconds:.2f} s", many.seconds / few.seconds, most=11)
            report_target("  MiB more for 45,000 more launches", many.peak_mib - few.peak_mib, most=2)
            report_target(
                f"  the head's peak MiB for {data_mib:.0f} of data", large.peak_mib, most=1.15 * data_mib + 512
            )


if __name__ == "__main__":
    main()
