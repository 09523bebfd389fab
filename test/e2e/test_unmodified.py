"""Inferred footprints in jobs, and plain OpenCL programs under `clsel exec --split`."""

import sys

import numpy as np
import pytest

SPLIT = ["clsel", "exec", "--split", "--rule", "all", "--scheduler", "even", "--summary", "summary.json"]
BLUR = """__kernel void k(__global const int* in, __global int* out, int n) {
  const int i = get_global_id(0);
  if (i < n) out[i] = in[max(i - 1, 0)] + in[i];
}
__kernel void scatter(__global const int* in, __global int* out, int n) { out[in[get_global_id(0) % n]] = 1; }"""


def write_blur(node, kernel, count=1000):
    np.save(node.folder / "in.npy", np.arange(count, dtype=np.int32))
    buffers = {"in": {"file": "in.npy"}, "out": {"type": "int32", "shape": [count], "save": "out.npy"}}
    arguments = [{"buffer": "in"}, {"buffer": "out"}, {"int": count}]
    node.write_job(BLUR, buffers, {"kernel": kernel, "global": [count + 24], "local": [8], "args": arguments})
    return np.maximum(2 * np.arange(count) - 1, 0)


def test_generated_kernels(node):
    node.drivers("oclgrind")
    assert "SUCCESS" in node.run("test-inference", ranks=3).stdout


@pytest.mark.parametrize(("pitch", "verb"), [(64, "overwrites"), (66, "updates")])
def test_an_inferred_output_keeps_what_lies_between_its_rows(node, pitch, verb):
    np.save(node.folder / "in.npy", expected := np.full((34, pitch), 7, np.int32))
    node.write_job(
        f"__kernel void k(__global int* a) {{ a[(get_global_id(1) + 1) * {pitch} + get_global_id(0)] = 1; }}",
        {"a": {"file": "in.npy", "save": "out.npy"}},
        {"kernel": "k", "global": [64, 32], "local": [16, 1], "args": [{"buffer": "a"}]},
    )
    assert node.run_job("--scheduler", "even", ranks=2)["launches_split"] == 1
    expected[1:-1, :64] = 1
    assert np.array_equal(np.load(node.folder / "out.npy"), expected)
    assert f'k {verb} "a"' in node.run("clsel", "plan", "job.json").stdout


def test_a_job_without_declarations_is_split_and_explained(node):
    expected = write_blur(node, "k")
    summary = node.run_job("--scheduler", "even", "--check", ranks=2)
    assert (summary["launches_split"], summary["bytes_moved"]) == (1, 4 * (2 * 488 + 1))
    assert np.array_equal(np.load(node.folder / "out.npy"), expected)
    plan = node.run("clsel", "plan", "job.json").stdout
    assert 'k reads "in", elements [-1, 8) + 8 i within [0, 1000) in work-group i of dimension 0' in plan

    (outline,) = (node.folder / "cache/outlines").iterdir()
    outline.write_text(outline.read_text().replace('\\"value\\":4', '\\"value\\":0'))
    assert node.run("clsel", "plan", "job.json").stdout.endswith(plan[plan.index("inferred:") :])

    write_blur(node, "scatter")
    assert 'scatter merges its stores into "out"' in node.run("clsel", "plan", "job.json").stdout


def test_inferred_slices_stream_through_a_small_card_and_survive_its_failure(node):
    expected = write_blur(node, "k", 4_000_000)
    node.fake("name=Card;memory=8000000;allocation=4000000;fail_late=9")
    summary = node.run_job("--scheduler", "even", "--rule", "all")
    (card,) = (device for device in summary["devices"] if device["name"] == "Card")
    assert card["failed"] and np.array_equal(np.load(node.folder / "out.npy"), expected)


@pytest.mark.parametrize(
    ("kernel", "size", "ranks"),
    [("product", 96, 0), ("stencil", 100, 2), ("transpose", 100, 2), ("reduction", 100, 0), ("nbody", 512, 0)],
)
def test_plain_programs_are_split(node, kernel, size, ranks):
    node.drivers("pocl", "second")
    node.fake("name=Card")
    node.run(*SPLIT, "--", "test-plain", kernel, size, 2, 2, ranks=ranks)
    summary = node.read_json("summary.json")
    assert (summary["status"], summary["kernels"][kernel]["launches_split"]) == ("ok", 4)
    assert {device["rank"] for device in summary["devices"] if device["chunks"] > 0} == set(range(max(ranks, 1)))


@pytest.mark.parametrize("options", [[], ["--devices", "0"], ["--scheduler", "adaptive"]])
def test_the_platform(node, options):
    node.drivers("pocl", "second")
    node.fake("name=Card")
    command = [word for word in SPLIT if not options or word not in ("--scheduler", "even")]
    assert "SUCCESS" in node.run(*command, *options, "--", "test-virtual").stdout
    kernels = node.read_json("summary.json")["kernels"]
    if not options:
        assert all(kernels[name]["launches_split"] > 0 for name in ("add", "hidden", "linked", "count", "clsel_copy"))


def test_a_card_gets_no_more_constant_memory_than_the_argument_has(node):
    node.drivers()
    node.fake("name=Card;constant=65536")
    assert "1 passed" in node.run(*SPLIT, "--", "test-virtual", "-tc=a small part*").stdout


def test_a_card_zeroes_a_new_buffer_whichever_launch_comes_first(node):
    node.drivers()
    node.fake("name=A", "name=B")
    assert "1 passed" in node.run(*SPLIT, "--", "test-virtual", "-tc=a new buffer*", MALLOC_PERTURB_="85").stdout


def test_a_card_takes_every_rectangle(node):
    node.drivers()
    node.fake("name=Card")
    assert "1 passed" in node.run(*SPLIT, "--", "test-virtual", "-tc=columns move*").stdout
    assert not node.read_json("summary.json")["devices"][0]["failed"]


def test_a_failing_member_costs_no_result(node):
    node.fake("name=Card;fail_late=12")
    node.run(*SPLIT, "--", "test-plain", "stencil", 100, 8, 3)
    assert [device["name"] for device in node.read_json("summary.json")["devices"] if device["failed"]] == ["Card"]


def test_the_program_learns_that_no_member_is_left(node):
    node.drivers()
    node.fake_after_test("name=Card;fail=3")
    assert "no device is left" in node.run(*SPLIT, "--", "test-plain", "stencil", 100, 9, code=1).stderr
    assert node.read_json("summary.json")["status"] == "failed"


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_program_without_opencl_runs_once_and_keeps_its_code(node, ranks):
    assert node.run(*SPLIT, "--", "sh", "-c", "echo ran; exit 7", ranks=ranks, code=7).stdout == "ran\n"


def test_a_trace_shows_every_chunk_and_no_earlier_run(node):
    node.run(*SPLIT, "--trace", "trace.json", "--", "test-plain", "stencil", 100, 2, 2, ranks=2)
    events = node.read_json("trace.json")["traceEvents"]
    for number, device in enumerate(node.read_json("summary.json")["devices"], 1):
        assert sum(event["name"] == "stencil" and event["pid"] == number for event in events) == device["chunks"] > 0
    node.run(*SPLIT, "--trace", "trace.json", "--", "true")
    assert node.read_json("trace.json")["traceEvents"] == []
    assert "its own file" in node.run(*SPLIT, "--trace", "./summary.json", "--", "true", code=2).stderr
    assert "nowhere" in node.run(*SPLIT, "--trace", "nowhere/trace.json", "--", "true", code=2).stderr


def test_split_options_need_split(node):
    assert "come after --" in node.run("clsel", "exec", "--split", "test-plain", "-n", code=2).stderr
    assert "use: clsel exec --split -- /bin/true" in node.run("clsel", "run", "/bin/true", code=2).stderr
    assert "need --split" in node.run("clsel", "exec", "--trace", "t.json", "--", "true", code=2).stderr
    assert "need --split" in node.run("clsel", "exec", "--summary", "s.json", "--", "true", code=2).stderr
    assert "fastest" in node.run("clsel", "exec", "--split", "--scheduler", "fastest", "--", "true", code=2).stderr


@pytest.mark.parametrize("card", ["name=Card", "name=Card;pace=1000;link=2000"])
def test_a_lone_card_reads_straight_into_the_programs_memory(node, card):
    node.drivers()
    node.fake(card)
    split = ["clsel", "exec", "--split", "--summary", "summary.json", "--"]
    assert "SUCCESS" in node.run(*split, "test-virtual", "-tc=a seeded sequence*").stdout
    script = """
import numpy as np, pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(False))
buffer, values = cl.Buffer(queue.context, 0, 4000), np.zeros(1000, np.int32)
program = cl.Program(queue.context, "kernel void k(global int* a) { a[get_global_id(0)] = get_global_id(0); }")
program.build(cache_dir=False).k(queue, (1000,), None, buffer)
queue.finish()
for start in (0, 100):
    cl.enqueue_copy(queue, values[:900], buffer, device_offset=4 * start)
    assert np.array_equal(values, [*range(start, start + 900), *[0] * 100])"""
    node.run(*split, sys.executable, "-c", script)
    assert node.read_json("summary.json")["bytes_moved"] == 2 * 3600
