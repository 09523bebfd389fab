"""What administrators keep of `clsel probe`: comparisons, metrics, and the page of a large cluster."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from datetime import datetime, timezone

import pytest


def card(number, **changes):
    facts = {"id": f"d{number}", "name": "Card", "host": f"node{number // 4:02}", "driver_version": "1"}
    return facts | {"t_kernel": 1e-3, "t_exchange": 4e-3, "memory_gbs": 900} | changes


def save(node, name, *cards, **more):
    (node.folder / name).write_text(json.dumps({"devices": cards, **more}))


def test_a_report_has_its_date_and_versions_and_keeps_them(node):
    report = node.json("probe")
    taken = datetime.strptime(report["measured_at"], "%Y-%m-%dT%H:%M:%S%z")
    assert 0 <= (datetime.now(timezone.utc) - taken).total_seconds() < 600
    assert node.run("clsel", "--version").stdout.split()[1] == report["clsel_version"]
    (node.folder / "old.json").write_text(json.dumps(report | {"measured_at": "2020-01-02T03:04:05Z"}))
    table = node.run("clsel", "probe", "--from", "old.json", "--html", "page.html").stdout
    for text in (" ".join(table.split()), (node.folder / "page.html").read_text()):
        assert "2020-01-02T03:04:05Z" in text and report["devices"][0]["driver_version"] in text


@pytest.mark.parametrize(
    ("now", "changes", "code"),
    [
        ([card(0, t_kernel=1.1e-3), card(1, t_kernel=1e-4)], [], 0),
        ([card(0), card(1), card(2)], ["d2 appeared"], 0),
        ([card(0, driver_version="2"), card(1, t_kernel=1.3e-3)], ["d0 driver", "d1 slowed"], 0),
        ([card(0, t_exchange=8e-3), card(1, memory_gbs=450)], ["d0 slowed", "d1 slowed"], 4),
        ([card(1), card(2)], ["d0 vanished", "d2 appeared"], 4),
        ([], ["d0 vanished", "d1 vanished"], 4),
        (
            [card(0, t_kernel=None, failure="it crashed"), card(1, quarantine="bad memory")],
            ["d0 failed", "d1 quarantined"],
            4,
        ),
        ([card(0), card(1, t_kernel=None, failure="held", unavailable=True)], ["d1 unmeasured"], 0),
    ],
)
def test_comparison(node, now, changes, code):
    save(node, "old.json", card(0), card(1))
    save(node, "new.json", *now)
    command = ["probe", "--from", "new.json", "--compare", "old.json"]
    assert [f"{change['id']} {change['change']}" for change in node.json(*command, code=code)["changes"]] == changes
    assert len(node.run("clsel", *command, code=code).stdout.splitlines()) == 1 + len(changes)


def test_a_card_that_has_slowed_is_found(node):
    node.drivers()
    node.fake("name=Card;uuid=1")
    (node.folder / "old.json").write_text(json.dumps(node.json("probe")))
    node.fake("name=Card;uuid=1;delay=100")
    assert "has slowed" in node.run("clsel", "probe", "--compare", "old.json", code=4).stdout
    node.run("clsel", "lease", "acquire", "--job", 1)
    report = node.json("probe", "--compare", "old.json", code=5, SLURM_JOB_ID="2")
    assert report["devices"][0]["t_kernel"] is None and report["changes"][0]["change"] == "unmeasured"
    assert "overwritten" in node.run("clsel", "probe", "--compare", "old.json", "--html", "./old.json", code=2).stderr
    assert "missing.json" in node.run("clsel", "probe", "--compare", "missing.json", code=2).stderr


def test_metrics(node):
    name = 'a "b" \\ c\nclsel_forged 1'
    save(node, "new.json", card(0, name=name), card(1, t_kernel=None, failure="x"), measured_at="1970-01-02T00:00:00Z")
    node.run("clsel", "probe", "--from", "new.json", "--prometheus", "clsel.prom")
    samples = {}
    for line in (node.folder / "clsel.prom").read_text().splitlines():
        if not line.startswith("#"):
            metric, labels, value = re.fullmatch(r'(\w+)(?:{((?:\w+="(?:[^"\\]|\\["\\])*",?)*)})? (\S+)', line).groups()
            samples.setdefault(metric, []).append((labels, float(value)))
    assert samples["clsel_probe_timestamp_seconds"] == [(None, 86400)] and "clsel_forged" not in samples
    assert [value for _, value in samples["clsel_device_failed"]] == [0, 1]
    assert samples["clsel_device_kernel_seconds"] == [
        (r'id="d0",host="node00",name="a \"b\" \\ c clsel_forged 1"', 1e-3)
    ]
    assert samples["clsel_device_global_memory_bytes_per_second"][0][1] == 9e11


def test_the_page_of_64_nodes_starts_with_its_outliers(node):
    odd = {7: {"driver_version": "0"}, 100: {"t_exchange": 8e-3}, 200: {"t_kernel": 3e-3}, 250: {"quarantine": "bad"}}
    save(node, "new.json", *(card(number, **odd.get(number, {})) for number in range(256)))
    node.run("clsel", "probe", "--from", "new.json", "--html", "page.html")
    page = (node.folder / "page.html").read_text()
    before, hidden, after = re.fullmatch(r"(.*)<details>(.*)</details>(.*)", page, re.S).groups()
    assert re.findall(r"node\d+", before + after) == ["node62", "node50", "node25", "node01"]
    assert hidden.count("<tr>") == 257 and after.count('class="bar ') == 2


def test_progress_shows_only_on_a_terminal(node):
    assert not node.run("clsel", "probe").stderr
    reader, terminal = pty.openpty()
    subprocess.run(["clsel", "probe"], env=node.env, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    seen = b""
    with suppress(OSError):
        while part := os.read(reader, 4096):
            seen += part
    os.close(reader)
    assert b"timing device 1 of 1" in seen
