#!/usr/bin/env python3
"""Plain OpenCL programs on a cluster of pinned PoCL ranks, on paced cards and on a GPU, each beside its strongest
baseline. Needs build/bin on PATH.

A host with 16 cores has 8 ranks of 2, and a smaller one 2 ranks of 1. Contestants take turns for several rounds, and a
figure is the median of all their warm passes. With --also, another build's clsel is measured in the same turns.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from targets import report_target

Command = list[object]

CORES = sorted(os.sched_getaffinity(0))
RANKS, THREADS = (8, 2) if len(CORES) >= 16 else (2, 1)
EVEN = [THREADS] * RANKS
ROOT = Path(__file__).resolve().parents[1]
POCL = ["env", "OCL_ICD_VENDORS=pocl/", "OCL_ICD_FILENAMES="]
MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none"]
GIGABIT_HOSTS = [ROOT / "scripts/hosts", 2, "1gbit"]
WARM_PASSES = 2


@contextlib.contextmanager
def scratch_folder(keeps_cache: bool = False) -> Iterator[None]:
    """A working folder with the leases, the cache, and the driver that POCL names. `keeps_cache` prefers the user's."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if not keeps_cache or "CLSEL_CACHE_DIR" not in os.environ:
            os.environ["CLSEL_CACHE_DIR"] = folder
        os.environ["CLSEL_LEASE_DIR"] = f"{folder}/leases"
        Path("pocl").mkdir()
        Path("pocl/pocl.icd").write_text("libpocl.so.2\n")
        yield


def pinned(first: int, count: int) -> Command:
    cores = ",".join(str(core) for core in CORES[first : first + count])
    return ["taskset", "-c", cores, *POCL, f"POCL_MAX_PTHREAD_COUNT={count}"]


def on_ranks(threads: Sequence[int], command: Command) -> Command:
    words: Command = [*MPIRUN]
    for rank, count in enumerate(threads):
        words += ["-np", 1, *pinned(sum(threads[:rank]), count), *command, ":"]
    return words[:-1]


def on_hosts(command: Command) -> Command:
    """One core for each of two hosts."""
    script = f'exec taskset -c $((OMPI_COMM_WORLD_RANK + {CORES[0]})) "$@"'
    return [*GIGABIT_HOSTS, "sh", "-c", script, "sh", *POCL, "POCL_MAX_PTHREAD_COUNT=1", *command]


def output_of(command: Command) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Race:
    def __init__(self, builds: list[str], rounds: int) -> None:
        self.builds = builds
        self.rounds = rounds

    def split(self, build: str, program: Command, *options: object) -> Command:
        cache = f"CLSEL_CACHE_DIR={Path.cwd()}/cache-{self.builds.index(build)}"
        return ["env", cache, build, "exec", "--split", "--summary", "summary.json", *options, "--", *program]

    def times(self, commands: list[Command]) -> list[float]:
        passes: list[list[float]] = [[] for _ in commands]
        for _ in range(self.rounds):
            for own, command in zip(passes, commands, strict=True):
                own += [float(word) for word in output_of(command).split()[WARM_PASSES:]]
        quartiles = [statistics.quantiles(own) for own in passes]
        print("  " + ", ".join(f"{1e3 * mid:.1f} ms ±{50 * (high - low) / mid:.0f}%" for low, mid, high in quartiles))
        return [mid for _, mid, _ in quartiles]

    def against(
        self, baselines: list[Command], contestant: Callable[[str], Command]
    ) -> tuple[list[float], list[float]]:
        """The times of the baselines, and of each build."""
        times = self.times([*baselines, *map(contestant, self.builds)])
        return times[: len(baselines)], times[len(baselines) :]

    def report(self, measure: str, values: Sequence[float], **target: float) -> None:
        others = "".join(f" [{build}: {value:.3f}]" for build, value in zip(self.builds[1:], values[1:], strict=True))
        report_target(measure + others, values[0], **target)

    def on_cluster(self, program: Command, *baselines: Command) -> tuple[list[float], list[float]]:
        """The first baseline is the plain program on one rank's cores."""
        given, ours = self.against(
            [[*pinned(0, THREADS), *program], *baselines], lambda build: on_ranks(EVEN, self.split(build, program))
        )
        self.report(f"  on {RANKS} ranks, over one", [time / given[0] for time in ours], most=1.03)
        return given, ours


def program(name: str, size: int, count: int, passes: int = 3) -> Command:
    return ["bench-program", name, size, count, WARM_PASSES + passes]


def sweep(race: Race) -> None:
    print("64 independent launches of one work-group, each with a read")
    (alone,), ours = race.on_cluster(program("sweep", 100_000, 64, 2))
    race.report("  speed-up", [alone / time for time in ours], least=0.9 * RANKS)


def irregular(race: Race) -> None:
    for name in ("histogram", "scatter", "sparse_product"):
        print(f"a {name} of 262,144 elements, each of 2,000 rounds, and its read: one rank, all cores, clsel")
        plain = program(name, 2000, 1 << 18)
        (alone, together), ours = race.on_cluster(plain, [*pinned(0, RANKS * THREADS), *plain])
        race.report("  speed-up", [alone / time for time in ours], least=6.5 / 8 * RANKS)
        print(f"  the plain program's speed-up on the same cores: {alone / together:.3f}")


def stencil(race: Race) -> None:
    for side, steps in ((512, 2000), (2048, 200), (8192, 12)):
        print(f"{steps} stencil steps of side {side}: one rank, by hand, by hand with overlap, clsel")
        by_hand: Command = ["bench-stencil-mpi", side, steps, WARM_PASSES + 3]
        given, ours = race.on_cluster(
            program("stencil", side, steps), on_ranks(EVEN, by_hand), on_ranks(EVEN, [*by_hand, "overlap"])
        )
        race.report("  over the faster MPI program", [time / min(given[1:]) for time in ours], most=1.1)


def waiting(race: Race) -> None:
    for side, steps in ((256, 2000), (1024, 400), (4096, 40)):
        print(f"{steps} stencil steps of side {side}, with a wait after each: one rank, clsel on one rank, clsel")
        plain = program("waiting-stencil", side, steps)
        (_, alone), ours = race.on_cluster(plain, [*pinned(0, THREADS), *race.split("clsel", plain)])
        race.report("  over clsel on one rank", [time / alone for time in ours], most=1.03)


def gigabit(race: Race) -> None:
    if (
        subprocess.run([str(word) for word in [*GIGABIT_HOSTS, "true"]], capture_output=True, check=False).returncode
        != 0
    ):
        print("network namespaces are not allowed here")
        return
    for side, steps in ((512, 2000), (2048, 200), (8192, 50)):
        print(f"{steps} stencil steps of side {side} on two 1 Gbit/s hosts: by hand, by hand with overlap, clsel")
        by_hand: Command = ["bench-stencil-mpi", side, steps, WARM_PASSES + 3]
        plain = program("stencil", side, steps, 5)
        baselines = [on_hosts(by_hand), on_hosts([*by_hand, "overlap"])]
        times = race.times([*baselines, *(on_hosts(race.split(build, plain)) for build in race.builds)])
        given, ours = times[:2], times[2:]
        race.report("  over the MPI program", [time / given[0] for time in ours], most=1)
        race.report("  over the one with overlap", [time / given[1] for time in ours], most=1.1)


def cards(*lines: str) -> Command:
    """The variables under which the test driver's cards are the only devices."""
    folder = Path(tempfile.mkdtemp(dir="."))
    library = shutil.copy(Path(shutil.which("clsel") or "").parent / "../lib/libtest-icd.so", folder.resolve())
    Path(f"{library}.conf").write_text("".join(f"{line}\n" for line in lines))
    (folder / "cards.icd").write_text(f"{library}\n")
    return ["env", f"OCL_ICD_VENDORS={folder}/", "OCL_ICD_FILENAMES="]


def frames(race: Race) -> None:
    words, count, speeds, fastest_seconds = 65536, 100, (8, 4, 2, 1), 2e-3
    print(f"three dependent kernels on each of {count} frames, on paced cards of speeds 8:4:2:1")
    paces = [round(1e12 * fastest_seconds / words * 8 / speed) for speed in speeds]
    paced = cards(*(f"name=Card {pace};pace={pace};link=12000" for pace in paces))
    _, ours = race.against(
        [], lambda build: [*paced, *race.split(build, program("frames", words, count), "--rule", "all")]
    )
    ideal = 3 * count * fastest_seconds * 8 / sum(speeds)
    race.report("  over the sum of the stated rates", [ideal / time for time in ours], least=0.9)


def unequal(race: Race) -> None:
    threads = [8, 4, 2, 1] if RANKS == 8 else EVEN
    print(f"one launch on ranks of {threads} cores; first each alone, on its part of the work")
    rounds, items = 20_000, 1024
    total = 10 * items * sum(threads)
    alone = [
        [*pinned(sum(threads[:i]), count), *program("launch", rounds, 10 * items * count)]
        for i, count in enumerate(threads)
    ]
    given, ours = race.against(
        alone, lambda build: on_ranks(threads, race.split(build, program("launch", rounds, total), "--rule", "all"))
    )
    rate = sum(10 * items * count / time for count, time in zip(threads, given, strict=True))
    race.report("  over the sum of their rates", [total / time / rate for time in ours], least=0.95)


def regions(race: Race) -> None:
    side = 2048
    # Each element of the part goes to a card from both buffers, and comes back from one.
    for name, elements in (("column", side), ("tile", 128 * 128), ("transpose", side * side)):
        moved = []
        for build in race.builds:
            forced = race.split(build, ["bench-program", name, side, 1, 1], "--rule", "all", "--scheduler", "even")
            output_of([*cards("", "", "", ""), *forced])
            summary = json.loads(Path("summary.json").read_text())
            moved.append(summary["bytes_moved"] + summary["checkpoint_bytes"])
        race.report(
            f"bytes moved for a {name} on four cards, over those needed",
            [count / (12 * elements) for count in moved],
            most=1.2,
        )


def growth(race: Race) -> None:
    two = cards("", "")
    for what, count in (("buffers", 1000), ("launches", 2000), ("rectangles", 1000), ("writes", 1000), ("threads", 20)):
        ratios = []
        for build in race.builds:
            few, many = race.times([[*two, *race.split(build, program(what, 0, n, 2))] for n in (count, 10 * count)])
            ratios.append(many / few)
        race.report(f"{10 * count} {what} on two cards, over {count}", ratios, most=12)


def stream(race: Race) -> None:
    print("20,000 short launches on the GPU: the raw calls, clsel")
    plain = program("stream", 1 << 20, 20_000)
    (raw,), ours = race.against(
        [["clsel", "exec", "--require", "type=gpu", "--", *plain]], lambda build: race.split(build, plain)
    )
    race.report(f"  over the raw calls' {1e6 * raw / 20_000:.1f} us", [time / raw for time in ours], most=1.1)


def main() -> None:
    on_cpus = [sweep, irregular, stencil, waiting, gigabit, frames, unequal, regions, growth]
    benchmarks = {function.__name__: function for function in [*on_cpus, stream]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(benchmarks)}; the default is all but stream")
    parser.add_argument("--also", action="append", default=[], metavar="CLSEL")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    race = Race(["clsel", *map(os.path.abspath, arguments.also)], arguments.rounds)
    with scratch_folder():
        for benchmark in [benchmarks[name] for name in arguments.names] or on_cpus:
            benchmark(race)


if __name__ == "__main__":
    main()
