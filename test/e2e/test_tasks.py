"""Task queues, and clsel-md on them."""

import json

import numpy as np
import pytest


def devices_after_tasks(node, **options):
    text = node.run("test-tasks", CLSEL_RULE="all", **options).stderr
    return json.loads(text[text.index("{\n") :])["devices"]


@pytest.mark.parametrize(("ranks", "scheduler"), [(0, "adaptive"), (0, "greedy"), (2, "greedy")])
def test_each_task_counts_once(node, ranks, scheduler):
    node.drivers("pocl", "second")
    devices = devices_after_tasks(node, ranks=ranks, CLSEL_SCHEDULER=scheduler)
    assert scheduler == "adaptive" or all(device["work_groups"] > 0 for device in devices)


def test_a_running_kernel_is_refilled_where_that_works(node):
    assert devices_after_tasks(node, TASKS_FORM="2", POCL_MAX_PTHREAD_COUNT="3")[0]["refills"] > 0


def test_a_driver_that_cannot_refill_gets_batches(node):
    assert devices_after_tasks(node, TASKS_FORM="2", POCL_MAX_PTHREAD_COUNT="1")[0]["refills"] == 0


def test_tasks_of_a_failed_device_count_once(node):
    node.fake_after_test("name=Card;fail_late=3")
    node.run("clsel", "devices")
    devices = devices_after_tasks(node, CLSEL_SCHEDULER="greedy", CLSEL_DEVICES="0,1")
    assert sorted(device["failed"] for device in devices) == [False, True]


def verlet(positions, steps, dt, cutoff):
    def forces():
        d = positions[:, None] - positions[None]
        r2 = (d * d).sum(-1) + np.diag(np.full(len(d), np.inf))
        return (np.where(r2 < cutoff**2, 48 / r2**7 - 24 / r2**4, 0)[..., None] * d).sum(1)

    velocities = np.zeros_like(positions)
    for _ in range(steps):
        velocities += dt / 2 * forces()
        positions = positions + dt * velocities
        velocities += dt / 2 * forces()
    return np.hstack([positions, velocities])


def saved(node, name="out.xyz"):
    return np.loadtxt(node.folder / name, skiprows=2, usecols=range(1, 7), ndmin=2)


@pytest.mark.parametrize(("form", "ranks"), [("queue", 2), ("launch", 0), ("faster", 0)])
def test_md_follows_numpy_far_from_the_origin(node, form, ranks):
    node.drivers("pocl", "second")
    random = np.random.default_rng(3)
    # The row is longer than positions take to wrap around.
    positions = 1.15 * np.indices((170, 2, 1)).reshape(3, -1).T + random.uniform(-0.05, 0.05, (340, 3)) + 1e5
    positions[-1] += 5e4
    rows = "".join(f"Ar {x:.17g} {y:.17g} {z:.17g}\n" for x, y, z in positions)
    (node.folder / "in.xyz").write_text(f"340\n\n{rows}")
    options = f"--steps 10 --dt 0.004 --cutoff 2.1 --form {form} --scheduler greedy --chunks 4 --rule all --check"
    node.run("clsel-md", "--input", "in.xyz", "--output", "out.xyz", *options.split(), ranks=ranks)
    np.testing.assert_allclose(saved(node), verlet(positions, 10, 0.004, 2.1), atol=2e-4, rtol=0)


def test_md_densities_and_restart(node):
    peaks = {}
    for density in ("uniform", "gaussian"):
        node.run("clsel-md", "--atoms", 2000, "--density", density, "--steps", 20, "--check", "-o", "out.xyz")
        x = saved(node)[:, 0]
        assert len(x) == 2000
        peaks[density] = (x**4).mean() / (x**2).mean() ** 2
    assert peaks == pytest.approx({"uniform": 1.8, "gaussian": 3}, abs=0.25)
    node.run("clsel-md", "--atoms", 2000, "--density", "gaussian", "--steps", 10, "-o", "half.xyz")
    node.run("clsel-md", "--input", "half.xyz", "--steps", 10, "-o", "half.xyz")
    np.testing.assert_allclose(saved(node, "half.xyz"), saved(node), atol=1e-4)


def test_md_check_can_fail(node):
    assert "lower --dt" in node.run("clsel-md", "--atoms", 200, "--dt", 0.1, "--steps", 9, "--check", code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff 2\r\nx y z\r\nHe\t0\t0\t0\r\nHe +1.5D0 0 0 extra\r\n\r\n",
        "2\n\nHe 9 9 9\nHe 7 7 7\n2\nsecond frame\n2 0 0 0 5\n2 1.5 0 0 5",
        '2\nLattice="1 0 0" Properties=id:I:1:species:S:1:pos:R:3\n1 He 0 0 0\n2 He 1.5 0 0\n',
    ],
)
def test_xyz_as_people_save_it(node, text):
    (node.folder / "in.xyz").write_bytes(text.encode())
    node.run("clsel-md", "--input", "in.xyz", "--steps", 0, "-o", "out.xyz")
    assert saved(node).tolist() == [[0] * 6, [1.5] + [0] * 5]


@pytest.mark.parametrize(
    "comment, columns, remark",
    [
        ("argon", "1 2 3", "taken for velocities"),
        ("x y z q vx vy vz", "9 1 2 3", "columns q are left out"),
        ("properties = species:S:1:pos:R:3:Velocities:R:3", "1 2 3", ""),
        ("Properties=species:S:1:pos:R:3:vz:R:1:vy:R:1:vx:R:1", "3 2 1", ""),
        ("Properties=species:S:1:pos:R:3:masses:R:1:momenta:R:3", "40 40 80 120", ""),
        ("Properties=species:S:1:pos:R:3:velo:R:3:momenta:R:3", "1 2 3 40 80 120", "momenta are left out"),
        ("x y z fx fy fz", "1 2 3", "start at rest"),
    ],
)
def test_xyz_files_keep_their_velocities(node, comment, columns, remark):
    (node.folder / "in.xyz").write_text(f"2\n{comment}\nAr 0 0 0 {columns}\nAr 9 0 0 {columns}\n")
    said = node.run("clsel-md", "--input", "in.xyz", "--steps", 0, "-o", "out.xyz").stderr
    assert saved(node)[:, 3:].tolist() == 2 * [[0, 0, 0] if "at rest" in remark else [1, 2, 3]]
    assert remark in said and ("warning: in in.xyz" in said) == bool(remark)


@pytest.mark.parametrize(
    "comment, row",
    [("x y z vx vy vz", "{} 0 0 1 2 3"), ("# id type vx vy vz x[A] y[A] z[A]", "7 Ar 1 2 3 {} 0 0")],
)
def test_a_comment_can_name_all_columns(node, comment, row):
    (node.folder / "in.xyz").write_text(f"2\n{comment}\n{row.format(0.5)}\n{row.format(9)}\n")
    node.run("clsel-md", "--input", "in.xyz", "--steps", 0, "-o", "out.xyz")
    assert saved(node).tolist() == [[0.5, 0, 0, 1, 2, 3], [9, 0, 0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("He 0 0 0\n", "line 1: an XYZ file starts with the number"),
        ("99999999999\n\n", "1 to 67108864 atoms"),
        ("2\n\nHe 0 0 0\n", "ends after 1 of 2"),
        ("1\n\nHe 0 0 0\nHe 2 0 0\n", "line 4: there are more lines"),
        ("1\n\nHe 0 1,5 0\n", 'line 3: "1,5" is not a number'),
        ("1\n\nHe 0 nan 0\n", "not a number"),
        ("2\n\nHe 1 1 1\nHe 1 1 1\n", "atom 1 lies on another"),
        ("2\n\nHe 0 0 0\nHe 1e300 0 0\n", "million cut-offs"),
    ],
)
def test_broken_xyz(node, text, cause):
    (node.folder / "in.xyz").write_text(text)
    assert cause in node.run("clsel-md", "--input", "in.xyz", "-o", "out.xyz", code=2).stderr
    assert not (node.folder / "out.xyz").exists()
