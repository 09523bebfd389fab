"""Choosing a device, and the probe's report."""

from __future__ import annotations

import importlib
import json
import os
from typing import Any, NamedTuple

from clsel import _core

COMMAND = os.path.join(os.path.dirname(_core.__file__), "bin", "clsel")


class Device(NamedTuple):
    """What `best_device` gives without PyOpenCL. `int_ptr` is the `cl_device_id`."""

    int_ptr: int
    name: str


def best_device() -> Any:
    """The best device of this node: a `pyopencl.Device` if PyOpenCL is installed, and else a `Device`.

    Call it before your first OpenCL call, so that it can keep a broken driver out of the process.
    """
    device = Device(*_core.best_device())
    try:
        pyopencl = importlib.import_module("pyopencl")
    except ModuleNotFoundError:
        return device
    return pyopencl.Device.from_int_ptr(device.int_ptr)


class Report(dict[str, Any]):
    """What `clsel probe --json` prints. It shows as a table, in Jupyter too."""

    def _rows(self) -> list[list[str]]:
        def milliseconds(seconds: float | None) -> str:
            return f"{1e3 * seconds:,.3f} ms" if seconds else "-"

        rows = [["id", "name", "T", "T'", "P", "verdict", "reason"]]
        for device in self["devices"]:
            times = [milliseconds(device.get(key)) for key in ("t_kernel", "t_exchange", "p")]
            rows.append(
                [
                    device["id"],
                    device["name"],
                    *times,
                    "selected" if device["selected"] else "dropped",
                    device["reason"],
                ]
            )
        return rows

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        import html

        def line(tag: str, row: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

        head, *rows = self._rows()
        return "<table>" + line("th", head) + "".join(line("td", row) for row in rows) + "</table>"


def probe(*, report: bool = False, devices: str = "", require: str = "", rule: str = "") -> Report:
    """Measures this node's devices, and says which are worth using. `report` adds rates and bandwidths.

    The other options are those of `Runtime`.
    """
    import subprocess

    words = [
        f"--{name}={value}" for name, value in {"devices": devices, "require": require, "rule": rule}.items() if value
    ]
    done = subprocess.run(
        [COMMAND, "probe", "--json", *words, *(["--report"] if report else [])],
        env=os.environ | {"CLSEL_MPI": "never"},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        error = _core.Error(done.stderr.strip().removeprefix("clsel: "))
        error.status = done.returncode
        raise error
    return Report(json.loads(done.stdout))
