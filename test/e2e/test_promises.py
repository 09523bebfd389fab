"""What release 1 exported and stored must keep working. Add to test/fixtures, and never change what is there.

The unit tests open the cache's records.
"""

import json
import shutil
import subprocess

import numpy as np
from conftest import BUILD, ROOT

FIXTURES = ROOT / "test/fixtures"


def test_exported_symbols():
    lines = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libclsel.so.1"], text=True).splitlines()
    assert sorted(line.split()[-1] for line in lines) == sorted((FIXTURES / "symbols.txt").read_text().split())


def test_the_header_keeps_its_layouts_and_values():
    source = f'#include "{ROOT}/runtime/include/clsel/clsel.h"\n#include "{FIXTURES}/layout.h"\n'
    subprocess.run(["cc", "-std=c11", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def write_job(node):
    shutil.copytree(FIXTURES / "job", node.folder, dirs_exist_ok=True)


def test_job_and_checkpoint(node):
    write_job(node)
    node.run_job()
    expected = np.load(FIXTURES / "result.npy")
    assert np.array_equal(np.load(node.folder / "out.npy"), expected)
    (node.folder / "out.npy").unlink()
    (node.folder / "state").mkdir()
    shutil.copy(FIXTURES / "checkpoint", node.folder / "state")
    summary = node.run_job("--checkpoint", "state", "--resume")
    assert 0 < summary["launches"] < 2000 and np.array_equal(np.load(node.folder / "out.npy"), expected)


def test_checkpoint_of_a_job_with_headers(node):
    shutil.copytree(FIXTURES / "headers", node.folder, dirs_exist_ok=True)
    header = node.folder / "inc/step.h"
    original = header.read_text()
    header.write_text(original.replace("3", "4"))
    node.run("clsel", "run", "job.json", "--checkpoint", ".", "--resume", code=2)
    header.write_text(original)
    assert node.run_job("--checkpoint", ".", "--resume")["launches"] == 5
    assert list(np.load(node.folder / "out.npy")) == [6 * node.read_json("job.json")["repeat"]] * 4


def holds(new, old):
    """Fields may be added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_saved_report(node):
    saved = json.loads((FIXTURES / "report.json").read_text())
    assert holds(node.json("probe", "--report", "--from", FIXTURES / "report.json"), saved)


def test_summary_fields(node):
    write_job(node)
    summary, first = node.run_job(), json.loads((FIXTURES / "summary.json").read_text())
    for new, old in ((summary, first), (summary["devices"][0], first["devices"][0])):
        assert {key: type(new.get(key)) for key in old} == {key: type(value) for key, value in old.items()}


def test_lease_and_quarantine(node):
    """Ids, boots and times depend on the host, so the fixtures take today's."""
    node.run("clsel", "lease", "acquire", "--job", "1")
    (path,) = (node.folder / "leases").glob("clsel-lease.*")
    fresh = json.loads(path.read_text())
    today = {key: fresh[key] for key in ("devices", "user", "boot", "pid_space", "expires")}
    path.write_text(json.dumps(json.loads((FIXTURES / "lease.json").read_text()) | today))
    assert node.run("clsel", "lease", "list").stdout.startswith("job 12 of ")
    quarantine = json.loads((FIXTURES / "quarantine.json").read_text()) | {"device": fresh["devices"][0]}
    path.with_name(path.name.replace("lease", "quarantine")).write_text(json.dumps(quarantine))
    assert node.json("devices")["devices"][0]["quarantine"].startswith("the self-test failed")
