"""A node for each test: its own folder, cache and choice of drivers."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CLSEL_TEST_BUILD", ROOT / "build"))
LIBRARIES = {
    "pocl": "libpocl.so.2",
    "rusticl": "libRusticlOpenCL.so.1",
    "clover": "libMesaOpenCL.so.1",
    "nvidia": "libnvidia-opencl.so.1",
    "oclgrind": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
}


def installed(driver):
    if LIBRARIES[driver].startswith("/"):
        return os.path.exists(LIBRARIES[driver])
    return ctypes.util.find_library(LIBRARIES[driver].removeprefix("lib").split(".so")[0]) is not None


def members_of(session):
    """The live processes of a session."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own, *_ = path.read_text().rpartition(")")[2].split()
            if int(own) == session and state != "Z":
                found.append(int(path.parent.name))
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.vendors = folder / "vendors"
        self.env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("CLSEL_", "OCL_ICD", "POCL_", "SLURM_", "CONDA_"))
        }
        self.env.update(
            PATH=f"{BUILD / 'bin'}:{os.environ['PATH']}",
            CLSEL_CACHE_DIR=str(folder / "cache"),
            CLSEL_LEASE_DIR=str(folder / "leases"),
            OCL_ICD_VENDORS=f"{self.vendors}/",
            POCL_CACHE_DIR=str(BUILD / "pocl-cache"),
            RUSTICL_ENABLE="llvmpipe",
            OMPI_ALLOW_RUN_AS_ROOT="1",
            OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        )
        self.drivers("pocl")

    def drivers(self, *names):
        """Replaces the installed drivers by these real ones. "second" is any vendor's but PoCL's."""
        shutil.rmtree(self.vendors, ignore_errors=True)
        self.vendors.mkdir()
        for name in names:
            if name == "second":
                name = "nvidia" if installed("nvidia") else "rusticl"
            if not installed(name):
                pytest.skip(f"{LIBRARIES[name]} is not installed")
            (self.vendors / f"{name}.icd").write_text(LIBRARIES[name] + "\n")

    def fake(self, *lines, name="test"):
        """Adds a copy of the test driver; test/icd/test_icd.cpp describes the lines."""
        library = self.folder / f"lib{name}.so"
        shutil.copy(BUILD / "lib/libtest-icd.so", library)
        Path(f"{library}.conf").write_text("".join(f"{line}\n" for line in lines))
        (self.vendors / f"{name}.icd").write_text(f"{library}\n")

    def fake_after_test(self, *lines):
        """Like `fake`, for cards whose faults start after they have passed their self-test."""
        faults = ("fail", "fail_late", "at", "abort", "wrong", "full", "builds")
        self.fake(*(";".join(pair for pair in line.split(";") if pair.split("=")[0] not in faults) for line in lines))
        self.run("clsel", "exec", "--rule", "all", "--", "true")
        (self.folder / "libtest.so.conf").write_text("".join(f"{line}\n" for line in lines))

    def run(self, *command, ranks=0, code=0, **env):
        launcher = ["mpirun", "--oversubscribe", "-np", ranks] if ranks else []
        words = [str(word) for word in [*launcher, *command]]
        done = subprocess.run(words, cwd=self.folder, env=self.env | env, capture_output=True, text=True, timeout=400)
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    @contextmanager
    def start(self, *command, **env):
        """The process leads a session of its own, whose members are killed at the end."""
        with open(self.folder / "log", "a") as log:
            words = [str(word) for word in command]
            process = subprocess.Popen(
                words, cwd=self.folder, env=self.env | env, stdout=log, stderr=log, start_new_session=True
            )
        try:
            yield process
        finally:
            for pid in members_of(process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait()

    def json(self, *arguments, **options):
        return json.loads(self.run("clsel", *arguments, "--json", **options).stdout)

    def write_job(self, source, buffers, *launches, **more):
        (self.folder / "kernel.cl").write_text(source)
        job = {"source": "kernel.cl", "buffers": buffers, "launches": launches, **more}
        (self.folder / "job.json").write_text(json.dumps(job))

    def run_job(self, *arguments, **options):
        """Returns the summary."""
        self.run("clsel", "run", "job.json", "--summary", "summary.json", *arguments, **options)
        return self.read_json("summary.json")

    def read_json(self, name):
        return json.loads((self.folder / name).read_text())


@pytest.fixture
def node(tmp_path):
    folder = tmp_path / "a nøde"
    folder.mkdir()
    return Node(folder)
