import random

import pytest
from conftest import wait_until

MIB = 1 << 20
# 10 MiB are free, in blocks of up to 2.
CARD = f"pci_amd=1;memory={64 * MIB};used={54 * MIB};allocation={2 * MIB}"
WORDS = 9 * MIB // 8
RANDOM = random.Random(7)
FAULTS = [
    *(f"stuck={bit};level={level}" for level in (0, 1) for bit in (0, RANDOM.randrange(64 * WORDS), 64 * WORDS - 1)),
    "alias=4;with=5",
    f"alias={RANDOM.randrange(WORDS // 9)};with={WORDS - 1}",
    "line=0",
    "line=11",
    "line=19",
]


def cards(node, *lines):
    node.drivers()
    node.fake(*lines)


def test_real_drivers_are_healthy_and_cap_themselves_on_a_cpu(node):
    node.drivers("pocl", "second")
    for device in node.json("health", "--limit", "8M", "--seconds", 200)["devices"]:
        assert (device["status"], device["errors"], device["bytes_covered"]) == ("ok", 0, 8 * MIB)
        assert [test["complete"] for test in device["tests"]] == [True] * 4 and device["t_kernel"] > 0
    node.drivers("pocl")
    assert node.json("scrub")["devices"][0]["bytes_covered"] == 256 * MIB


def test_the_memory_tests_find_each_fault(node):
    cards(node, *(f"{CARD};uuid={i + 1};{fault}" for i, fault in enumerate(["", *FAULTS])))
    sound, *faulty = node.json("health", "--seconds", 300, code=4)["devices"]
    assert (sound["status"], sound["errors"]) == ("ok", 0)
    for fault, device in zip(FAULTS, faulty, strict=True):
        found = {test["name"] for test in device["tests"] if test["errors"] > 0}
        assert found >= {"own address", "random patterns"}, fault
        assert len(found) == 4 or not fault.startswith("stuck"), fault


def test_a_failed_device_is_quarantined_until_it_is_cleared(node):
    cards(node, f"name=Quick;{CARD};stuck=9;level=1", "name=Slow;delay=60")
    assert "wrong words" in node.run("clsel", "scrub", "--devices", "quick", code=4).stdout
    cards(node, "name=Quick;pci_amd=1", "name=Slow;delay=60")
    assert "quarantined" in node.run("clsel", "health", "--devices", "quick", "--limit", "1M").stdout
    assert (
        node.run("test-tenant", "pick").stdout
        == node.run("clsel", "exec", "--", "test-tenant", "list").stdout
        == "Slow\n"
    )
    assert "quarantined" in node.run("clsel", "probe", "--devices", "quick", code=3).stderr
    node.run("clsel", "health", "--clear")
    assert node.run("test-tenant", "pick").stdout == "Quick\n"


@pytest.mark.parametrize("fault, cause", [("wrong=1", "self-test"), ("abort=1", "crashed"), ("delay=100", "baseline")])
def test_other_faults_fail_the_check(node, fault, cause):
    cards(node, "")
    node.run("clsel", "health", "--limit", "1M")
    cards(node, fault)
    assert cause in node.json("health", "--limit", "1M", code=4)["devices"][0]["failure"]


def test_the_time_limit_stops_a_device_without_condemning_it(node):
    cards(node, "at=1;stall=600")
    (device,) = node.json("health", "--seconds", 2, code=1)["devices"]
    assert (device["status"], device["quarantine"]) == ("unfinished", "")


def test_a_scrub_leaves_its_pattern_in_nearly_all_free_memory(node):
    cards(node, f"{CARD};dump=memory")
    (device,) = node.json("scrub", "--pattern", "0xDEADBEEF", "--limit", "1T")["devices"]
    assert device["bytes_free"] == 10 * MIB and device["bytes_covered"] >= 0.97 * 10 * MIB
    assert (node.folder / "memory").read_bytes() == bytes.fromhex("deadbeef") * (device["bytes_covered"] // 4)
    for option, value in [("--pattern", "abc"), ("--pattern", "0x"), ("--pattern", "gg"), ("--limit", "0")]:
        assert option in node.run("clsel", "scrub", option, value, code=2).stderr


def test_others_devices_are_left_alone(node):
    node.drivers()
    node.fake_after_test("abort=1", "")
    scrub = ["scrub", "--limit", "1M"]
    with node.start("clsel", "exec", "--", "test-tenant", "+ready", "?never"):
        wait_until((node.folder / "ready").exists)
        assert [device["status"] for device in node.json(*scrub)["devices"]] == ["skipped", "ok"]
        node.run("clsel", "lease", "acquire", "--job", 5)
        assert [device["status"] for device in node.json(*scrub, "--job", 5)["devices"]] == ["ok"]
        node.json(*scrub, code=5, SLURM_JOB_ID="6")
    cards(node, "abort=1")
    assert node.json("health", "--job", 5, code=4)["devices"][0]["failure"] == "it has disappeared"
