"""clsel-sum, clsel-dct and clsel-gemm, and the files that they read."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PHOTOS = Path("/usr/lib/python3/dist-packages/skimage/data")
RANDOM = np.random.default_rng(2)
GREY = RANDOM.integers(0, 256, (37, 53), dtype=np.uint8)
DEEP = RANDOM.integers(0, 65536, (19, 9, 3), dtype=np.uint16)


def dct(image):
    planes = np.moveaxis(image, 2, 0) if image.ndim == 3 else image[None]
    planes = np.pad(planes, ((0, 0), (0, -planes.shape[1] % 8), (0, -planes.shape[2] % 8)), mode="edge")
    basis = np.cos(np.pi * np.outer(np.arange(8), 2 * np.arange(8) + 1) / 16) / 2
    basis[0] /= np.sqrt(2)
    blocks = planes.reshape(len(planes), -1, 8, planes.shape[2] // 8, 8)
    return np.einsum("vy,caybx,ux->cavbu", basis, blocks, basis).reshape(planes.shape).squeeze()


def png(pixels, depth, colour_type, interlaced=False):
    """What Pillow cannot write: 16-bit colour, and Adam7."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = [pixels[y::dy, x::dx] for y, x, dy, dx in adam7] if interlaced else [pixels]
    data = b"".join(b"\0" + row.astype(f">u{depth // 8}").tobytes() for part in passes for row in part)
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], depth, colour_type, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


def check_both(node, path, pixels, *arguments, **options):
    assert int(node.run("clsel-sum", path, "--check", *arguments, **options).stdout) == pixels.sum(dtype=np.uint64)
    node.run("clsel-dct", path, "--check", "-o", "dct.npy", *arguments, **options)
    assert np.allclose(np.load(node.folder / "dct.npy"), dct(pixels), atol=2e-6 * np.iinfo(pixels.dtype).max * 8)


@pytest.mark.parametrize("photo, ranks", [("astronaut.png", 0), ("chelsea.png", 2), ("coins.png", 4)])
def test_photographs(node, photo, ranks):
    if not PHOTOS.exists():
        pytest.skip("python3-skimage is not installed")
    node.drivers("pocl", "second")
    check_both(
        node,
        PHOTOS / photo,
        np.asarray(Image.open(PHOTOS / photo)),
        "--rule",
        "all",
        "--scheduler",
        "even",
        ranks=ranks,
    )


def test_sixteen_bits_and_one_pixel(node):
    node.drivers("pocl", "second")
    (node.folder / "deep.png").write_bytes(png(DEEP, 16, 2))
    check_both(node, "deep.png", DEEP, "--rule", "all", "--scheduler", "greedy")
    (node.folder / "dot.pgm").write_text("P2 1 1 255 7")
    check_both(node, "dot.pgm", np.array([[7]], dtype=np.uint8))


def test_a_sum_beyond_32_bits(node):
    (node.folder / "white.pgm").write_bytes(b"P5 3001 1500 65535\n" + b"\xff" * (2 * 3001 * 1500))
    assert int(node.run("clsel-sum", "white.pgm", "--scheduler", "even", ranks=2).stdout) == 3001 * 1500 * 65535


def test_check_catches_a_lying_device(node):
    node.drivers()
    node.fake_after_test("wrong=1")
    Image.fromarray(GREY).save(node.folder / "grey.png")
    assert "check failed" in node.run("clsel-sum", "grey.png", "--check", code=1).stderr


def convert(node, *pairs, code=0):
    buffers = {str(i): {"file": source, "save": target} for i, (source, target) in enumerate(pairs)}
    node.write_job("__kernel void nothing() {}", buffers, {"kernel": "nothing", "global": [1]})
    return node.run("clsel", "run", "job.json", code=code)


def test_files_as_people_save_them(node):
    folder = node.folder
    Image.fromarray(GREY).convert("P").save(folder / "palette.png")
    Image.fromarray(GREY).convert("LA").save(folder / "alpha.png")
    (folder / "interlaced.png").write_bytes(png(GREY, 8, 0, interlaced=True))
    (folder / "plain.pgm").write_text("P2\r\n# a comment\r\n53 37 # another\r\n255\r\n" + " ".join(map(str, GREY.flat)))
    (folder / "windows.pgm").write_bytes(b"P5\r\n53 37\r\n255\r\n" + GREY.tobytes())
    np.save(folder / "fortran.npy", np.asfortranarray(DEEP.astype(">u2")))
    with open(folder / "version3.npy", "wb") as file:
        np.lib.format.write_array(file, DEEP, version=(3, 0))
    convert(node, ("fortran.npy", "saved.png"), ("fortran.npy", "saved.ppm"), ("alpha.png", "saved.pgm"))
    expected = dict.fromkeys(
        ["palette.png", "alpha.png", "interlaced.png", "plain.pgm", "windows.pgm", "saved.pgm"], GREY
    )
    expected |= dict.fromkeys(["fortran.npy", "version3.npy", "saved.png", "saved.ppm"], DEEP)
    convert(node, *[(name, f"{name}.npy") for name in expected])
    for name, pixels in expected.items():
        assert np.array_equal(np.load(folder / f"{name}.npy"), pixels), name


@pytest.mark.parametrize(
    "content, cause",
    [
        (png(GREY, 8, 0)[:-200], "cut off"),
        (b"P5 100000 100000 255\nabc", "cut off"),
        (b"P2 2 1 9 5 10", "above the header's maximum"),
        (
            b"\x93NUMPY\x01\x00\x40\x00" + b"{'descr':'<f4','fortran_order':False,'shape':(99999999,)}".ljust(64),
            "cut off",
        ),
        (b"\x93NUMPY\x01\x00\x40\x00" + b"{'descr':'<c8','fortran_order':False,'shape':(1,)}".ljust(72), "'<c8'"),
        (b"GIF89a", "not a .npy"),
        (b"", "empty"),
    ],
    ids=range(7),
)
def test_broken_files(node, content, cause):
    (node.folder / "broken").write_bytes(content)
    assert cause in node.run("clsel-sum", "broken", code=2).stderr


@pytest.mark.parametrize("kind, ranks", [(np.float32, 0), (np.float64, 2)])
def test_gemm(node, kind, ranks):
    a, b = RANDOM.normal(size=(200, 70)).astype(kind), RANDOM.normal(size=(70, 90)).astype(kind)
    np.save(node.folder / "a.npy", a)
    np.save(node.folder / "b.npy", b)
    done = node.run("clsel-gemm", "a.npy", "b.npy", "-o", "c.npy", "--check", "--scheduler", "even", ranks=ranks)
    assert f"({int(ranks > 1)} split)" in done.stderr
    assert np.allclose(np.load(node.folder / "c.npy"), a @ b, atol=300 * np.finfo(kind).eps)
    assert "70 columns" in node.run("clsel-gemm", "a.npy", "a.npy", code=2).stderr
