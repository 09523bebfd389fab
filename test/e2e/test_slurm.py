"""The prolog and the epilog under real Slurm daemons, in namespaces of the test's own."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import jobs
import pytest
import tutorial
from conftest import BUILD, LIBRARIES, ROOT, wait_until

ISOLATE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
Prolog={0}/slurm/prolog
Epilog={0}/slurm/epilog
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:3
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# Slurm resolves no address while only the loopback has one. The kernel's files tell where the three GPUs are.
DAEMONS = """
set -e
mount -t tmpfs tmpfs /sys/dev/char; mount -t tmpfs tmpfs /proc/driver
mkdir -p /sys/dev/char/1:7 /sys/dev/char/0000:02:01.2; ln -s ../0000:02:01.2 /sys/dev/char/1:7/device
for card in 0000:07:01.2=3 0000:05:01.2=5; do
  mkdir -p /proc/driver/nvidia/gpus/${card%=*}
  printf 'Device Minor: \\t %s\\n' ${card#*=} > /proc/driver/nvidia/gpus/${card%=*}/information
done
ip link set lo up; ip link add name one type veth peer name two; ip address add 10.77.0.1/32 dev one
slurmctld -D & slurmd -D -N localhost & touch started; wait
"""
BAD = "name=A;pci_amd=1;used=0;stuck=9;level=1"


class Cluster:
    def __init__(self, node, holder):
        self.node = node
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]

    def run(self, *command, code=0):
        return self.node.run(*self.enter, *command, code=code).stdout.strip()

    def state(self):
        return self.run("sinfo", "-h", "-o", "%t", code=None)

    def wait_for(self, state):
        wait_until(lambda: self.state() == state)

    def events(self):
        path = self.node.folder / "events"
        events = path.read_text().split() if path.exists() else []
        path.unlink(missing_ok=True)
        return events


@pytest.fixture
def cluster(tmp_path, node):
    node.env["PATH"] += ":/usr/sbin:/sbin"
    if not shutil.which("slurmd", path=node.env["PATH"]) or not shutil.which("slurmctld", path=node.env["PATH"]):
        pytest.skip("slurmctld and slurmd are not installed")
    if os.geteuid() != 0 or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode != 0:
        pytest.skip("this needs root, and namespaces")
    node.drivers()
    node.fake("name=A;pci_amd=1;used=0;dump=" + str(node.folder / "memory"), "name=B;delay=20")
    shutil.copytree(ROOT / "slurm", tmp_path / "slurm")
    folder = shlex.quote(str(node.folder))
    hooks = {"notify": 'echo "$1" >> events', "recover": "[ -e mended ] && cp mended libtest.so.conf"}
    kept = {key: value for key, value in node.env.items() if key.startswith(("CLSEL", "OCL", "POCL")) or "SAN_" in key}
    with open(tmp_path / "slurm/clsel.conf", "a") as settings:
        settings.writelines(f"export {key}={shlex.quote(value)}\n" for key, value in kept.items())
        settings.write(f"clsel={shlex.quote(str(BUILD / 'bin/clsel'))}\nacquire_options=(--rule all)\n")
        settings.write("health_options=(--limit 1M --new-baseline)\nscrub_options=(--limit 1M --pattern 5a)\n")
        for name, body in hooks.items():
            (tmp_path / name).write_text(f"#!/bin/sh\ncd {folder} && {body}\n")
            (tmp_path / name).chmod(0o755)
            settings.write(f"{name}_hook={tmp_path / name}\n")
    (tmp_path / "slurm.conf").write_text(CONFIG.format(tmp_path))
    for name, file in {"nvidia0": "/dev/null", "nvidia1": "/dev/zero", "renderD128": "/dev/full"}.items():
        (tmp_path / name).symlink_to(file)
    (tmp_path / "gres.conf").write_text(f"Name=gpu File={tmp_path}/nvidia[0-1]\nName=gpu File={tmp_path}/renderD128\n")
    node.env["SLURM_CONF"] = str(tmp_path / "slurm.conf")
    with node.start(*ISOLATE, "sh", "-c", DAEMONS) as holder:
        wait_until((node.folder / "started").exists)
        made = Cluster(node, holder)
        made.wait_for("idle")
        yield made


def test_the_whole_sequence(cluster):
    node = cluster.node
    program = ["srun", "clsel", "exec", "--", "test-tenant", "list"]
    with node.start(*cluster.enter, *program, "+ready", "?go") as first:
        wait_until((node.folder / "ready").exists)
        assert node.run(*program[1:]).stdout == "A\n"
        assert cluster.run(*program) == "B"
        (node.folder / "go").touch()
        assert first.wait(60) == 0
    cluster.wait_for("idle")
    assert (node.folder / "memory").read_bytes()[-(1 << 20) :] == b"\x5a" * (1 << 20)
    assert not node.json("lease", "list")["leases"] and not cluster.events()

    (node.folder / "mended").write_text("name=A;pci_amd=1\n")
    breaking = ["srun", "sh", "-c", f"echo '{BAD}' > libtest.so.conf"]
    cluster.run(*breaking)
    cluster.wait_for("idle")
    assert cluster.events() == ["unhealthy", "recovered"]

    # While another job holds a lease, nothing may be reset.
    node.fake("name=A;pci_amd=1", "name=B;delay=20")
    node.run("clsel", "lease", "acquire", "--job", "other", "--devices", "B")
    cluster.run(*breaking)
    cluster.wait_for("drain")
    assert cluster.events() == ["unhealthy"]
    assert [lease["job"] for lease in node.json("lease", "list")["leases"]] == ["other"]
    assert "wrong words" in node.json("devices")["devices"][0]["quarantine"]


def add_the_cards_of_gres_conf(node):
    node.fake("name=Low;pci_nv=5;mask=CUDA_VISIBLE_DEVICES", "name=High;pci_nv=7")
    node.fake("name=gfx90a;rocm=2", name="amd")


def test_each_job_gets_its_own_card_on_a_mixed_node(cluster):
    node = cluster.node
    add_the_cards_of_gres_conf(node)
    names = {device["id"]: device["name"] for device in node.json("devices")["devices"]}
    with ExitStack() as running:
        for number in range(3):
            program = f"echo $SLURM_JOB_ID $SLURM_STEP_GPUS >> jobs; test-tenant +ready{number} ?go"
            running.enter_context(node.start(*cluster.enter, "srun", "--gres=gpu:1", "sh", "-c", program))
            wait_until((node.folder / f"ready{number}").exists)
        gpus = dict(line.split() for line in (node.folder / "jobs").read_text().splitlines())
        leased = {gpus[lease["job"]]: [names[id] for id in lease["devices"]] for lease in node.json("lease")["leases"]}
        assert leased == {"0": ["High"], "1": ["Low"], "2": ["gfx90a"]}
        (node.folder / "go").touch()
        cluster.wait_for("idle")
    assert not node.json("lease", "list")["leases"] and not cluster.events()


def test_without_slurms_files_the_gpus_count_in_the_order_of_their_addresses(node):
    node.fake("name=GeForce;pci_nv=1", name="z")
    node.fake("name=gfx90a;rocm=2", name="amd")
    amd = node.json("devices")["devices"][0]["id"]
    assert node.run("clsel", "lease", "acquire", "--job", 1, "--gpus", 1, "--devices", "gfx").stdout.split() == [amd]
    assert "no GPU 2" in node.run("clsel", "lease", "acquire", "--job", 2, "--gpus", 2, code=3).stderr


def test_srun_runs_a_job_once_or_is_refused(cluster):
    node = cluster.node
    expected = jobs.increment(node)
    off_lease = [f"OCL_ICD_VENDORS={LIBRARIES['pocl']}", "CLSEL_LEASE_DIR=other-leases"]
    command = ["-n", 2, "env", *off_lease, "clsel", "run", "job.json", "--scheduler", "even"]
    assert "--mpi=pmix" in node.run(*cluster.enter, "srun", *command, code=2).stderr
    assert not (node.folder / "out.npy").exists()
    for interface, plug_in in {"pmix": "clsel-mpi.so", "pmi2": "clsel-mpich.so"}.items():
        if (BUILD / "lib/clsel" / plug_in).exists():
            assert cluster.run("srun", f"--mpi={interface}", *command).count("(1 split)") == 1
            assert (jobs.output(node) == expected).all()


def test_the_tutorials_batch_job(cluster):
    node = cluster.node
    tutorial.prepare(node)
    add_the_cards_of_gres_conf(node)
    assert (node.folder / "nbody.sbatch").read_text() in tutorial.TEXT
    node.env |= {"OCL_ICD_VENDORS": LIBRARIES["pocl"], "CLSEL_LEASE_DIR": "other-leases"}
    result = node.run("bash", "-e", "-c", tutorial.commands(2)).stdout.splitlines()[0]
    # This cluster has one node.
    script = tutorial.commands(7).replace("--nodes=4", "--nodes=1 --ntasks-per-node=2 --no-requeue")
    lines = cluster.run("env", "CLSEL_DEVICES=0,1", "bash", "-e", "-c", script).splitlines()
    assert result in lines
    assert sorted(json.loads(line)[1] for line in lines if line.startswith('["')) == [0, 1]
