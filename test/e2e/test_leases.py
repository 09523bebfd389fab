import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from conftest import BUILD, Node, wait_until

EXEC = ["clsel", "exec"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def cards(node, *lines):
    node.drivers()
    node.fake(*lines)
    return [device["id"] for device in node.json("devices")["devices"]]


def leases(node):
    return node.json("lease", "list")["leases"]


def seen(node, *options, step="list", **env):
    return node.run(*EXEC, *options, "--", "test-tenant", step, **env).stdout.splitlines()


def test_a_program_sees_only_its_devices_best_first(node):
    node.drivers()
    node.fake("name=Slow;delay=60", "name=Quick", name="a")
    node.fake("name=Middle;delay=20", name="b")
    node.fake("crash", name="c")
    assert seen(node) == ["Quick"]
    assert seen(node, "--count", 3) == ["Quick", "Slow", "Middle"]
    assert seen(node, "--count", 2, "--devices", "slow,middle") == ["Middle", "Slow"]
    assert seen(node, "--devices", "slow", step="pick") == ["Slow"]
    assert "only 3" in node.run(*EXEC, "--count", 4, "--", "true", code=3).stderr


def test_real_drivers_are_confined_and_work(node):
    node.drivers("pocl", "second")
    node.env["POCL_DEVICES"] = "basic pthread"
    for device in node.json("devices")["devices"]:
        named = ["--devices", device["id"]]
        assert seen(node, *named) == seen(node, *named, step="context") == [device["name"]]
        assert seen(node, "--shared", *named, step="launch") == ["launched 1"]


def test_identical_cards_keep_their_ids_under_exec(node):
    ids = cards(node, "", "")
    assert ids[1] in node.run(*EXEC, "--devices", 1, "--", "example-saxpy").stdout
    assert ids[0] not in node.run(*EXEC, "--devices", 1, "--", "clsel", "devices").stdout


def test_arguments_signals_and_exit_codes_pass_through(node):
    words = ["--count", "", "a b", "$HOME", "--"]
    done = node.run(*EXEC, "--", "sh", "-c", 'printf "%s\\n" "$@"; exit 42', "sh", *words, code=42)
    assert done.stdout.splitlines() == words
    with node.start(*EXEC, "--", "sh", "-c", 'trap "exit 7" USR1; touch ready; sleep 100 & wait') as process:
        wait_until((node.folder / "ready").exists)
        process.send_signal(signal.SIGUSR1)
        assert process.wait(30) == 7
    assert "cannot run missing" in node.run(*EXEC, "--", "missing", code=2).stderr
    assert not leases(node)


def test_a_lease_ends_with_its_process_and_not_before(node):
    cards(node, "")
    closing = "import os, time; os.fork() or time.sleep(100); os.closerange(3, 99); open('ready', 'w'); time.sleep(100)"
    with node.start(*EXEC, "--", "/usr/bin/python3", "-c", closing) as holder:
        wait_until((node.folder / "ready").exists)
        assert f"process {holder.pid}" in node.run(*EXEC, "--wait", 0.1, "--", "true", code=5).stderr
        node.run(*EXEC, "--shared", "--", "true", code=5)
        holder.kill()
        holder.wait()
        node.run(*EXEC, "--", "true")


def test_32_racers_never_hold_a_device_twice(node):
    cards(node, "", "")
    turn = 'id=$(echo "$CLSEL_LEASED" | cut -d"|" -f3); mkdir "$id" && sleep 0.05 && echo "$id" >> turns && rmdir "$id"'
    with ExitStack() as stack:
        racers = [stack.enter_context(node.start(*EXEC, "--wait", 200, "--", "sh", "-c", turn)) for _ in range(32)]
        assert [racer.wait(300) for racer in racers] == [0] * 32
    assert len(Counter((node.folder / "turns").read_text().split())) == 2


def test_32_sharers_stay_balanced(node):
    cards(node, "", "", "")
    with ExitStack() as stack:
        for _ in range(32):
            stack.enter_context(node.start(*EXEC, "--shared", "--", "sleep", 300))
        wait_until(lambda: len(leases(node)) == 32)
        assert sorted(Counter(lease["devices"][0] for lease in leases(node)).values()) == [10, 11, 11]
        node.run(*EXEC, "--", "true", code=5)


def test_a_jobs_lease_lasts_and_its_processes_rotate(node):
    ids = cards(node, "name=A", "name=B;delay=20", "name=C;delay=60")
    acquire = ["clsel", "lease", "acquire", "--count", 2, "--devices", "B,C"]
    assert node.run(*acquire, SLURM_JOB_ID="7").stdout.split() == ids[1:]
    assert node.run(*acquire, "--job", 7).stdout.split() == ids[1:] and len(leases(node)) == 1
    assert seen(node, SLURM_JOB_ID="7") == seen(node) == ["B", "C"]
    assert seen(node, SLURM_JOB_ID="8") == ["A"]
    assert node.run("test-tenant", "pick").stdout == "B\n"
    with node.start(*EXEC, "--", "test-tenant", "+ready", "?never"):
        wait_until((node.folder / "ready").exists)
        assert seen(node) == ["C", "B"]
    assert sorted(node.run(*EXEC, "--", "test-tenant", "list", ranks=2).stdout.split()) == list("BBCC")
    assert sorted(node.run(*EXEC, "--count", 1, "--", "test-tenant", "list", ranks=2).stdout.split()) == list("BC")
    node.run("clsel", "lease", "release", "--job", 7)
    assert not leases(node)
    node.run(*acquire, "--job", 9, "--expires", 0.5)
    wait_until(lambda: not leases(node), 30)


def test_the_library_avoids_leases_and_takes_none_unasked(node):
    cards(node, "name=Quick", "name=Slow;delay=60")
    with node.start("test-tenant", "pick", "+picked", "?go", "lease", "+leased", "?stop", "release", "+free", "?never"):
        wait_until((node.folder / "picked").exists)
        assert not leases(node)
        (node.folder / "go").touch()
        wait_until((node.folder / "leased").exists)
        assert node.run("test-tenant", "pick").stdout == "Slow\n"
        assert "leased to process" in node.json("probe")["devices"][0]["reason"]
        node.run("test-tenant", "lease", code=5)
        with node.start(*EXEC, "--devices", "slow", "--", "test-tenant", "+both", "?never"):
            wait_until((node.folder / "both").exists)
            node.run("test-tenant", "pick", code=5)
        (node.folder / "stop").touch()
        wait_until((node.folder / "free").exists)
        assert node.run("test-tenant", "lease", "pick").stdout == "Quick\n"


@pytest.mark.parametrize("other", [["test-tenant", "share", "launch"], [*EXEC, "--shared", "--", "example-pick"]])
def test_a_convoy_holds_other_sharers_back(node, other):
    cards(node, "")
    assert "needs a lease" in node.run("test-tenant", "convoy", code=2).stderr
    node.run(*other)
    with node.start("test-tenant", "share", "convoy", "launch", "+holding", "?stop", "end", "?never"):
        wait_until((node.folder / "holding").exists)
        node.run("test-tenant", "share", "convoy", code=5)
        with node.start(*other) as waiting:
            time.sleep(2)
            assert waiting.poll() is None
            (node.folder / "stop").touch()
            assert waiting.wait(60) == 0


def test_the_process_is_bound_near_its_device(node):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2 or cores[1] > 31:
        pytest.skip("this needs two of the first 32 cores")
    cards(node, "pci_khr=1", "pci_khr=2", "pci_khr=3")

    def part(kind, mask, inner="", index=0):
        sets = f'cpuset="{mask:#x}" complete_cpuset="{mask:#x}" nodeset="0x1" complete_nodeset="0x1"'
        return f'<object type="{kind}" os_index="{index}" {sets}>{inner}</object>'

    def core(number):
        cache = part("L1Cache", 1 << number, part("Core", 1 << number, part("PU", 1 << number, index=number), number))
        return cache.replace(">", ' cache_size="65536" depth="1" cache_linesize="64" cache_type="1">', 1)

    card = '<object type="PCIDev" pci_busid="0000:0{}:01.2" pci_type="0302 [10de:0001] [0000:0000] a1"/>'
    packages = [part("Package", 1 << c, core(c) + card.format(i + 1), i) for i, c in enumerate(cores)]
    mask = sum(1 << c for c in cores)
    memory = part("NUMANode", mask).replace(">", ' local_memory="4000000000">', 1)
    machine = part("Machine", mask, memory + "".join(packages))
    (node.folder / "node.xml").write_text(f'<?xml version="1.0"?>\n<topology version="2.0">{machine}</topology>\n')
    show = ["/usr/bin/python3", "-c", "import os; print(sorted(os.sched_getaffinity(0)))"]
    for device, expected in enumerate([cores[:1], cores[1:], sorted(os.sched_getaffinity(0))]):
        assert node.run(*EXEC, "--devices", device, "--", *show, HWLOC_XMLFILE="node.xml").stdout == f"{expected}\n"


@pytest.fixture
def open_node():
    """A node whose programs and files other users can reach."""
    with tempfile.TemporaryDirectory() as name:
        node = Node(Path(name))
        node.folder.chmod(0o1777)
        shutil.copytree(BUILD / "lib/clsel", node.folder / "lib/clsel")
        (node.folder / "bin").mkdir()
        shutil.copy(BUILD / "bin/clsel", node.folder / "bin")
        node.env["PATH"] = f"{name}/bin:/usr/bin:/bin"
        # Each user's self-test compiles.
        node.env |= {"POCL_CACHE_DIR": name, "POCL_KERNEL_CACHE": "0"}
        yield node


def as_user(user):
    return ["setpriv", "--reuid", user, "--regid", user, "--clear-groups"]


@needs_root
def test_leases_hold_between_users(open_node):
    node = open_node
    ids = cards(node, "", "")
    node.run("clsel", "lease", "acquire", "--job", 1, "--user", 61001)
    assert node.run(*as_user(61002), "clsel", "lease", "acquire", "--job", 2).stdout.split() == ids[1:]
    assert ids[0] in node.run(*as_user(61001), *EXEC, "--", "clsel", "devices").stdout
    node.run(*as_user(61003), *EXEC, "--", "true", code=5, SLURM_JOB_ID="1")
    for user, job in [(61001, 1), (61001, 2), (61002, 1)]:
        assert "can release" in node.run(*as_user(user), "clsel", "lease", "release", "--job", job, code=2).stderr
    assert "only root" in node.run(*as_user(61003), "clsel", "lease", "acquire", "--job", 3, "--user", 0, code=2).stderr
    assert [lease["user"] for lease in leases(node)] == [61001, 61002]
    node.run(*as_user(61002), "clsel", "lease", "release", "--job", 2)
    node.run("clsel", "lease", "release", "--job", 1)
    assert not leases(node)


@needs_root
def test_what_a_user_plants_makes_root_write_nowhere_else(open_node):
    node = open_node
    cards(node, "")
    private = node.folder / "private"
    private.mkdir(0o700)
    (private / "file").write_text("kept")
    subprocess.run([*map(str, as_user(61001)), "ln", "-s", private, node.folder / "leases"], check=True)
    for folder in ["leases", "leases/", "leases/below"]:
        assert "is a link" in node.run(*EXEC, "--", "true", code=2, CLSEL_LEASE_DIR=folder).stderr
    (node.folder / "leases").unlink()

    node.run(*EXEC, "--", "true")
    (node.folder / "leases/clsel-lease.aa").symlink_to(private / "file")
    (node.folder / "leases/clsel-lease.bb").hardlink_to(private / "file")
    (node.folder / "leases/clsel-lease.cc").write_text("{")
    os.mkfifo(node.folder / "leases/clsel-lease.dd")
    node.run("clsel", "lease", "acquire", "--job", "../private/file")
    node.run("clsel", "lease", "release", "--job", "../private/file")
    assert [(path.name, path.read_text()) for path in private.iterdir()] == [("file", "kept")]
