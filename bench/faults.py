#!/usr/bin/env python3
"""What guarding against faults costs, and how soon faults and signals take effect. Needs clsel on PATH."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from targets import report_target

SIDE = 2048
RANKS = ["mpirun", "--enable-recovery", "--bind-to", "core", "-np", "2"]
NAMED = ["sh", "-c", 'echo $$ > "pid${OMPI_COMM_WORLD_RANK:-0}"; exec "$@"', "sh"]
RUN = ["clsel", "run", "job.json", "--summary", "summary.json", "--scheduler", "even"]
CHECKPOINTS = ["--checkpoint", "state"]


def write_job(rounds: int) -> None:
    def step(source: str, target: str) -> dict[str, Any]:
        read = {"buffer": source, "access": "read", "slice": SIDE, "halo": 1}
        write = {"buffer": target, "access": "write", "slice": SIDE}
        arguments = [read, write, {"uint": SIDE}, {"uint": SIDE}, {"float": 0.2}]
        return {"kernel": "heat_step", "global": [SIDE, SIDE], "local": [64, 4], "args": arguments}

    subprocess.run(["clsel-heat", f"--width={SIDE}", f"--height={SIDE}", "--steps=1", "-oin.npy"], capture_output=True)
    job = {
        "source": str(Path(__file__).resolve().parents[1] / "kernels/heat.cl"),
        "buffers": {"a": {"file": "in.npy", "save": "out.npy"}, "b": {"type": "float32", "shape": [SIDE, SIDE]}},
        "launches": [step("a", "b"), step("b", "a")],
        "repeat": rounds,
    }
    Path("job.json").write_text(json.dumps(job))


def summary() -> Any:
    return json.loads(Path("summary.json").read_text())


def result_of(command: list[str]) -> bytes:
    subprocess.run(command, check=True, capture_output=True)
    if summary()["status"] != "ok":
        raise SystemExit(summary()["error"])
    return Path("out.npy").read_bytes()


def seconds_until(condition: Callable[[], bool]) -> float:
    start = time.monotonic()
    while not condition():
        if time.monotonic() > start + 100:
            raise SystemExit("the job is stuck")
        time.sleep(0.002)
    return time.monotonic() - start


def seconds_after(command: list[str], rank: int, number: int, done: Callable[[subprocess.Popen[bytes]], bool]) -> float:
    """From a signal in the middle of the job."""
    Path("state/checkpoint").unlink(missing_ok=True)
    with (
        open("messages", "w") as messages,
        subprocess.Popen([*command, *CHECKPOINTS], stdout=subprocess.DEVNULL, stderr=messages) as job,
    ):
        seconds_until(Path("state/checkpoint").exists)
        os.kill(int(Path(f"pid{rank}").read_text()), number)
        return seconds_until(lambda: done(job))


def main() -> None:
    write_job(800)
    expected = result_of(RUN)
    shares = []
    for _ in range(3):
        if result_of([*RANKS, *RUN]) != expected:
            raise SystemExit("the split gave a wrong result")
        shares.append(summary()["checkpoint_seconds"] / summary()["seconds"])
    measure = f"share of {summary()['checkpoints']} checkpoints in {summary()['seconds']:.1f} s on 2 ranks, median of 3"
    report_target(measure, statistics.median(shares), most=0.05)
    for number in (signal.SIGINT, signal.SIGTERM):
        seconds = seconds_after([*NAMED, *RUN], 0, number, lambda job: job.poll() is not None)
        report_target(f"seconds from {number.name} to the end", seconds, most=2)

    seconds = seconds_after(
        [*RANKS, *NAMED, *RUN], 1, signal.SIGKILL, lambda _: "rank 1 is lost" in Path("messages").read_text()
    )
    if summary()["status"] != "ok" or Path("out.npy").read_bytes() != expected:
        raise SystemExit("the killed rank was not made up for")
    report_target("seconds from killing a rank to the warning", seconds, most=10)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(CLSEL_CACHE_DIR=name, POCL_MAX_PTHREAD_COUNT="1", OCL_ICD_VENDORS="libpocl.so.2")
        os.chdir(name)
        main()
