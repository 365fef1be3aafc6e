"""`--input FEED.npz`."""

import io
import struct
import warnings
import zipfile

import numpy as np
import onnx
import pytest
from conftest import RUNNER

from models import assert_outputs, normal, parse

MODEL = parse("g (float[2,40] x, float[40] z) => (float[2,40] y) { y = Sub(x, z) }")
FEED = {"x": normal(2, 40), "z": normal(40)}


def saved(save=np.savez, **arrays):
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def zipped(*entries, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a name that comes twice
        for name, contents in entries:
            archive.writestr(name, contents)
    return buffer.getvalue()


def with_field(archive, offset, value):
    """Overwrites 32 bits of the first entry in the central directory."""
    edited = bytearray(archive)
    struct.pack_into("<I", edited, archive.index(b"PK\1\2") + offset, value)
    return bytes(edited)


STORED, DEFLATED = saved(**FEED), saved(np.savez_compressed, **FEED)
NPY = saved(np.save, arr=FEED["z"])
BAD_FEEDS = {
    "no zip archive": NPY,
    "feed.npz is truncated": STORED[:-30],
    "holds no array": saved(),
    "plain numbers": saved(x=np.array([{}], object)),
    'no input "w"': saved(**FEED, w=1),
    '"notes.txt" is not a .npy file': zipped(("notes.txt", "a note of some length")),
    'has "z" twice': zipped(("z.npy", NPY), ("z.npy", NPY)),
    "not compressed with deflate": zipped(("z.npy", NPY), method=zipfile.ZIP_BZIP2),
    '"z" is truncated': zipped(("z.npy", NPY.replace(b"(40,), }      ", b"(40000000,), }"))),
    "encrypted": with_field(STORED, 8, 1),
    '"x" is damaged': with_field(STORED, 16, 1),
    "is damaged": with_field(DEFLATED, 24, 20),
    "claims 4000000000 bytes": with_field(DEFLATED, 24, 4_000_000_000),
    "damaged zip archive": with_field(STORED, 42, 1 << 30),
}


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_feed_gives_all_inputs(tensormend, tmp_path, monkeypatch, save, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    onnx.save(MODEL, tmp_path / "a.onnx")
    save(tmp_path / "n=1.npz", **FEED)
    assert (b"PK\6\6" in (tmp_path / "n=1.npz").read_bytes()) == zip64
    tensormend("run", "a.onnx", "--input", "n=1.npz", "--output-dir", "out")
    assert_outputs(MODEL, FEED, tmp_path)


def test_compile_bench_and_the_runner_take_a_feed(tensormend, tmp_path):
    onnx.save(MODEL, tmp_path / "a.onnx")
    (tmp_path / "feed.npz").write_bytes(DEFLATED)
    feed = ["--input", "feed.npz"]
    tensormend("compile", "a.onnx", "a.plan", *feed)
    tensormend("bench", "a.onnx", "a.plan", "--seconds", 0.01, *feed)
    tensormend("a.plan", "--output-dir", "out", *feed, program=RUNNER)
    assert_outputs(MODEL, FEED, tmp_path)
    assert '"x" twice' in tensormend("a.plan", *feed, *feed, program=RUNNER, status=2).stderr
    assert "without a name" in tensormend("run", "a.plan", "--input=x=feed.npz", status=2).stderr
    assert "same file" in tensormend("optimize", "a.onnx", "feed.npz", *feed, status=2).stderr


@pytest.mark.parametrize("cause", BAD_FEEDS)
def test_a_bad_feed_is_refused(tensormend, tmp_path, cause):
    onnx.save(MODEL, tmp_path / "a.onnx")
    (tmp_path / "feed.npz").write_bytes(BAD_FEEDS[cause])
    assert cause in tensormend("optimize", "a.onnx", "b.onnx", "--input=feed.npz", status=2).stderr
