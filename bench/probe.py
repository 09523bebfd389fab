#!/usr/bin/env python3
"""`clsel probe --report` beside clpeak, and the stability of the selection. Needs clsel and clpeak on PATH."""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time

from targets import report_target


def timed(*command: str) -> tuple[str, float]:
    start = time.monotonic()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return output, time.monotonic() - start


def best_in(section: str, clpeak_output: str) -> float:
    lines = clpeak_output.split(section)[1].split("\n\n")[0]
    return max(float(number) for number in re.findall(r": ([\d.]+)", lines))


def compare_with_clpeak(device: dict[str, str], whole_clpeak: bool) -> None:
    # clpeak aborts at a platform without devices, so it is shown only this driver.
    only_driver = ["env", "-u", "OCL_ICD_FILENAMES", f"OCL_ICD_VENDORS={os.environ['CLSEL_CACHE_DIR']}/"]
    with open(f"{os.environ['CLSEL_CACHE_DIR']}/only.icd", "w") as file:
        print(device["driver"], file=file)
    tests = [] if whole_clpeak else ["--compute-sp", "--global-bandwidth"]
    peak, peak_seconds = timed(*only_driver, "clpeak", *tests)
    runs = [timed("clsel", "probe", "--report", "--json", "--devices", device["id"]) for _ in range(4)][1:]
    reports = [next(d for d in json.loads(output)["devices"] if d["selected"]) for output, _ in runs]
    seconds = statistics.median(seconds for _, seconds in runs)

    print(f"{device['name']}; medians of 3 reports")
    is_cpu = device["type"] == "cpu"
    for field, section in [("fp32_gflops", "Single-precision compute"), ("memory_gbs", "Global memory bandwidth")]:
        ours, theirs = statistics.median(report[field] for report in reports), best_in(section, peak)
        report_target(f"{field} {ours:.1f} over clpeak's {theirs:.1f}", ours / theirs, least=0.9 if is_cpu else 0.95)
    if whole_clpeak:
        report_target(f"time {seconds:.2f} s over clpeak's {peak_seconds:.1f} s", seconds / peak_seconds, most=0.1)
    else:
        report_target("seconds for the report", seconds, most=3)


def check_stability() -> None:
    selections = []
    for _ in range(10):
        with tempfile.TemporaryDirectory() as cache:
            output, _ = timed("env", f"CLSEL_CACHE_DIR={cache}", "clsel", "probe", "--json")
        selections.append(tuple(device["selected"] for device in json.loads(output)["devices"]))
    report_target(f"different selections in ten probes of {len(selections[0])} devices", len(set(selections)), most=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="a part of the name of the device to compare")
    name = parser.parse_args().device
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CLSEL_CACHE_DIR"] = cache
        devices = [d for d in json.loads(timed("clsel", "devices", "--json")[0])["devices"] if name in d["name"]]
        if not devices:
            parser.error(f"no device has {name!r} in its name")
        compare_with_clpeak(devices[0], whole_clpeak=devices[0]["type"] == "cpu")
        check_stability()


if __name__ == "__main__":
    main()
