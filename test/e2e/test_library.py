"""Starts the doctest programs and the examples on real drivers, alone and under mpirun."""

import json

import pytest


@pytest.mark.parametrize("ranks", [0, 1, 2, 4])
def test_split_equals_whole(node, ranks):
    node.drivers("pocl", "second")
    node.fake("name=Card")
    assert f"rank {max(ranks - 1, 0)}:" in node.run("test-split", ranks=ranks).stdout


def test_public_interface(node):
    node.drivers("pocl", "second")
    node.fake("name=Card")
    assert "SUCCESS" in node.run("test-library").stdout


def test_program_with_generic_workers(node):
    done = node.run(
        "mpirun", "--oversubscribe", "-np", 1, "example-saxpy", ":", "-np", 2, "clsel", "worker", CLSEL_SCHEDULER="even"
    )
    assert "1048576 of 1048576" in done.stdout
    assert done.stdout.count(" 33.3%") + done.stdout.count(" 33.4%") == 3


def test_same_program_on_every_rank(node):
    assert node.run("example-saxpy", ranks=2, CLSEL_SCHEDULER="greedy").stdout.count("(1 split)") == 1


def test_programs_own_communicator(node):
    summary = json.loads(node.run("test-communicator", ranks=3).stdout)
    assert [device["rank"] for device in summary["devices"]] == [0, 1]


def test_mpi_is_not_loaded_without_a_launcher(node):
    loaded = node.run("example-saxpy", LD_DEBUG="files").stderr
    assert "libpocl" in loaded and "libmpi" not in loaded


def test_pick_chooses_the_faster_card_and_obeys_the_user(node):
    node.drivers()
    node.fake("name=Slow;delay=60;units=99", "name=Quick")
    assert node.run("example-pick").stdout == "Quick: 1 4 9 16\n"
    assert node.run("example-pick", CLSEL_DEVICES="slow").stdout == "Slow: 1 4 9 16\n"
    assert "Missing" in node.run("example-pick", code=3, CLSEL_DEVICES="Missing").stderr


def test_pick_keeps_a_crashing_driver_from_the_programs_loader(node):
    node.fake("name=Card", name="a")
    node.run("example-pick")
    node.fake("crash", name="a")
    for _ in range(2):
        assert node.run("example-pick").stdout.endswith(": 1 4 9 16\n")
