"""conda-forge's PoCL 7, its loader for cl_khr_icd 2.0, and Open MPI 5, which scripts/newer-stack installs."""

import sys

import jobs
import numpy as np
import pytest
from conftest import BUILD

STACK = BUILD / "newer-stack"
pytestmark = pytest.mark.skipif(not (STACK / "complete").exists(), reason="scripts/newer-stack has not run")


def use_libraries(node, *names):
    (node.folder / "libraries").mkdir()
    for name in names:
        (node.folder / "libraries" / name).symlink_to(STACK / "lib" / name)
    node.env["LD_LIBRARY_PATH"] = str(node.folder / "libraries")


@pytest.fixture
def icd2(node):
    use_libraries(node, "libOpenCL.so.1", "libstdc++.so.6")
    node.env["OCL_ICD_VENDORS"] = str(STACK / "etc/OpenCL/vendors")
    return node


def test_exec_confines_and_shows_one_platform(icd2):
    icd2.env["POCL_DEVICES"] = "basic cpu"
    both = icd2.run("test-tenant", "list").stdout.splitlines()
    assert len(both) == 2
    assert (
        icd2.run("clsel", "exec", "--devices", 1, "--", "test-tenant", "list", "context").stdout.splitlines()
        == 2 * both[1:]
    )
    assert len(icd2.run("clsel", "exec", "--split", "--", "test-tenant", "list").stdout.splitlines()) == 1


def test_features_that_are_not_offered_have_no_macro(icd2):
    names = ["__opencl_c_program_scope_global_variables", "__opencl_c_subgroups", "__opencl_c_int64"]
    script = f"""import pyopencl as cl
context = cl.create_some_context(False)
source = "".join(f"#ifdef {{name}}\\nkernel void has{{name}}() {{{{}}}}\\n#endif\\n" for name in {names})
print(*sorted(k.function_name[3:] for k in cl.Program(context, source).build("-cl-std=CL3.0").all_kernels()))"""
    program = ["env", "PYOPENCL_NO_CACHE=1", sys.executable, "-c", script]
    assert icd2.run(*program).stdout.split() == sorted(names)
    assert icd2.run("clsel", "exec", "--split", "--", *program).stdout.split() == names[2:]


def test_clblast_works_on_clsels_queues(icd2):
    a = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7
    np.save(icd2.folder / "a.npy", a)
    icd2.run("clsel-gemm", "a.npy", "a.npy", "-o", "c.npy")
    assert (np.load(icd2.folder / "c.npy") == a @ a).all()


def test_open_mpi_5_runs_a_job_once(node):
    node.env["LD_PRELOAD"] = f"{STACK / 'lib/libstdc++.so.6'}:{STACK / 'lib/libmpi.so.40'}"
    expected = jobs.increment(node)
    done = node.run(
        STACK / "bin/mpirun", "--oversubscribe", "-np", 2, "clsel", "run", "job.json", "--scheduler", "even"
    )
    assert done.stdout.count("(1 split)") == 1 and (jobs.output(node) == expected).all()
