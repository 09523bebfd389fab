"""The manual against the product."""

import json
import re

import jobs
import pytest
import tutorial
from conftest import BUILD, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text()
APPLICATIONS = sorted(path.name for path in BUILD.glob("bin/clsel-*"))


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def sections(*titles):
    return "".join(re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", REFERENCE, re.M | re.S)[1] for title in titles)


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(
    ("command", "titles"),
    [
        ("clsel devices", ["clsel devices"]),
        ("clsel probe", ["clsel probe", "Selection options"]),
        ("clsel run", ["clsel run", "Selection options", "Run options"]),
        ("clsel plan", ["clsel plan", "Selection options"]),
        ("clsel tune", ["clsel tune", "Selection options"]),
        ("clsel exec", ["clsel exec", "Selection options", "Run options", "Lease options"]),
        ("clsel lease acquire", ["clsel lease", "Selection options", "Lease options"]),
        ("clsel health", ["clsel health and clsel scrub"]),
        ("clsel scrub", ["clsel health and clsel scrub"]),
        *((name, ["Applications", "Run options"]) for name in APPLICATIONS),
    ],
)
def test_the_reference_has_every_option(node, command, titles):
    offered = set(re.findall(r"^  (?:-\w \[ )?--([\w-]{2,})", node.run(*command.split(), "--help").stdout, re.M))
    assert offered - set(re.findall(r"`--([\w-]+)", sections(*titles))) == {"help"}


def test_the_reference_has_every_variable():
    sources = "".join(path.read_text() for folder in ("runtime", "apps") for path in (ROOT / folder).rglob("*.[ch]pp"))
    assert set(re.findall(r'"(CLSEL_[A-Z_]+)["=]', sources)) == set(re.findall(r"CLSEL_[A-Z_]+", sections("Variables")))


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_the_reference_has_every_json_field(node):
    jobs.increment(node)
    summary = node.run_job()
    summary["kernels"] = list(summary["kernels"].values())
    report = node.json("probe", "--report", "--from", ROOT / "test/fixtures/report.json")
    report["devices"][0]["t_kernel"] /= 1.3
    (node.folder / "old.json").write_text(json.dumps(report))
    costs = ["--chunks", 4, "--transfer", 1, "--first", 1, "--next", 1, "--nodes", 2]
    documents = {
        "The summary": summary,
        "Devices and reports": [
            node.json("probe", ranks=2),
            node.json("probe", "--report", "--from", ROOT / "test/fixtures/report.json", "--compare", "old.json"),
        ],
        "Plans": [node.json("plan", "job.json"), node.json("plan", *costs)],
        "Health": node.json("health", "--limit", "1M"),
        "Leases": [node.json("lease", "acquire", "--job", 1), node.json("lease", "list")],
    }
    for title, document in documents.items():
        assert keys_in(document) - set(re.findall(r"`(\w+)`", sections(title))) == {"format"}, title


def test_every_listed_cause_is_one_that_clsel_gives():
    sources = "".join(path.read_text() for path in (ROOT / "runtime").rglob("*.[ch]pp"))
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/reasons.md").read_text(), re.M)
    causes = [cause for cell in cells for cause in re.findall("`(.*?)`", cell)]
    assert len(causes) > 30
    assert [cause for cause in causes if re.sub(r"\bN\b", "{}", cause.removeprefix("argument N ")) not in sources] == []


def test_the_tutorial(node):
    tutorial.prepare(node)
    lines = node.run("bash", "-e", "-c", tutorial.commands(1, 2, 3, 4, 5, 6)).stdout.splitlines()
    results = [line for line in lines if line.startswith("8192 stars")]
    assert len(results) == 6 and len(set(results)) == 1
    for line in ('["pull",20,0,"only one device is selected"]', '      "argument": 2,', '      "line": 20,'):
        assert line in lines and line in tutorial.TEXT
    assert (ROOT / "examples/nbody/nbody.cl").read_text().splitlines()[19] in tutorial.TEXT
    assert any(line.startswith("[20,") for line in lines)

    def spans(trace):
        return [event for event in node.read_json(trace)["traceEvents"] if event["ph"] == "X"]

    assert [span["pid"] for span in spans("before.json") if span["name"] == "pull"] == [1] * 20
    assert sorted(span["pid"] for span in spans("after.json") if span["name"] == "pull") == [1] * 20 + [2] * 20
    # A kernel's inputs have arrived when the last chunk starts.
    after = spans("after.json")
    halves = [[span for span in after if span["name"] == "pull" and span["pid"] == pid] for pid in (1, 2)]
    inputs = [span for span in after if span["name"] in ("load", "fetch") and span["args"]["bytes"] > 4]
    assert len(inputs) > 20
    for pair in zip(*halves, strict=True):
        start, end = max(half["ts"] for half in pair), max(half["ts"] + half["dur"] for half in pair)
        assert not [span for span in inputs if span["ts"] < (start + 3 * end) / 4 < span["ts"] + span["dur"]]
