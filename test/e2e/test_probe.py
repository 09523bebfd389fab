"""`clsel devices` and `clsel probe`."""

import json
import subprocess
from html.parser import HTMLParser

import jobs
import pytest


def by_name(report):
    return {device["name"]: device for device in report["devices"]}


def test_full_report(node):
    report = node.json("probe", "--report", "--k1", 10, "-c", 0.5)
    (device,) = report["devices"]
    assert (report["format"], report["k1"], report["k2"], report["c"]) == (1, 10, 2, 0.5)
    assert device["p"] == pytest.approx(10 * device["t_kernel"] + 2 * device["t_exchange"])
    assert device["selected"] and not device["is_calc"] and device["reason"]
    for figure in [
        "fp32_gflops",
        "fp64_gflops",
        "int32_gops",
        "memory_gbs",
        "local_memory_gbs",
        "atomics_gops",
        "sgemm_gflops",
    ]:
        assert device[figure] > 0, device["figures"]
    assert len({(rate["bytes"], rate["pinned"], rate["to_device"]) for rate in device["transfers"]}) == 20

    (node.folder / "saved.json").write_text(json.dumps(report))
    node.drivers()
    assert node.json("probe", "--from", "saved.json", "--k1", 10, "-c", 0.5)["devices"] == report["devices"]
    table = node.run("clsel", "probe", "--from", "saved.json").stdout
    assert "GFLOP/s" in table and max(map(len, table.splitlines())) <= 100


def test_probe_covers_all_ranks(node):
    devices = node.json("probe", ranks=2)["devices"]
    assert [device["rank"] for device in devices] == [0, 1] and devices[0]["id"] != devices[1]["id"]
    assert all(device["t_kernel"] > 0 for device in devices) and devices[1]["link"]["bytes_per_second"] > 0


def test_the_papers_four_cards(node):
    node.drivers()
    node.fake(
        "name=Tesla M2050;units=14;mhz=1147",
        "name=GeForce GTX 260;units=27;mhz=1242;delay=50",
        "name=Cayman;units=24;mhz=830",
        "name=ATI RV770;units=10;mhz=0;delay=150",
    )
    report = node.json("probe")
    cards = by_name(report)
    assert report["units_times_clock_pick"] == cards["GeForce GTX 260"]["id"]
    assert cards["Tesla M2050"]["p"] < cards["GeForce GTX 260"]["p"] < cards["ATI RV770"]["p"]
    assert [card["selected"] for card in cards.values()] == [True, True, True, False]


def test_mesas_loop_limit(node):
    node.drivers("pocl", "rusticl")
    pocl, mesa = node.json("probe")["devices"]
    assert "65,535" in mesa["limit"] and not mesa["selected"] and pocl["selected"] and not pocl["limit"]
    assert mesa["shares_cores_with"] == [pocl["id"]]
    jobs.increment(node)
    assert "warning" in node.run("clsel", "run", "job.json", "--devices", "llvmpipe").stderr
    node.drivers("rusticl")
    assert "65,535" in node.run("clsel", "run", "job.json", code=3, CLSEL_CACHE_DIR="empty").stderr


def test_clovers_abort_is_contained(node):
    node.drivers("clover", "pocl")
    clover, pocl = node.json("probe", LP_CL="1")["devices"]
    assert not clover["selected"] and "crashed" in clover["reason"] and pocl["selected"]


def test_faulty_devices_fail_the_self_test(node):
    node.fake("name=Liar;wrong=1", "name=Crasher;abort=1", "name=Refuser;fail=1")
    cards = by_name(node.json("probe", "--rule", "all"))
    for name, cause in [("Liar", "wrong answer"), ("Crasher", "crashed"), ("Refuser", "CL_OUT_OF_RESOURCES")]:
        assert not cards[name]["selected"] and cause in cards[name]["reason"]
    assert "Liar" in node.run("clsel", "probe", "--devices", "0,Liar", code=3).stderr


def test_a_slow_compile_of_clblast_is_no_hang(node):
    node.drivers()
    node.fake("type=cpu;slow_blas=20")
    (device,) = node.json("probe", "--report")["devices"]
    assert device["selected"] and not device["failure"]


def test_bad_drivers_are_skipped_and_named(node):
    node.fake("crash", name="crashing")
    node.fake("hang", name="hanging")
    node.fake(name="bare")
    (node.vendors / "missing.icd").write_text("libmissing.so\n")
    (node.vendors / "foreign.icd").write_text("libm.so.6\n")
    (node.vendors / "blank.icd").write_text("")
    listing = node.json("devices")
    assert len(listing["devices"]) == 1
    causes = {
        "crashing": "crashed",
        "hanging": "hung",
        "bare": "no device",
        "missing": "cannot be loaded",
        "libm.so": "not an OpenCL driver",
        "blank": "empty",
    }
    for driver, cause in causes.items():
        assert any(driver in entry["driver"] and cause in entry["reason"] for entry in listing["skipped"]), driver


def test_drivers_come_from_the_loaders_variables(node):
    node.fake("name=Card", name="card")
    library = node.folder / "libcard.so"
    assert list(by_name(node.json("devices", OCL_ICD_VENDORS=str(node.vendors / "card.icd")))) == ["Card"]
    assert list(by_name(node.json("devices", OCL_ICD_VENDORS=str(library)))) == ["Card"]
    node.drivers("pocl")
    assert len(node.json("devices", OCL_ICD_FILENAMES=f"libpocl.so.2:{library}")["devices"]) == 2


def test_identity(node):
    node.drivers()
    cards = ["name=A;uuid=1", "name=B;pci_nv=7", "name=C;pci_amd=130", "name=Twin", "name=Twin"]
    node.fake(*cards)
    first = node.json("devices")["devices"]
    assert len({device["id"] for device in first}) == 5
    assert [device["pci"] for device in first[1:3]] == ["0000:07:01.2", "0000:82:01.2"]

    node.fake(*reversed(cards))
    node.fake("name=A again;uuid=1", "name=B again;pci_khr=7", "name=C again;pci_khr=130", "name=Twin", name="z")
    second = node.json("devices")
    assert {(d["id"], d["name"]) for d in second["devices"][:5]} == {(d["id"], d["name"]) for d in first}
    assert len(second["devices"]) == 6 and len(second["skipped"]) == 3
    assert len(node.json("devices", ranks=2)["devices"]) == 6


def profiles(node):
    return {file: file.read_text() for file in (node.folder / "cache/profiles").glob("*.json")}


def test_probing_is_skipped_for_one_name_or_a_short_run(node):
    node.drivers()
    jobs.increment(node)
    node.fake("name=Twin", "name=Twin")
    assert len(node.run_job()["devices"]) == 2
    node.fake("name=Quick", "name=Slow;delay=80")
    assert len(node.run_job("--expected-runtime", 1)["devices"]) == 2
    assert not profiles(node)
    assert [device["name"] for device in node.run_job()["devices"]] == ["Quick"]
    assert [device["name"] for device in node.run_job("--expected-runtime", 1)["devices"]] == ["Quick"]


def test_profiles_are_reused_renewed_and_never_fatal(node):
    node.fake("name=Card")
    node.run("example-pick")
    first = profiles(node)
    node.run("example-pick")
    assert len(first) == 2 and profiles(node) == first
    node.fake("name=Card;version=2")
    node.run("example-pick")
    assert len(profiles(node)) == 3
    for junk in ["{", '{"format": 1, "stamp": 3, "record": []}']:
        for file in (node.folder / "cache").rglob("*.json"):
            file.write_text(junk)
        node.run("example-pick")
    node.run("example-pick", CLSEL_CACHE_DIR="/proc/no/cache")


def test_sixteen_processes_share_an_empty_cache(node):
    node.fake("name=Card;delay=50")
    racers = [subprocess.Popen(["example-pick"], env=node.env, stdout=subprocess.PIPE) for _ in range(16)]
    outputs = {racer.communicate()[0] for racer in racers}
    assert len(outputs) == 1 and all(racer.returncode == 0 for racer in racers)
    assert [json.loads(text)["format"] for text in profiles(node).values()] == [1, 1]


def test_ranking_on_a_job(node):
    node.fake("name=Card;delay=30")
    expected = jobs.increment(node, count=1 << 22)
    cards = by_name(node.json("probe", "--job", "job.json"))
    assert cards["Card"]["t_kernel"] >= 30e-9 * len(expected) and not cards["Card"]["selected"]
    assert not (node.folder / "out.npy").exists()


def save_report(node, *devices):
    entries = [{"id": f"d{i}", "name": name, "t_kernel": t, "t_exchange": 0} for i, (name, t) in enumerate(devices)]
    (node.folder / "saved.json").write_text(json.dumps({"devices": entries}))


def test_saved_report_rules_and_twins(node):
    save_report(node, ("Twin", 0.1), ("Twin", 0.101), ("Twin", 0.2))
    assert "2.0 times slower than its twins" in node.run("clsel", "probe", "--from", "saved.json").stdout
    assert all(
        device["selected"] for device in node.json("probe", "--from", "saved.json", CLSEL_RULE="gain")["devices"]
    )
    save_report(node, ("Only", 0.1))
    assert (
        "iscalc-strict" in node.run("clsel", "probe", "--from", "saved.json", "--rule", "iscalc-strict", code=3).stderr
    )
    save_report(node, ("Bad", -1))
    assert "devices[0]" in node.run("clsel", "probe", "--from", "saved.json", code=2).stderr


def test_names_stay_text(node):
    name = '<script>alert(1)</script> & "é" ' + "x" * 200
    save_report(node, (name, 0.1), ("\x1b[2J", 0.2))
    table = node.run("clsel", "probe", "--from", "saved.json", "--html", "report.html").stdout
    assert max(map(len, table.splitlines())) <= 100 and "\x1b" not in table
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((node.folder / "report.html").read_text())
    assert name in texts and "figure" in tags and not {"script", "src", "href"} & set(tags)
