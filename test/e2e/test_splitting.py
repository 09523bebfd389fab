"""Kernels as people write them: macros and headers, stores that the data places, atomics and printf."""

import numpy as np
import pytest

FORCED = ["--rule", "all", "--scheduler", "even"]
N = 4096
SHARING = """
#define ID get_global_id(0)
kernel void scatter(global const int* places, global int* out) { out[places[ID]] += ID; }
kernel void bytes(global const int* places, global uchar* out) { int i = places[ID]; out[i] = i & 1 ? 255 : out[i]; }
kernel void tally(global const int* places, global int* out) {
  atomic_inc(out + (places[ID] & 15));
  atomic_max(out + 16, places[ID]);
  atomic_xor(out + 17, places[ID] * 77);
  if (places[ID] == 5) out[18] = -1;
}
kernel void total(global const int* places, global float* out) {
  int seen = 0, old;
  do {
    old = seen;
    seen = atomic_cmpxchg((volatile global int*)out, old, as_int(as_float(old) + (places[ID] & 7)));
  } while (seen != old);
}
kernel void search(global const int* places, global int* out) {
  atomic_inc(out + 3);
  if (places[ID] == 77) out[4 + (atomic_inc(out) & 1)] = ID;
}
kernel void tickets(global const int* places, global int* out) { if (ID % 64 == 0) out[1 + atomic_inc(out) % 64] = 1; }
"""


def launch(kernel, *buffers, size=N):
    return {"kernel": kernel, "global": [size], "local": [64], "args": [{"buffer": name} for name in buffers]}


def write_sharing(node, repeat=1):
    """Each kernel has a buffer of its own name. Returns what they should hold in the end."""
    places = np.random.default_rng(3).permutation(N).astype(np.int32)
    arrays = {name: np.full(N, 3, np.int32) for name in ("scatter", "tally", "search")}
    arrays |= {"bytes": np.full(N, 3, np.uint8), "total": np.float32([0.5, 2]), "tickets": np.zeros(99, np.int32)}
    for name, array in (arrays | {"places": places}).items():
        np.save(node.folder / f"{name}.npy", array)
    buffers = {name: {"file": f"{name}.npy", "save": f"{name}.out.npy"} for name in [*arrays, "places"]}
    node.write_job(SHARING, buffers, *(launch(name, "places", name) for name in arrays), repeat=repeat)
    for _ in range(repeat):
        arrays["scatter"][places] += np.arange(N, dtype=np.int32)
        arrays["bytes"][1::2] = 255
        arrays["tally"][:16] += N // 16
        arrays["tally"][16:19] = N - 1, arrays["tally"][17] ^ np.bitwise_xor.reduce(places * 77), -1
        arrays["total"][0] += (places & 7).sum()
        arrays["search"][4 + arrays["search"][0] % 2] = list(places).index(77)
        arrays["search"][[0, 3]] += 1, N
        arrays["tickets"][:65] = arrays["tickets"][0] + 64, *[1] * 64
    return arrays


def wrong_results(node, expected):
    return [
        name for name, array in expected.items() if not np.array_equal(np.load(node.folder / f"{name}.out.npy"), array)
    ]


@pytest.mark.parametrize("driver", ["pocl", "second"])
def test_stores_and_atomics_that_meet_are_split(node, driver):
    node.drivers(driver)
    node.fake("name=Card")
    expected = write_sharing(node, repeat=2)
    kernels = node.run_job(*FORCED, ranks=2)["kernels"]
    assert not wrong_results(node, expected)
    assert {name: kernel["launches_split"] for name, kernel in kernels.items()} == dict.fromkeys(expected, 2) | {
        "tickets": 0
    }
    (reason,) = kernels["tickets"]["reasons"]
    assert (reason["count"], reason["argument"], reason["file"], reason["line"]) == (2, 1, "kernel.cl", 22)
    assert "atomic" in reason["cause"] and "unused" in reason["advice"]


@pytest.mark.parametrize("fault", ["fail_late=1", "fail=2", "fail_late=5", "fail_late=11"])
def test_they_survive_a_failing_card(node, fault):
    node.drivers()
    node.fake_after_test("", fault)
    expected = write_sharing(node, repeat=2)
    summary = node.run_job(*FORCED)
    assert not wrong_results(node, expected)
    assert [device["failed"] for device in summary["devices"]] == [False, True]


def test_spot_checks_correct_a_merge_and_drop_nobody_for_it(node):
    node.drivers()
    # A wrong length of the changes, which has four bytes, would move the flipped bit into the unused space behind them.
    node.fake_after_test("", "wrong=8", "")
    expected = write_sharing(node)
    node.write_job(SHARING, node.read_json("job.json")["buffers"], launch("scatter", "places", "scatter"))
    done = node.run("clsel", "run", "job.json", "--summary", "summary.json", *FORCED, "--spot-check", 1)
    assert "scatter" not in wrong_results(node, expected)
    devices = node.read_json("summary.json")["devices"]
    assert devices[1]["id"] in next(line for line in done.stderr.splitlines() if "may race" in line)
    assert [(device["failed"], device["work_groups"] > 0) for device in devices[:2]] == [(False, True), (False, False)]


def test_only_the_changes_of_a_merge_travel(node):
    node.drivers()
    node.fake("name=One", "name=Two")
    node.write_job(
        "kernel void k(global int* out) { out[get_global_id(0) * get_global_id(0) % 1000000] = 1; }",
        {"out": {"type": "int32", "shape": [1000000], "save": "out.npy"}},
        launch("k", "out"),
    )
    summary = node.run_job(*FORCED)
    assert set(np.flatnonzero(np.load(node.folder / "out.npy"))) == {i * i % 1000000 for i in range(N)}
    assert summary["launches_split"] == 1 and summary["bytes_moved"] <= 2 * 4000000 + 20 * N


def test_of_racing_stores_the_last_chunks_wins(node):
    source = "kernel void k(global int* out) { if (get_global_id(0) % 4095 == 0) *out = 1 + get_global_id(0); }"
    node.write_job(source, {"out": {"type": "int32", "shape": [1], "save": "out.npy"}}, launch("k", "out"))
    assert node.run_job(*FORCED, ranks=3)["launches_split"] == 1 and np.load(node.folder / "out.npy") == [N]


def test_a_table_of_row_starts_bounds_what_moves_and_may_change(node):
    source = """kernel void scale(global const int* starts, global const int* in, global int* out) {
        for (int at = starts[get_global_id(0)]; at < starts[get_global_id(0) + 1]; ++at) out[at] += in[at];
    }
    kernel void halve(global int* starts) { starts[get_global_id(0) + 1] /= 2; }"""
    starts = np.int32([0, *np.random.default_rng(2).integers(0, 60, N).cumsum()])
    values = np.arange(starts[-1], dtype=np.int32)
    np.save(node.folder / "starts.npy", starts)
    np.save(node.folder / "in.npy", values)
    buffers = {"starts": {"file": "starts.npy"}, "in": {"file": "in.npy"}, "out": {"file": "in.npy", "save": "out.npy"}}
    scale = launch("scale", "starts", "in", "out")
    node.write_job(source, buffers, scale, scale)
    summary = node.run_job(*FORCED, ranks=2)
    assert np.array_equal(np.load(node.folder / "out.npy"), 3 * values)
    assert (summary["launches_split"], summary["kernels"]["scale"]["launches_merged"]) == (2, 0)
    assert summary["bytes_moved"] == 4 * (3 * (starts[-1] - starts[N // 2]) + N // 2 + 1)

    node.write_job(source, buffers, scale, launch("halve", "starts"), scale, scale)
    kernel = node.run_job(*FORCED, ranks=2)["kernels"]["scale"]
    assert np.array_equal(np.load(node.folder / "out.npy"), values * np.where(values < starts[-1] // 2, 4, 2))
    assert (kernel["launches_split"], kernel["launches_merged"]) == (3, 1)


def run_copy(node, source, *more, **job):
    """The source has `place(i)`. Returns the summary and the result."""
    kernel = (
        "\nkernel void k(global int* out) { out[place(get_group_id(0) * 64 + get_local_id(0))] = get_global_id(0); }"
    )
    node.write_job(
        source + kernel, {"out": {"type": "int32", "shape": [N], "save": "out.npy"}}, launch("k", "out"), **job
    )
    return node.run_job(*FORCED, *more, ranks=2), list(np.load(node.folder / "out.npy"))


def test_an_edited_header_meets_no_old_analysis(node):
    source = '#ifndef _guard_\n#define HEADER "place.h"\n#include HEADER\n#endif'
    for place, expected in ("i", range(N)), (f"{N - 1} - i", range(N)[::-1]):
        (node.folder / "place.h").write_text(f"size_t place(size_t i) {{ return {place} + d - 3; }}")
        summary, result = run_copy(node, source, options="-Dd=3 -Dclsel_shift_0=0")
        assert (summary["launches_split"], result) == (1, list(expected))


def test_a_header_that_appears_later_is_found_and_its_macros_cause_no_warning(node):
    source = '#if __has_include("place.h")\n#include "place.h"\n#else\n#define place\n#endif'
    assert run_copy(node, source, options="-Werror")[1] == list(range(N))
    header = "#define SAME(a, b) ((a) == (b))\nint place(int i) { if (SAME(i, -1)) return 0; return 4095 - i; }"
    (node.folder / "place.h").write_text(header)
    summary, result = run_copy(node, source, options="-Werror")
    assert (summary["launches_split"], result) == (1, list(range(N))[::-1])


def test_macros_are_those_of_the_real_compilers(node):
    source = "#define BITS POCL_DEVICE_ADDRESS_BITS\n"
    source += "#if BITS == 64\n#define place(i) 4095 - (i)\n#else\n#define place\n#endif"
    summary, result = run_copy(node, source)
    assert (summary["launches_split"], result) == (1, list(range(N))[::-1])
    node.drivers("pocl", "second")
    summary, result = run_copy(node, source)
    assert result in (list(range(N)), list(range(N))[::-1])
    assert "by POCL_DEVICE_ADDRESS_BITS" in summary["kernels"]["k"]["reason"]


def test_what_clang_cannot_parse_splits_only_if_it_is_declared(node):
    # Only PoCL's headers have this type.
    source = "kernel void k(global int* out) { dev_sampler_t unused; out[get_global_id(0)] = get_group_id(0); }"
    declared = launch("k") | {"args": [{"buffer": "out", "access": "write", "slice": 1}]}
    node.write_job(source, {"out": {"type": "int32", "shape": [N], "save": "out.npy"}}, launch("k", "out"), declared)
    kernel = node.run_job(*FORCED, ranks=2)["kernels"]["k"]
    assert kernel["launches_split"] == 1 and "Clang cannot read its source: kernel.cl:1" in kernel["reason"]
    assert np.array_equal(np.load(node.folder / "out.npy"), np.arange(N) // 64)


def test_one_build_serves_all_sizes(node):
    source = """size_t size(void) { return get_global_size(0); }
        kernel void inner(global int* const out) { out[get_global_id(0)] = size() + get_num_groups(0); }
        kernel void k(global int out[const]) { inner(out); }"""
    sizes = range(N, 0, -1024)
    buffers = {"out": {"type": "int32", "shape": [N], "save": "out.npy"}}
    node.write_job(source, buffers, *(launch("k", "out", size=size) for size in sizes))
    cache = node.folder.parent / "pocl"
    node.run("clsel", "probe", POCL_CACHE_DIR=str(cache))
    before = len(list(cache.rglob("program.bc")))
    assert node.run_job(*FORCED, ranks=2, POCL_CACHE_DIR=str(cache))["launches_split"] == 4
    assert len(list(cache.rglob("program.bc"))) == before + 1
    assert np.array_equal(np.load(node.folder / "out.npy"), (np.arange(N) // 1024 + 1) * (1024 + 16))


def test_the_lines_of_all_ranks_reach_the_heads_output_in_the_order_of_launches(node):
    source = 'kernel void k(int step) { if (get_local_id(0) == 0) printf("%d %d\\n", step, (int)get_group_id(0)); }'
    node.write_job(source, {}, *(launch("k", size=512) | {"args": [{"int": step}]} for step in range(3)))
    run = " ".join(["exec clsel run job.json --summary summary.json", *FORCED, ">log-$OMPI_COMM_WORLD_RANK"])
    node.run("sh", "-c", run, ranks=2)
    lines = [line for line in (node.folder / "log-0").read_text().splitlines() if len(line) == 3]
    assert sorted(lines, key=lambda line: line[0]) == lines
    assert sorted(lines) == [f"{step} {group}" for step in range(3) for group in range(8)]
    assert node.read_json("summary.json")["launches_split"] == 3


def test_the_plan_names_what_would_end_a_speculation(node):
    source = "kernel void k(global int* list) { list[1 + atomic_inc(list) % 8] = 1; }"
    node.write_job(source, {"list": {"type": "int32", "shape": [N]}}, launch("k", "list"))
    plan = node.run("clsel", "plan", "job.json", "--nodes", 2).stdout
    assert "k gains nothing from further devices if several chunks reach an atomic on argument 0" in plan


def test_the_summary_and_the_plan_give_every_cause(node):
    source = """kernel void k(global int* lock, volatile global int* news) {
        if (get_local_id(0) == 0) while (atomic_cmpxchg(lock, 0, 0) != 0) {}
        news[get_global_id(0)] = news[0];
    }"""
    buffers = {name: {"type": "int32", "shape": [N]} for name in ("lock", "news")}
    node.write_job(source, buffers, *[launch("k", "lock", "news")] * 2, launch("k", "lock", "news", size=64))
    reasons = node.run_job(*FORCED, ranks=2)["kernels"]["k"]["reasons"]
    assert [(each["count"], each["argument"], each["line"]) for each in reasons] == [
        (2, 0, 2),
        (2, 1, 3),
        (1, None, None),
    ]
    notes = " ".join(node.json("plan", "job.json")["notes"])
    assert all(each["cause"] in notes and each["advice"] in notes for each in reasons)
