"""Several sizes on the command line, and the speedup at each."""

import json

import numpy as np
import onnx
import pytest

from models import assert_outputs, normal, parse
from test_pages import Page

ROWS = parse("g (float[N,4] x, float[M] z) => (float[N,4] y) { y = Mul(x, z) }")


def shapes_of(report, name="x"):
    return [size["input_shapes"][name] for size in report["sizes"]]


@pytest.fixture
def files(tmp_path):
    onnx.save(ROWS, tmp_path / "in.onnx")
    np.save(tmp_path / "x2.npy", normal(2, 4))
    np.savez(tmp_path / "a.npz", x=normal(3, 4), z=normal(4))
    np.savez(tmp_path / "x5.npz", x=normal(5, 4))
    np.savez(tmp_path / "z.npz", z=normal(4))


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("--input-shape x:2,4 --input-shape z:4 --input x=x2.npy", [2]),
        ("--input-shape x:7,4 --input-shape z:4 --input-shape z:1 --input-shape x:9,4", [7, 9]),
        ("--input a.npz --input-shape x:7,4 --input x=x2.npy --input x5.npz", [3, 7, 2, 5]),
        ("--input z.npz --input x=x2.npy --input x5.npz", [2, 5]),
    ],
)
def test_naming_an_input_again_starts_the_next_size(optimize, files, options, rows):
    _, report, summary = optimize(ROWS, *options.split())
    assert shapes_of(report) == [[n, 4] for n in rows]
    assert report["sizes"][0]["speedup"] == report["speedup"]
    assert all(size["named"] and size["ms_after"] > 0 for size in report["sizes"])
    assert summary.count(", at x:") == len(rows) - 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("bench in.onnx in.onnx --input a.npz --input x5.npz", "--input x5.npz starts a second"),
        ("optimize in.onnx out.onnx --input z.npz --input x5.npz --fix-shapes", "for one size"),
        ("compile in.onnx out.onnx --input a.npz --input-shape x:2,5", "does not fit"),
    ],
)
def test_a_size_that_cannot_be_used_is_refused(tensormend, files, command, cause):
    assert cause in tensormend(*command.split(), status=2).stderr


def test_a_size_that_the_original_refuses_gets_a_note(optimize, files):
    options = ["--input=a.npz", "--input-shape=z:3", "--input-shape=z:1"]
    _, report, summary = optimize(ROWS, *options)
    assert shapes_of(report, "z") == [[4], [1]]
    assert "z:3 was not timed, because the original does not run" in summary


def test_a_library_races_at_each_size_or_says_why_not(tensormend, files, tmp_path):
    np.savez(tmp_path / "b.npz", x=normal(3, 4) + 1, z=normal(4))
    feeds = ["--input=a.npz", "--input=b.npz", "--input=x5.npz", "--input-shape=z:4"]
    summary = tensormend("compile", "in.onnx", "out.onnx", *feeds, "--report=r.json").stdout
    assert shapes_of(json.loads((tmp_path / "r.json").read_text()))[:2] == [[3, 4], [3, 4]]
    assert "x:5,4 z:4" in summary


def test_a_page_plots_a_ladder_of_sizes(optimize, tmp_path):
    model = parse("g (float[N,C,H,W] x) => (float[N,C,H,W] y) { y = Neg(x) }")
    options = ["--input-shape=x:1,3,64,10", "--input-shape=x:2,3,64,10", "--report=r.html"]
    _, report, _ = optimize(model, *options)
    sides = [[32, 5], [96, 15], [16, 2], [128, 20]]
    others = [[1, 3, *side] for side in sides] + [[4, 3, 64, 10]]
    assert shapes_of(report) == [[1, 3, 64, 10], [2, 3, 64, 10], *others]
    page = Page(tmp_path / "r.html")
    points = [(float(a["cx"]), a["class"]) for tag, a in page.elements if tag == "circle"]
    named = [style == "after" for _, style in sorted(points, key=lambda point: point[0])]
    assert named == [False, False, True, True, False, False, False]


def test_the_ladder_keeps_settings_and_skips_what_the_model_refuses(optimize, tmp_path):
    model = parse("g (float[1,L] x, int64[2] to) => (float[?,?] y) { y = Reshape(x, to) }")
    np.savez(tmp_path / "feed.npz", x=normal(1, 12), to=[-1, 6])
    _, report, summary = optimize(model, "--input=feed.npz", "--report=r.html")
    assert shapes_of(report) == [[1, 12], [1, 6], [1, 18], [1, 24]]
    assert "not timed" not in summary


def test_a_further_size_may_be_under_the_range_of_a_proof(tensormend, tmp_path):
    model = parse(
        """g (float[n, 8, h, w] x) => (float[n, 3, oh, ow] y) {
            a = Conv(x, u) y = Conv<pads = [1, 1, 1, 1]>(a, v)
        }""",
        u=(128, 8, 3, 3),
        v=(3, 128, 3, 3),
    )
    onnx.save(model, tmp_path / "in.onnx")
    sizes = ["--input-shape=x:1,8,40,40", "--input-shape=x:1,8,3,3"]
    tensormend("compile", "in.onnx", "out.onnx", *sizes, "--skip=toom-cook", "--time-limit=15")
    for side in (3, 40):
        feed = {"x": normal(1, 8, side, side)}
        np.savez(tmp_path / "x.npz", **feed)
        tensormend("run", "out.onnx", "--library=out.so", "--input=x.npz", "--output-dir=out")
        assert_outputs(model, feed, tmp_path)
