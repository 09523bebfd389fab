#!/usr/bin/env python3
"""The schedulers on namespace hosts with 1 Gbit/s links, one PoCL thread each. Needs clsel on PATH."""

import json
import os
import random
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from targets import report_target

BENCH = Path(__file__).resolve().parent
ROUNDS = 5
ITEMS = 1 << 20
# hostN runs on core (N - 1) modulo the number of cores.
PIN = 'exec taskset -c $((OMPI_COMM_WORLD_RANK % $(nproc))) "$@"'


def write_job(folder: Path, table_items: int, steps: int) -> None:
    (folder / "table.raw").write_bytes(random.Random(1).randbytes(4 * table_items))
    buffers = {
        "out": {"type": "uint32", "shape": [ITEMS], "save": "out.raw"},
        "table": {"file": "table.raw", "type": "uint32"},
    }
    arguments = [
        {"buffer": "out", "access": "write", "slice": 1},
        {"buffer": "table", "access": "read"},
        {"uint": table_items - 1},
        {"uint": steps},
    ]
    launch = {"kernel": "lookup", "global": [ITEMS], "local": [256], "args": arguments}
    job = {"source": str(BENCH / "workloads.cl"), "buffers": buffers, "launches": [launch]}
    (folder / "job.json").write_text(json.dumps(job))


def race(folder: Path, hosts: int, schedulers: list[str]) -> list[list[dict[str, Any]]]:
    """Each scheduler's summaries. Every result must equal that of one device."""
    run = ["clsel", "run", "job.json", "--summary", "summary.json"]
    subprocess.run(run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    expected = (folder / "out.raw").read_bytes()
    cluster = [str(BENCH.parent / "scripts/hosts"), str(hosts), "1gbit", "sh", "-c", PIN, "sh"]
    summaries: list[list[dict[str, Any]]] = [[] for _ in schedulers]
    for _ in range(1 + ROUNDS):
        for scheduler, own in zip(schedulers, summaries, strict=True):
            (folder / "out.raw").unlink()
            subprocess.run(
                [*cluster, *run, "--scheduler", scheduler], cwd=folder, check=True, stdout=subprocess.DEVNULL
            )
            if (folder / "out.raw").read_bytes() != expected:
                raise SystemExit(f"{scheduler} gave a wrong result")
            own.append(json.loads((folder / "summary.json").read_text()))
    for scheduler, own in zip(schedulers, summaries, strict=True):
        del own[0]
        low, middle, high = statistics.quantiles([summary["seconds"] for summary in own], method="inclusive")
        print(f"  {scheduler:<10}{middle * 1e3:.0f} ms ({(high - low) / 2 / middle:.1%}), {started(own):g} nodes")
    return summaries


def started(summaries: list[dict[str, Any]]) -> float:
    return float(statistics.median(sum(device["chunks"] > 0 for device in summary["devices"]) for summary in summaries))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(CLSEL_CACHE_DIR=name, POCL_MAX_PTHREAD_COUNT="1", OCL_ICD_VENDORS="libpocl.so.2")

        print(f"compute-bound, 4 MiB table, 2 hosts; medians of {ROUNDS} (spread)")
        write_job(folder, 1 << 20, 1500)
        (adaptive,) = race(folder, 2, ["adaptive"])
        errors = [abs(summary["predicted_seconds"] / summary["seconds"] - 1) for summary in adaptive]
        report_target("median error of the prediction", statistics.median(errors), most=0.05)

        print(f"\ntransfer-bound, 64 MiB table, 4 hosts; medians of {ROUNDS} (spread)")
        write_job(folder, 1 << 24, 400)
        adaptive, greedy = race(folder, 4, ["adaptive", "greedy"])
        seconds = [statistics.median(summary["seconds"] for summary in own) for own in (adaptive, greedy)]
        report_target("nodes that adaptive starts", started(adaptive), most=started(greedy) - 1)
        report_target("adaptive's time over greedy's", seconds[0] / seconds[1], most=1)


if __name__ == "__main__":
    main()
