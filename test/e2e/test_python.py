"""The Python package; guests/package.py has the cases."""

import signal
import sys

import pytest
from conftest import BUILD, ROOT

PACKAGE = {"PYTHONPATH": str(BUILD / "python")}
CASES = [sys.executable, ROOT / "test/e2e/guests/package.py"]

pytestmark = pytest.mark.skipif(not (BUILD / "python").exists(), reason="scripts/python-tools has not run")


@pytest.mark.parametrize("case", ["arrays", "scalars", "mistakes", "linear_algebra", "devices", "processes"])
def test_case(node, case):
    node.run(*CASES, case, **PACKAGE)


def test_half_scalars(node):
    node.drivers("oclgrind")
    node.run(*CASES, "halves", **PACKAGE)


def test_a_refusal_that_was_caught_counts_in_the_full_check(node):
    log = node.run(*CASES, "refused", CLSEL_CHECK="1", **PACKAGE).stderr
    assert "the check has refused 1 launch" in log and "are right" not in log


def test_arrays_on_a_card(node):
    node.drivers()
    node.fake("name=Card")
    node.run(*CASES, "arrays", **PACKAGE)


@pytest.mark.parametrize("case", ["ranks", "beside_mpi4py"])
def test_other_ranks_serve_and_exit(node, case):
    assert node.run(*CASES, case, ranks=2, **PACKAGE).stdout == "ranks [0, 1]\n"


def test_ctrl_c_stops_a_wait(node):
    done = node.run("env", "--default-signal", *CASES, "interrupt", code=-signal.SIGINT, **PACKAGE)
    assert "KeyboardInterrupt" in done.stderr


def test_the_command_is_inside(node):
    assert node.run(sys.executable, "-m", "clsel", "--version", **PACKAGE).stdout.startswith("clsel ")
