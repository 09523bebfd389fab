"""Without forced splitting, a program's kernels run as it gave them while clsel prepares its own builds."""

import sys
from pathlib import Path

import pytest

SPLIT = ["clsel", "exec", "--split", "--rule", "all", "--summary", "summary.json", "--", sys.executable]
GUESTS = Path(__file__).parent / "guests"
# 20 ms for a launch.
CARD = "name=Card;pace=300000"
EARLY = "its analysis and builds had not ended"


def causes(kernel):
    return {reason["cause"]: reason["count"] for reason in kernel["reasons"]}


def test_a_lone_device_builds_only_what_the_program_gave(node):
    node.drivers()
    node.fake_after_test("name=Card;builds=builds")
    source = node.run(*SPLIT, GUESTS / "steps.py", "started", "--wrong").stdout
    assert (node.folder / "builds").read_text() == f"-DUNUSED\n{source}"
    assert not (node.folder / "cache/translations").exists()


@pytest.mark.parametrize("manner", ["", ";lenient=1"])
def test_launches_run_whole_during_the_builds_and_are_split_afterwards(node, manner):
    node.drivers()
    # No build of clsel's own can end before the program has had three results.
    node.fake(f"{CARD};uuid=1;hold=started{manner}", f"{CARD};uuid=2;hold=started{manner}")
    node.run(*SPLIT, GUESTS / "steps.py", "cache/prepared")
    kernel = node.read_json("summary.json")["kernels"]["step_on"]
    assert causes(kernel)[EARLY] >= 3 and kernel["launches_split"] > 0
    assert not any("one work-group" in cause for cause in causes(kernel))

    node.run(*SPLIT, GUESTS / "steps.py", "started")
    kernel = node.read_json("summary.json")["kernels"]["step_on"]
    assert EARLY not in causes(kernel) and kernel["launches_split"] > 0


def test_each_build_keeps_the_header_that_it_began_with(node):
    node.drivers()
    node.fake(f"{CARD};uuid=1;builds=builds", f"{CARD};uuid=2")
    assert node.run(*SPLIT, GUESTS / "headers.py", "cache/prepared").stdout == "[1] [2]\n" * 2
    assert node.read_json("summary.json")["launches_split"] > 0
    # A driver's cache may not look into headers.
    assert "include" not in (node.folder / "builds").read_text()


def test_another_device_takes_over_before_the_promotion(node):
    node.drivers()
    node.fake_after_test(f"{CARD};uuid=1;fail=3;hold=started", f"{CARD};uuid=2;hold=started")
    node.run(*SPLIT, GUESTS / "steps.py", "started")
    summary = node.read_json("summary.json")
    assert [device["failed"] for device in summary["devices"]] == [True, False]
    assert causes(summary["kernels"]["step_on"])[EARLY] >= 3


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_program_cannot_tell_when_its_kernels_are_promoted(node, ranks):
    node.drivers()
    node.fake(f"{CARD};uuid=1", f"{CARD};uuid=2")
    assert (
        node.run(*SPLIT, GUESTS / "watchful.py", "cache/prepared", ranks=ranks).stdout == "1 local sizes, 0 children\n"
    )
    assert node.read_json("summary.json")["launches_split"] > 0


def test_a_launch_that_fills_its_device_waits_for_its_promotion(node):
    node.drivers()
    node.fake("name=Card;memory=280000;allocation=280000")
    node.run(*SPLIT, GUESTS / "steps.py", "started")
    assert (node.folder / "cache/prepared").exists()
