#!/usr/bin/env python3
"""clsel-hpl beside CLBlast's DGEMM with the same tuning, and beside Debian's hpcc. Needs build/bin on PATH.

The cluster is that of cluster.py. Tunings go to CLSEL_CACHE_DIR if that is set, and are then found only once.
"""

import argparse
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import EVEN, MPIRUN, RANKS, THREADS, Command, cards, on_ranks, output_of, pinned, scratch_folder
from targets import report_target

CPU_SHAPES = "256x2048x256,256x3968x256,256x8064x256,256x8192x256,1024x1024x1024"
GPU_SHAPES = "1024x65536x512,8192x8192x8192,16384x16384x2048"
GPU: Command = ["clsel", "exec", "--require", "type=gpu", "--"]


def write_input(name: str, order: int, block: int, grid: tuple[int, int] = (1, 1)) -> None:
    """From the threshold on: HPL's usual choices, and no further sizes for hpcc's transposition."""
    values = [
        "HPL.out",
        6,
        1,
        order,
        1,
        block,
        0,
        1,
        *grid,
        16.0,
        1,
        2,
        1,
        4,
        1,
        2,
        1,
        1,
        1,
        1,
        1,
        1,
        2,
        64,
        0,
        0,
        1,
        8,
    ]
    Path(name).write_text("HPLinpack input\n\n" + "".join(f"{value}\n" for value in [*values, "#", 0, 0, 0, 0]))


def hpl_gflops(command: Command, order: int, block: int) -> float:
    write_input("HPL.dat", order, block)
    output = output_of(command)
    result = re.search(r"^WR\S+ .* (\S+) +(\S+)$", output, re.MULTILINE)
    if not result or "PASSED" not in output:
        raise RuntimeError(output)
    print(f"  clsel-hpl, N = {order}, NB = {block}: {float(result[2]):.5g} GFLOP/s in {result[1]} s")
    return float(result[2])


def best_dgemm(setting: Command, shapes: str, *options: object) -> float:
    tuning = json.loads(output_of([*setting, "clsel", "devices", "--json"]))["devices"][0]["tuning"]["dgemm"]
    if tuning and tuning["parameters"]:
        options += ("--parameters", ",".join(f"{name}={value}" for name, value in tuning["parameters"].items()))
    return max(map(float, output_of([*setting, "bench-dgemm", shapes, *options]).split()))


def tune(setting: Command, seconds: float) -> None:
    if seconds > 0:
        print("  " + output_of([*setting, "clsel", "tune", "--type", "float64", "--seconds", seconds]).strip())


def gpu(arguments: argparse.Namespace) -> None:
    print("the GPU")
    tune(GPU, arguments.tune)
    dgemm = best_dgemm(GPU, GPU_SHAPES)
    hpl = hpl_gflops([*GPU, "clsel-hpl"], arguments.order or 92160, arguments.block or 512)
    report_target(f"  over DGEMM's {dgemm:.0f} GFLOP/s", hpl / dgemm, least=0.85)


def ranks(arguments: argparse.Namespace) -> None:
    print(f"{RANKS} PoCL ranks")
    tune(pinned(0, THREADS), arguments.tune)
    alone = RANKS * best_dgemm(pinned(0, THREADS), CPU_SHAPES)

    def together() -> float:
        def one(rank: int) -> float:
            return best_dgemm(pinned(rank * THREADS, THREADS), CPU_SHAPES, "--seconds", 2)

        with ThreadPoolExecutor(RANKS) as pool:
            return sum(pool.map(one, range(RANKS)))

    before = together()
    order = arguments.order or (24576 if RANKS == 8 else 8192)
    hpl = hpl_gflops(on_ranks(EVEN, ["clsel-hpl"]), order, arguments.block or 256)
    report_target(f"  over {RANKS} times one rank's DGEMM, {alone:.0f} GFLOP/s", hpl / alone, least=0.8)
    for moment, gflops in (("before", before), ("after", together())):
        print(f"  over all ranks' DGEMM at the same time {moment} it, {gflops:.0f} GFLOP/s: {hpl / gflops:.3f}")


def paced(arguments: argparse.Namespace) -> None:
    print("four cards whose products are paced at 8:4:2:1")
    block = arguments.block or 128

    def four_cards(item_picoseconds: int) -> Command:
        lines = (f"name=Card {n};pace={n * item_picoseconds};pace_at=Xgemm;link=12000" for n in (1, 2, 4, 8))
        return [*cards(*lines), "CLSEL_RULE=all"]

    # The cards' speed must be well below what PoCL really does for them, whatever a work-item of the kernel makes.
    shape, pace = f"{block}x2048x{block}", 50_000
    wanted_gflops = best_dgemm(four_cards(0), shape) / 8
    while (gflops := best_dgemm(four_cards(pace), shape, "--seconds", 0.1)) > 2 * wanted_gflops:
        pace *= 4
    four = four_cards(round(pace * gflops / wanted_gflops))
    rates = [best_dgemm(four, shape, "--device", f"Card {n}") for n in (1, 2, 4, 8)]
    hpl = hpl_gflops([*four, "clsel-hpl"], arguments.order or (6144 if RANKS == 8 else 3072), block)
    report_target(f"  over the sum of their DGEMM rates, {sum(rates):.3g} GFLOP/s", hpl / sum(rates), least=0.8)


def hpcc(arguments: argparse.Namespace) -> None:
    cores, order = RANKS * THREADS, arguments.order or 10000
    rows = max(count for count in range(1, cores + 1) if cores % count == 0 and count * count <= cores)
    write_input("hpccinf.txt", order, arguments.block or 192, (rows, cores // rows))
    output_of(["env", "OPENBLAS_NUM_THREADS=1", *MPIRUN, "-np", cores, "hpcc"])
    results = dict(re.findall(r"^(\w+)=(.*)$", Path("hpccoutf.txt").read_text(), re.MULTILINE))
    if results["Success"] != "1":
        raise RuntimeError("hpcc has failed its checks")
    print(
        f"hpcc with the system's BLAS on {cores} cores, N = {order}: {1e3 * float(results['HPL_Tflops']):.0f} GFLOP/s"
    )


def main() -> None:
    benchmarks = {function.__name__: function for function in (gpu, ranks, paced, hpcc)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    parser.add_argument("--tune", type=float, default=120, metavar="SECONDS", help="0 keeps what is stored")
    parser.add_argument("--order", type=int)
    parser.add_argument("--block", type=int)
    arguments = parser.parse_args()
    with scratch_folder(keeps_cache=True):
        for name in arguments.names:
            benchmarks[name](arguments)


if __name__ == "__main__":
    main()
