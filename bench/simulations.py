#!/usr/bin/python3
"""The examples flow and cg at a cluster's size: beside plain PoCL on the same cores, with snapshots, and with checks.
Needs build/bin on PATH, and NumPy.

The cluster is that of cluster.py. Every contestant first runs a few steps, so that its kernels are compiled.
"""

import argparse
import json
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from cluster import EVEN, RANKS, ROOT, THREADS, Command, on_ranks, output_of, pinned, scratch_folder
from targets import report_target

Job = dict[str, Any]
Contestant = Callable[[Job], float]

ALL_CORES = pinned(0, RANKS * THREADS)
RUN: Command = ["clsel", "run", "job.json", "--summary", "summary.json"]


def example(name: str, numbers: dict[str, object]) -> Job:
    """With other text in place of some."""
    shutil.copytree(ROOT / "examples" / name, ".", dirs_exist_ok=True)
    text = re.sub(r"//.*", "", Path("job.json").read_text())
    job: Job = json.loads(re.sub("|".join(map(re.escape, numbers)), lambda found: str(numbers[found[0]]), text))
    return job


def flow_job(side: int, steps: int) -> Job:
    job = example("flow", {"2304": 9 * side, "256": side, "4000": steps})
    job["buffers"]["picture"] = {"type": "uint8", "shape": [side, side], "save": "result.npy"}
    return job


def cg_job(rows: int, steps: int) -> Job:
    groups = rows // 256
    job = example(
        "cg", {"65536": rows, '"shape": [256]': f'"shape": [{groups}]', '"int": 256': f'"int": {groups}', "60": steps}
    )
    job["buffers"]["x"]["save"] = "result.npy"
    output_of([sys.executable, "make_system.py", rows, 6.001])
    return job


def write_job(job: Job) -> None:
    Path("job.json").write_text(json.dumps(job))


def output_for(job: Job, command: Command) -> str:
    write_job(job)
    return output_of(command)


def plain(job: Job) -> float:
    return float(output_for(job, [*ALL_CORES, "bench-plain-job", "job.json"]))


def seconds_in_summary(job: Job, command: Command) -> float:
    output_for(job, command)
    return float(json.loads(Path("summary.json").read_text())["seconds"])


def on_cluster(job: Job) -> float:
    return seconds_in_summary(job, on_ranks(EVEN, RUN))


def with_snapshots(job: Job) -> float:
    picture = job["buffers"]["picture"] | {"save": "picture-{step}.png", "save_every": 100}
    seconds = on_cluster(job | {"buffers": job["buffers"] | {"picture": picture}})
    if len(list(Path().glob("picture-*.png"))) < job["repeat"] // 100:
        raise RuntimeError("snapshots are missing")
    return seconds


def whole_run(check: str) -> Contestant:
    def run(job: Job) -> float:
        start = time.perf_counter()
        output_for(job, [*ALL_CORES, f"CLSEL_CHECK={check}", *RUN])
        return time.perf_counter() - start

    return run


def race(job: Job, contestants: list[Contestant], rounds: int) -> list[float]:
    """Their median times. All must give the first one's result."""
    for contestant in contestants:
        if contestant is not with_snapshots:
            contestant(job | {"repeat": 3})
    times: list[list[float]] = [[] for _ in contestants]
    expected = None
    for _ in range(rounds):
        for own, contestant in zip(times, contestants, strict=True):
            own.append(contestant(job))
            found = np.load("result.npy")
            expected = found if expected is None else expected
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1 if found.dtype == np.uint8 else 1e-9)
    print("  " + "; ".join(", ".join(f"{seconds:.3f}" for seconds in own) + " s" for own in times))
    return [statistics.median(own) for own in times]


def flow(arguments: argparse.Namespace) -> None:
    side, steps = arguments.side, arguments.steps or 1000
    print(f"{steps} steps of {side} by {side} cells: plain PoCL, {RANKS} ranks, and those with snapshots")
    together, ours, saving = race(flow_job(side, steps), [plain, on_cluster, with_snapshots], arguments.rounds)
    report_target("  speed over plain PoCL's", together / ours, least=0.9)
    report_target("  time with a snapshot every 100 steps, over that without", saving / ours, most=1.03)


def cg(arguments: argparse.Namespace) -> None:
    rows, steps = -(-arguments.rows // 256) * 256, arguments.steps or 1000
    print(f"{steps} iterations on {rows} rows: plain PoCL, and {RANKS} ranks")
    together, ours = race(cg_job(rows, steps), [plain, on_cluster], arguments.rounds)
    report_target("  speed over plain PoCL's", together / ours, least=0.8)
    write_job(cg_job(rows // RANKS // 256 * 256, steps))
    with ThreadPoolExecutor(RANKS) as pool:
        parts = pool.map(
            lambda rank: output_of([*pinned(rank * THREADS, THREADS), "bench-plain-job", "job.json"]), range(RANKS)
        )
    ceiling = together / max(map(float, parts))
    print(f"  the same for a plain program on each rank's cores and rows, with no exchange: {ceiling:.3f}")


def checks(arguments: argparse.Namespace) -> None:
    jobs: dict[str, Callable[[], Job]] = {
        "flow, 200 steps of 512 by 512": lambda: flow_job(512, 200),
        "cg, 100 iterations on 2^20 rows": lambda: cg_job(1 << 20, 100),
        "flow, 50,000 steps of 32 by 32": lambda: flow_job(32, 50_000),
    }
    for name, make in jobs.items():
        print(f"{name}, from start to end on one device: no checks, the usual ones, and CLSEL_CHECK=1")
        none, usual, full = race(make(), [whole_run("0"), whole_run(""), whole_run("1")], arguments.rounds)
        report_target("  the usual checks", usual / none, most=1.01)
        report_target("  CLSEL_CHECK=1", full / usual, most=3)


def main() -> None:
    benchmarks = {function.__name__: function for function in (flow, cg, checks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    with scratch_folder(keeps_cache=True):
        for name in arguments.names:
            benchmarks[name](arguments)


if __name__ == "__main__":
    main()
