"""Nodes as grids have them: twins, busy cards, AMD beside others, and cards that come and go."""

import json
import os
import subprocess
import sys

import jobs
import numpy as np
import pytest

SPLIT = ["--rule", "all", "--scheduler", "even"]


@pytest.fixture
def bare(node):
    node.drivers()
    return node


def shown(node, *options, **env):
    return node.run("clsel", "exec", *options, "--", "test-tenant", "list", **env).stdout.splitlines()


def ids(node, **env):
    return [device["id"] for device in node.json("devices", **env)["devices"]]


def names(summary):
    return [device["name"] for device in summary["devices"]]


def test_a_broken_twin_never_works(bare):
    bare.fake("name=Twin;uuid=1;wrong=1", "name=Twin;uuid=2")
    good = ids(bare)[1]
    expected = jobs.increment(bare)
    assert [device["id"] for device in bare.run_job(*SPLIT)["devices"]] == [good]
    assert (jobs.output(bare) == expected).all()
    assert not list(bare.folder.glob("cache/profiles/*"))
    report = {"devices": [{"id": id, "name": "Twin", "t_kernel": 1, "t_exchange": 1} for id in ids(bare)]}
    (bare.folder / "saved.json").write_text(json.dumps(report))
    assert [device["id"] for device in bare.run_job("--from", "saved.json")["devices"]] == [good]
    assert bare.run("clsel", "lease", "acquire", "--job", 1, CLSEL_CACHE_DIR="empty").stdout.split() == [good]


def test_a_lease_does_not_stand_in_for_the_self_test(bare):
    bare.fake_after_test("wrong=1")
    bare.run("clsel", "lease", "acquire", "--job", 1)
    jobs.increment(bare)
    bare.env["CLSEL_CACHE_DIR"] = "empty"
    assert "self-test" in bare.run("clsel", "run", "job.json", "--devices", 0, code=1, SLURM_JOB_ID="2").stderr
    assert "self-test" in bare.run("clsel", "exec", "--", "true", code=3, SLURM_JOB_ID="1").stderr


def test_a_mask_never_gives_a_program_the_twin_of_its_card(bare):
    bare.fake("rocm=2;board=First", "rocm=2;board=Second;wrong=1")
    bare.run("clsel", "health", "--limit", "1M", code=4)
    command = ["clsel", "exec", "--split", "--summary", "summary.json", "--", "test-plain", "stencil", 100, 9]
    bare.run(*command, ROCR_VISIBLE_DEVICES="1,0")
    assert [device["id"] for device in bare.read_json("summary.json")["devices"]] == ids(bare)[:1]


def test_a_request_waits_for_a_busy_card_and_each_passes_it_over(bare):
    bare.fake(f"name=Twin;uuid=1;busy={bare.folder / 'busy'}", "name=Twin;uuid=2")
    each = ["clsel", "exec", "--each", "--", "sh", "-c", "echo $CLSEL_COUNT"]
    assert bare.run(*each).stdout == "2\n2\n"
    (bare.folder / "busy").touch()
    assert bare.run(*each).stdout == "1\n"
    bare.run("clsel", "lease", "acquire", "--job", 1)
    with bare.start("clsel", "exec", "--wait", 300, "--", "true", SLURM_JOB_ID="2") as waiting:
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(2)
        (bare.folder / "busy").unlink()
        assert waiting.wait(100) == 0


def test_boards_of_one_architecture_are_timed_and_can_be_named(bare):
    bare.fake("name=gfx942;rocm=3;board=Small;delay=60", "name=gfx942;rocm=4;board=Large")
    small, large = ids(bare)
    assert bare.run("clsel", "lease", "acquire", "--job", 1).stdout.split() == [large]
    for job, name in enumerate(["small", "0000:03:01.2"], 2):
        assert bare.run("clsel", "lease", "acquire", "--job", job, "--devices", name, "--shared").stdout.split() == [
            small
        ]


def test_a_busy_card_is_passed_over_and_not_quarantined(bare):
    bare.fake(f"name=Fast;uuid=1;busy={bare.folder / 'busy'}", "name=Slow;uuid=2;delay=40")
    assert shown(bare) == ["Fast"]
    (bare.folder / "busy").touch()
    assert shown(bare) == ["Slow"]
    assert bare.run("test-tenant", "pick").stdout == "Slow\n"
    jobs.increment(bare)
    assert names(bare.run_job()) == ["Slow"]
    assert (
        "another process" in bare.run("clsel", "exec", "--devices", "Fast", "--wait", 0.1, "--", "true", code=5).stderr
    )
    health = bare.json("health", "--limit", "1M")["devices"]
    assert [(device["status"], device["quarantine"]) for device in health] == [("skipped", ""), ("ok", "")]
    (bare.folder / "busy").unlink()
    assert shown(bare) == ["Fast"]


def test_an_unavailable_card_and_a_null_entry_cost_no_other_card(bare):
    bare.fake("name=Twin;uuid=1;available=0", "null", "name=Twin;uuid=2")
    assert "no device" in bare.json("devices")["skipped"][0]["reason"]
    assert bare.run("clsel", "lease", "acquire", "--job", 1).stdout.split() == ids(bare)[1:]


def test_cards_that_come_and_go_are_noticed(bare):
    for cards in (["A"], ["A", "B"], ["B"]):
        (bare.folder / "libtest.so").exists() or bare.fake()
        (bare.folder / "libtest.so.conf").write_text("".join(f"name={name};uuid={ord(name)}\n" for name in cards))
        assert bare.run("test-tenant", "pick", CLSEL_DEVICES=cards[-1]).stdout.split() == cards[-1:]
        assert sorted(shown(bare, "--count", len(cards))) == cards


@pytest.mark.parametrize("mask", ["ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"])
def test_cards_that_differ_only_in_their_pci_domain_keep_their_ids_under_a_mask(bare, mask):
    bare.fake("name=gfx942;rocm=2;board=First", "name=gfx942;rocm=2;board=Second")
    both = ids(bare)
    assert ids(bare, **{mask: "1,0"}) == both[::-1] and len(set(both)) == 2
    assert bare.run("clsel", "lease", "acquire", "--job", "a", **{mask: "1"}).stdout.split() == both[1:]
    bare.run("clsel", "lease", "acquire", "--job", "b", code=5, **{mask: "1"})
    bare.run("clsel", "lease", "acquire", "--job", "b", **{mask: "0"})
    assert shown(bare, SLURM_JOB_ID="a", **{mask: "1"}) == ["gfx942"]
    assert shown(bare, "--split", SLURM_JOB_ID="a", **{mask: "1"})


def test_containers_with_other_host_names_share_leases_and_quarantines(bare):
    container = ["unshare", "--uts", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*container, "true"], capture_output=True).returncode != 0:
        pytest.skip("this needs a namespace for the host's name")
    rename = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execvp(sys.argv[2], sys.argv[2:])"

    def within(host, *command, **options):
        return bare.run(*container, sys.executable, "-c", rename, host, "clsel", *command, **options)

    bare.fake("name=A;uuid=1;wrong=1", "name=B;uuid=2")
    within("one", "health", "--limit", "1M", code=4)
    within("one", "lease", "acquire", "--job", 1)
    first, second = json.loads(within("two", "devices", "--json", SLURM_JOB_ID="2").stdout)["devices"]
    assert first["quarantine"] and "job 1" in second["leased"]
    assert within("two", "exec", "--", "test-tenant", "list", SLURM_JOB_ID="1").stdout == "B\n"


LIMITED = """
kernel void plain(global int* x) { x[get_global_id(0)] += 1; }
kernel __attribute__((reqd_work_group_size(512, 1, 1))) void required(global int* x) { x[get_global_id(0)] += 1; }
kernel void roomy(global int* x) {
  local int tile[4096];
  tile[get_local_id(0) * 64] = 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] += tile[(63 - get_local_id(0)) * 64];
}
"""


@pytest.mark.parametrize(("kernel", "local", "split"), [("plain", 512, 1), ("required", 512, 2), ("roomy", 64, 1)])
def test_a_launch_that_one_card_cannot_take_goes_to_the_other(bare, kernel, local, split):
    if kernel == "roomy":
        bare.drivers("pocl")
        if bare.json("devices")["devices"][0]["driver_version"].startswith("5."):
            pytest.skip("PoCL 5 reports no local memory for any kernel, so the test driver cannot refuse one")
        bare.drivers()
    bare.fake("name=gfx942;rocm=1;local=8192", "name=Wide;uuid=2")
    launch = {"global": [4096], "args": [{"buffer": "x", "access": "update", "slice": 1}]}
    launches = [launch | {"kernel": kernel, "local": [local]}, launch | {"kernel": "plain", "local": [256]}]
    bare.write_job(LIMITED, {"x": {"type": "int32", "shape": [4096], "save": "out.npy"}}, *launches)
    summary = bare.run_job(*SPLIT)
    assert (jobs.output(bare) == np.full(4096, 2)).all() and summary["launches_split"] == split
    assert not any(device["failed"] for device in summary["devices"])


def test_stored_rates_outrank_the_probe(bare):
    bare.fake("name=Gaming;uuid=1;slow_at=increment", "name=Compute;uuid=2;delay=40")
    jobs.increment(bare, count=1 << 14)
    done = bare.run("clsel", "run", "job.json", "--summary", "summary.json")
    assert names(bare.read_json("summary.json")) == ["Gaming"] and "Compute" in done.stderr
    bare.run("clsel", "probe", "--job", "job.json")
    assert names(bare.run_job()) == ["Compute", "Gaming"]


def test_capacity_that_the_rule_gives_up_is_told(bare):
    cards = [{"id": f"d{i}", "name": "Card", "t_kernel": t, "t_exchange": 0} for i, t in enumerate([1, 1.35, 1.35])]
    (bare.folder / "saved.json").write_text(json.dumps({"devices": cards}))
    warning = bare.run("clsel", "probe", "--from", "saved.json").stderr
    assert "60%" in warning and "--rule gain" in warning
    assert not bare.run("clsel", "probe", "--from", "saved.json", "--rule", "gain").stderr


def test_drivers_of_a_conda_environment_are_found(bare):
    bare.fake("name=Card")
    (bare.folder / "conda/etc/OpenCL").mkdir(parents=True)
    bare.vendors.rename(bare.folder / "conda/etc/OpenCL/vendors")
    del bare.env["OCL_ICD_VENDORS"]
    assert "Card" in names(bare.json("devices", CONDA_PREFIX=str(bare.folder / "conda")))


def test_pocl_without_a_cache_folder_is_explained(node):
    (node.folder / "file").touch()
    done = node.run("clsel", "devices", code=3, POCL_CACHE_DIR=str(node.folder / "file/cache"))
    assert "POCL_CACHE_DIR" in done.stderr and "install" not in done.stderr
