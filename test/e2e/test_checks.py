"""Wrong declarations and grids: refused at once, found by the full check, or named after a crash."""

import jobs
import numpy as np
import pytest

RUN = ["clsel", "run", "job.json"]
READ = {"access": "read", "slice": 1, "halo": 1}
WRITE = {"access": "write", "slice": 1}
# No analysis follows an index through a float.
PRELUDE = """#define HIDDEN(i) (int)((i) * one)
__kernel void k(__global int* x, __global int* y, float one) { const int i = get_global_id(0);
"""


def job(node, body, x=READ, y=WRITE, size=256, **more):
    np.save(node.folder / "in.npy", np.arange(1, 257, dtype=np.int32))
    arguments = [{"buffer": "x"} | x, {"buffer": "y"} | y, {"float": 1}]
    node.write_job(
        PRELUDE + body + ";}",
        {"x": {"file": "in.npy"}, "y": {"file": "in.npy", "save": "out.npy"}},
        {"kernel": "k", "global": [size], "local": [8], "args": arguments},
        **more,
    )


def test_damaged_declarations(node):
    assert "SUCCESS" in node.run("test-check", CLSEL_CHECK="1").stdout


@pytest.mark.parametrize(
    "body, y, message",
    [
        (
            "y[i] = x[min(i + 2, 255)]",
            WRITE,
            'argument 0 (x) is declared "read" with slice 1 and halo 1, but work-item 7 reads element 9 (kernel.cl:3); '
            'declare it "read" with slice 1 and halo 2',
        ),
        ("y[i] = x[255 - i]", WRITE, 'declare it "read" with no slice'),
        ("y[i] = x[i]; x[i] = 9", WRITE, 'writes element 0 (kernel.cl:3); declare it "update" with slice 1'),
        ("y[255 - i] = x[i]", WRITE, "declare nothing for it"),
        ("y[i] += x[i]", WRITE, 'before it is written (kernel.cl:3); declare it "update" with slice 1'),
        ("int s = 0; for (int j = 0; j < 3; ++j) s += x[i]; y[i] += s", WRITE, "before it is written"),
        ("atomic_max(y, x[i])", {"access": "sum"}, 'declare it "max"'),
        ("y[i] = x[i - 1]", WRITE, "argument 0 (x) has 256 elements, but work-item 0 reads element -1"),
        ("float f = x[i]; while (f > 1) f /= 2; y[i + 1] = f", {}, "work-item 255 writes element 256"),
    ],
)
def test_what_is_provably_wrong_is_refused_before_it_runs(node, body, y, message):
    job(node, body, y=y)
    summary = node.run_job(code=2)
    assert message in summary["error"] and summary["launches"] == 0


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[i] > 999 ? x[i + 300] : 1",
        "y[i] = 1; y[i] += x[i]",
        "if (i % 2 == 0) { __global int2* p = (__global int2*)(y + i); (*p).x = i; (*p).y = x[i]; }",
        "const int l = i % 8; for (int j = l;; j += 4) { if (j >= 8 || l > 3) break; y[i - l + j] = j; }"
        "barrier(CLK_GLOBAL_MEM_FENCE); if (l == 7) y[i] += y[i - 1]",
        "y[i] = 0; for (int j = i; j < i + 300; ++j) { if (x[j] > 0) break; y[i] = x[j + 1]; }",
        "y[i] = 2; if (i < 0 || one > 1) y[i + 300] = 1",
        "y[i] = 2; switch (i) { case 0: case 255: return; default: y[i] = x[i - 1] + x[i + 1]; }",
        "__global int* p = one > 0 ? y + i : x + 300; *p = 4",
        "int j = i; do { y[i] = j; j -= 300; } while (j > 0 && x[j] > 0)",
    ],
)
def test_what_never_happens_is_no_mistake(node, body):
    job(node, body)
    check = node.run_job("--check")["check"]
    assert check["launches_proven"] + check["launches_tried"] == 1


@pytest.mark.parametrize(
    "body, y, message",
    [
        ("y[i] = x[HIDDEN(min(i + 2, 255))]", WRITE, 'reads element 81; declare it "read" with slice 1 and halo 2'),
        ("y[i] = x[i == 100 ? 200 : i]", WRITE, "work-item 100 reads element 200"),
        ("y[i] = x[min(x[i] + 5, 255)]", WRITE, 'declare it "read" with slice 1 and halo 6'),
        ("y[i] = x[HIDDEN(i)]; x[HIDDEN(i)] = 0", WRITE, 'writes element 0; declare it "update" with slice 1'),
        ("y[HIDDEN(255 - i)] = x[i]", WRITE, "writes element 176; declare nothing for it"),
        ("if (i < 70) y[i] = 1; else if (i >= 80) y[i] = x[i]", WRITE, "is not written by its owner"),
        ("if (i != 77) y[i] = 1", WRITE, 'element 77 is not written by its owner; declare it "update"'),
        ("if (i != HIDDEN(77)) y[i] = 1", WRITE, 'the old value of element 77; declare it "update"'),
        ("y[i] = x[i]", {"access": "sum"}, "does not only accumulate"),
        ("y[i] += x[i]", {"access": "min"}, "does not only accumulate"),
    ],
)
def test_the_full_check_finds_the_rest_on_one_device(node, body, y, message):
    job(node, body, y=y)
    assert message in node.run(*RUN, code=1, CLSEL_CHECK="1").stderr and not (node.folder / "out.npy").exists()


def test_the_full_check_finds_an_index_from_data_beyond_its_buffer(node):
    job(node, "y[i] = x[x[i]]", {"access": "read"})
    assert "has 256 elements, but work-item 255 reads element 256" in node.run(*RUN, "--check", code=1).stderr


def test_a_trial_leaves_no_trace(node):
    job(node, "y[HIDDEN(i)] += x[i]", y={"access": "update", "slice": 1}, repeat=3)
    summary = node.run_job("--scheduler", "even", ranks=2, CLSEL_CHECK="1")
    assert summary["check"]["launches_tried"] > 0 and summary["launches_split"] == 3
    assert sum(device["work_groups"] for device in summary["devices"]) == 3 * 32
    assert np.array_equal(jobs.output(node), 4 * np.arange(1, 257))


def test_a_check_that_can_test_nothing_says_so(node):
    job(node, "y[i] = x[i]", {}, {})
    said = node.run(*RUN, "--check").stdout
    assert "it shows nothing" in said and "k declares nothing" in said
    job(node, 'y[i] = x[HIDDEN(i)]; if (i == 0) printf("once\\n")')
    said = node.run(*RUN, CLSEL_CHECK="1").stdout
    assert said.count("once") == 1 and "could test no declaration" in said


def test_checks_can_be_turned_off(node):
    job(node, "y[i] = x[min(i + 2, 255)]")
    node.run(*RUN, CLSEL_CHECK="0")
    assert "CLSEL_CHECK is 1" in node.run(*RUN, code=2, CLSEL_CHECK="yes").stderr


def test_a_later_step_is_refused_before_the_first(node):
    node.write_job(
        "__kernel void k(__global int* history, int step) { history[step] = 1; }",
        {"history": {"type": "int32", "shape": [10]}},
        {"kernel": "k", "global": [1], "args": [{"buffer": "history"}, {"int": "step"}]},
        repeat=11,
    )
    summary = node.run_job(code=2)
    assert "writes element 10" in summary["error"] and summary["launches"] == 0


@pytest.mark.parametrize("program", ["clsel-heat --width 64 --height 64 --steps 3", "example-saxpy"])
def test_our_own_programs_pass(node, program):
    assert "the declarations are right" in node.run(*program.split(), CLSEL_CHECK="1").stderr


def test_a_hidden_mistake_does_not_let_a_spot_check_damage_the_heap(node):
    node.write_job(
        "__kernel void k(__global int* y, float one) {"
        "  for (int c = 0; c < 4; ++c) y[(int)(4 * get_global_id(0) * one) + c] = 1; }",
        {"y": {"type": "int32", "shape": [65536]}},
        {"kernel": "k", "global": [16384], "args": [{"buffer": "y", "access": "update", "slice": 1}, {"float": 1}]},
        repeat=3,
    )
    summary = node.run_job("--rule", "all", "--scheduler", "even", "--spot-check", 1, POCL_DEVICES="basic pthread")
    assert summary["spot_checks"] > 0


@pytest.mark.parametrize("options", [[], ["--isolate"]])
def test_the_last_message_names_a_kernel_that_crashes(node, options):
    nothing = {"kernel": "harmless", "global": [1]}
    node.write_job(
        "__kernel void harmless() {}\n__kernel void wild(__global int* y, float far) { y[(long)far] = 1; }",
        {"y": {"type": "int32", "shape": [8]}},
        nothing,
        {"kernel": "wild", "global": [8], "args": [{"buffer": "y"}, {"float": 1e17}]},
        nothing,
    )
    said = node.run(*RUN, "--summary", "summary.json", *options, code=1).stderr
    assert "wild" in said.rpartition("clsel: ")[2] and node.read_json("summary.json")["status"] == "failed"
