"""A buffer's file is read by what it holds, whatever its name."""

import gzip
import io

import jobs
import numpy as np
import pytest

VALUES = np.arange(64, dtype=np.uint8)


def saved(save):
    save(stream := io.BytesIO(), VALUES)
    return stream.getvalue()


def copy(node, name, data, **more):
    (node.folder / name).write_bytes(data)
    buffers = {"x": {"file": name, "type": "uint8", "save": "out.npy"} | more}
    node.write_job("__kernel void nothing() {}", buffers, {"kernel": "nothing", "global": [1]})


@pytest.mark.parametrize("data", [bytes(VALUES), saved(np.save), b"P5 64 1 255\n" + bytes(VALUES)], ids=range(3))
def test_any_name_will_do(node, data):
    copy(node, "in.dat", data)
    node.run_job()
    assert np.array_equal(jobs.output(node).ravel(), VALUES)


@pytest.mark.parametrize(
    "name, data, kind",
    [
        ("in.dat", saved(np.savez), "zip archive"),
        ("in.dat", gzip.compress(bytes(VALUES)), "compressed"),
        ("in.dat", b"\x89HDF\r\n\x1a\n" + bytes(120), "HDF5"),
        ("in.dat", saved(np.savetxt), "a table in text"),
        ("in.CSV", b"name\nAda\n", "a table in text"),
    ],
    ids=range(5),
)
def test_another_format_is_raw_only_on_request(node, name, data, kind):
    copy(node, name, data)
    error = node.run_job(code=2)["error"]
    assert kind in error and '"raw": true' in error
    copy(node, name, data, raw=True)
    node.run_job()
    assert jobs.output(node).tobytes() == data
