#!/usr/bin/env python3
"""How long `clsel probe --report` takes the first time, and on several hosts. Needs clsel on PATH."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from cluster import Command, cards
from targets import report_target

ROOT = Path(__file__).resolve().parents[1]


def first_report() -> tuple[float, float]:
    """The seconds until the table is whole, and until the end, with the drivers' caches empty too."""
    with tempfile.TemporaryDirectory() as folder:
        caches = ("CLSEL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME")
        env = os.environ | {name: f"{folder}/{name}" for name in caches}
        start = time.monotonic()
        with subprocess.Popen(["clsel", "probe", "--report"], env=env, stdout=subprocess.PIPE, text=True) as probe:
            lines = [(line, time.monotonic() - start) for line in probe.stdout or []]
    if probe.returncode != 0 or not any("GFLOP/s" in line for line, _ in lines):
        raise RuntimeError("the report has failed")
    return next(seconds for line, seconds in lines if line.startswith("Measured at")), lines[-1][1]


def report_on_hosts(hosts: int, setting: Command) -> float:
    launcher = [str(ROOT / "scripts/hosts"), str(hosts), "1gbit", "--oversubscribe"]
    command = [*setting, *launcher, "clsel", "probe", "--report", "--json"]
    start = time.monotonic()
    devices = json.loads(subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE).stdout)[
        "devices"
    ]
    if len({device["host"] for device in devices if device.get("fp32_gflops")}) != hosts:
        raise RuntimeError("a host is missing from the report")
    return time.monotonic() - start


def compare_hosts(hosts: int) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        paced = cards("name=Paced;uuid=1;pace=5000;link=2000")
        setting: Command = [*paced, f"CLSEL_CACHE_DIR={folder}/cache", "POCL_MAX_PTHREAD_COUNT=2"]
        report_on_hosts(1, setting)
        one, many = zip(
            *((report_on_hosts(1, setting), report_on_hosts(hosts, setting)) for _ in range(3)), strict=True
        )
    alone, together = statistics.median(one), statistics.median(many)
    report_target(
        f"a report of {hosts} hosts in {together:.1f} s, over one's {alone:.1f} s", together / alone, most=1.5
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=8, help="each needs two cores")
    hosts = parser.parse_args().hosts
    table, whole = (statistics.median(times) for times in zip(*(first_report() for _ in range(3)), strict=True))
    report_target(f"seconds until the first report's table, of {whole:.1f} in all", table, most=4)
    compare_hosts(hosts)


if __name__ == "__main__":
    main()
