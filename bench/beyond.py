#!/usr/bin/env python3
"""A stencil on more memory than any rank may use, beside one that fits. Needs build/bin on PATH.

The cluster is that of cluster.py. A rank that goes beyond the cap is killed, and the benchmark fails.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from cluster import EVEN, RANKS, on_ranks, scratch_folder
from targets import report_target


def peaks_under(cap: int, command: list[str]) -> tuple[str, list[int]]:
    """The output, and the most bytes that each rank has had in RAM."""
    peaks = [0] * RANKS
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        while job.poll() is None:
            for rank in range(RANKS):
                with contextlib.suppress(OSError, ValueError, IndexError):
                    pid = int(Path(f"pid{rank}").read_text())
                    peaks[rank] = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
                    if peaks[rank] > cap:
                        os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        output = job.stdout.read() if job.stdout else ""
    for rank in range(RANKS):
        Path(f"pid{rank}").unlink()
    if job.returncode != 0:
        raise RuntimeError(f"the run has failed, with peaks of {[peak >> 20 for peak in peaks]} MiB")
    return output, peaks


def run(cap: int, data_bytes: int, distributed: bool, steps: int) -> tuple[float, list[int]]:
    """The seconds for each element and step, and the ranks' peaks."""
    named = ["sh", "-c", 'echo $$ > "pid$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
    program = ["bench-beyond", data_bytes, steps, *(["--distributed"] if distributed else [])]
    command = on_ranks(EVEN, [f"CLSEL_MEMORY={cap}", *named, *program])
    output, peaks = peaks_under(cap, [str(word) for word in command])
    return float(output), peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=1024, metavar="MIB")
    cap = parser.parse_args().cap << 20
    with scratch_folder():
        # The first run compiles.
        run(cap, cap // 16, True, 4)
        fitting, _ = run(cap, cap // 2, False, 20 * RANKS)
        beyond, peaks = run(cap, RANKS * cap // 2, True, 20)
    print(f"a stencil on {RANKS // 2} times the {cap >> 20} MiB that each of {RANKS} ranks may use")
    report_target(f"  time for an element, over {1e12 * fitting:.0f} ps in a run that fits", beyond / fitting, most=1.1)
    report_target(
        f"  the head's peak of {peaks[0] >> 20} MiB, over the least of another rank",
        peaks[0] / min(peaks[1:]),
        most=1.25,
    )


if __name__ == "__main__":
    main()
