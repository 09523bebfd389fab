#!/usr/bin/env python3
"""How long a health check and a scrub of the GPU take, and how much the scrub covers. Needs clsel on PATH."""

import json
import os
import subprocess
import tempfile
import time
from typing import Any

from targets import report_target


def clsel(*words: str) -> Any:
    return json.loads(subprocess.run(["clsel", *words, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    gpu = next(device["id"] for device in clsel("devices")["devices"] if device["type"] == "gpu")
    start = time.monotonic()
    health, scrub = (clsel(command, "--devices", gpu)["devices"][0] for command in ("health", "scrub"))
    report_target(
        f"seconds for both, over {health['bytes_covered'] / 2**30:.1f} GiB", time.monotonic() - start, most=30
    )
    report_target(
        "share of the free memory that was scrubbed", scrub["bytes_covered"] / scrub["bytes_free"], least=0.97
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CLSEL_CACHE_DIR=folder)
        main()
