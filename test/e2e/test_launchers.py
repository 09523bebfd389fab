"""Launchers other than Open MPI 4, and programs that use MPI themselves. Slurm's are in test_slurm.py."""

import json
import shutil

import jobs
import pytest
from conftest import BUILD

RUN = ["clsel", "run", "job.json", "--scheduler", "even", "--rule", "all"]
MPICH = ["mpiexec.mpich", "-n"]
needs_mpich = pytest.mark.skipif(not (BUILD / "lib/clsel/clsel-mpich.so").exists(), reason="MPICH is not installed")


@needs_mpich
@pytest.mark.parametrize("options", [[], ["-pmi-port"]])
def test_mpich_runs_a_job_once(node, options):
    expected = jobs.increment(node)
    assert node.run(*MPICH, 2, *options, *RUN).stdout.count("(1 split)") == 1
    assert (jobs.output(node) == expected).all()


@needs_mpich
def test_a_programs_own_mpich_is_used(node):
    summary = json.loads(node.run(*MPICH, 3, "test-communicator-mpich").stdout)
    assert [device["rank"] for device in summary["devices"]] == [0, 1]


@needs_mpich
def test_ranks_that_mpi_does_not_find_are_refused(node):
    jobs.increment(node)
    assert "finds only 1" in node.run(*RUN, code=2, PMI_RANK="1", PMI_SIZE="2").stderr


def test_a_launcher_without_a_plug_in_is_refused(node):
    shutil.copytree(BUILD / "lib/clsel", node.folder / "lib/clsel", ignore=shutil.ignore_patterns("*mpi*", "*compiler"))
    (node.folder / "bin").mkdir()
    shutil.copy(BUILD / "bin/clsel", node.folder / "bin")
    jobs.increment(node)
    hydra = {"PMI_RANK": "0", "PMI_SIZE": "2"}
    for command in (RUN[1:], ["exec", "--split", "--", "true"]):
        assert "MPICH" in node.run("bin/clsel", *command, code=1, **hydra).stderr
    assert not (node.folder / "out.npy").exists()
    node.run("bin/clsel", "devices", **hydra)
    node.run("bin/clsel", *RUN[1:], CLSEL_MPI="never", **hydra)


def test_an_mpi_program_picks_and_shares_on_every_rank(node):
    node.drivers()
    node.fake("name=Twin;uuid=1", "name=Twin;uuid=2")
    lines = sorted(
        [float(word) for word in line.split()] for line in node.run("test-ranks-pick", ranks=2).stdout.splitlines()
    )
    assert [(rank, items) for rank, _, _, items in lines] == [(0, 100), (1, 100)]
    assert all(0 < first <= second for _, first, second, _ in lines)
