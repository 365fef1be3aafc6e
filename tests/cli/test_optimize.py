import json
import os
import pty
import subprocess
import sys
from itertools import pairwise

import onnx
import pytest
from onnx import helper

from models import assert_same_function, build, conv, node, upsampler, weights


def test_the_result_is_valid_equal_and_reported(tensormend, tmp_path):
    model = upsampler()
    helper.set_model_props(model, {"licence": "größe"})
    onnx.save(model, tmp_path / "in.onnx")
    summary = tensormend("optimize", "in.onnx", "out.onnx", "--report", "r.json").stdout

    result = onnx.load(tmp_path / "out.onnx")
    assert_same_function(model, result)
    assert result.graph.node[-1] == model.graph.node[-1]
    assert result.metadata_props == model.metadata_props
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    assert all(word in summary for word in ["Time", "Error", "Size"])
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["version"] == 1
    assert report["bytes_after"] == (tmp_path / "out.onnx").stat().st_size
    assert {"speedup", "error", "stop_reason", "target", "libraries", "hardware"} <= set(report)
    assert 0 < sum(report["phases"].values()) <= report["seconds"]
    tensormend("verify", "in.onnx", "out.onnx")


def test_what_is_not_rewritten_comes_back_as_it_was(tensormend, tmp_path):
    branch = build([node("Neg", ["s"], ["out"])], {}, {"out": [3]}).graph
    nodes = [
        node("Mystery", ["x", "", "w"], ["s"], domain="my.ops", tags=["a", "b"], doc_string="why"),
        node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch),
        node("Log", ["x"], ["unread"], domain="my.ops"),
    ]
    model = build(nodes, {"x": ["n"]}, {"y": [3]}, {"w": weights(3), "flag": True})
    model.opset_import.append(helper.make_opsetid("my.ops", 2))
    model.doc_string, model.graph.doc_string, model.producer_name = "model", "graph", "me"
    onnx.save(model, tmp_path / "in.onnx")
    assert "unchanged" in tensormend("optimize", "in.onnx", "out.onnx").stdout
    assert onnx.load(tmp_path / "out.onnx") == model


def test_external_data_stays_external(tensormend, tmp_path):
    onnx.save(conv(), tmp_path / "in.onnx", save_as_external_data=True, location="weights.bin")
    tensormend("optimize", "in.onnx", "out.onnx")
    (tmp_path / "weights.bin").unlink()
    assert (tmp_path / "out.onnx.data").exists()
    assert_same_function(conv(), onnx.load(tmp_path / "out.onnx"))


def test_mutants_lists_the_wrong_share_and_the_regions(tensormend, tmp_path):
    onnx.save(upsampler(), tmp_path / "in.onnx")
    listing = tensormend("mutants", "in.onnx", "--skip=toom-cook", "--skip=fold").stdout
    assert "collapse, 5x5 kernel: wrong on 4.12%, corrected in 4 regions" in listing
    assert "[0, 0:3, 95, 0:96]" in listing
    assert "wrong on" not in tensormend("mutants", "in.onnx", "--skip", "partial").stdout


def test_a_second_run_reuses_the_measurements(tensormend, tmp_path):
    onnx.save(upsampler(), tmp_path / "in.onnx")
    command = ["mutants", "in.onnx", "--skip", "toom-cook", "--threads", 1]
    # What a busy moment has disturbed is measured again.
    listings = (tensormend(*command).stdout for _ in range(20))
    assert any(" ms" in first and first == second for first, second in pairwise(listings))


def test_times_from_a_busy_machine_are_not_kept(tensormend, tmp_path):
    # It is large, since a race of a few milliseconds can fit between two turns of the rival.
    onnx.save(upsampler(192), tmp_path / "in.onnx")
    core = {min(os.sched_getaffinity(0))}

    def pin():
        os.sched_setaffinity(0, core)

    with subprocess.Popen([sys.executable, "-c", "while True: pass"], preexec_fn=pin) as rival:
        try:
            command = ["mutants", "in.onnx", "--skip", "toom-cook", "--threads", 1]
            assert " ms" in tensormend(*command, preexec_fn=pin).stdout
        finally:
            rival.kill()
    census = tensormend("cache", "info").stdout
    assert " proof" in census
    assert " race" not in census


def test_demo_keeps_two_equal_models(tensormend):
    tensormend("demo", "--output-dir", "kept", "--skip", "toom-cook", "--time-limit", "20")
    tensormend("verify", "kept/demo.onnx", "kept/demo-fast.onnx")


def test_the_whole_upsampler_of_the_demo_is_one_piece(tensormend):
    tensormend("demo", "--output-dir", ".", "--time-limit", "1")
    printed = tensormend("mutants", "demo.onnx", "--time-limit", "20").stdout
    piece = "Conv, DepthToSpace, Conv, DepthToSpace, Conv: [1, 64, 64, 64] to [1, 3, 256, 256]"
    assert piece in printed


@pytest.mark.parametrize(("flags", "shown"), [([], True), (["--quiet"], False)])
def test_a_terminal_gets_a_progress_bar(tensormend, tmp_path, flags, shown):
    onnx.save(conv(), tmp_path / "in.onnx")
    reader, terminal = pty.openpty()
    tensormend("optimize", "in.onnx", "out.onnx", *flags, stderr=terminal)
    os.write(terminal, b"end")
    assert (b"Running the original" in os.read(reader, 1 << 16)) == shown
    assert tensormend("optimize", "in.onnx", "out.onnx").stderr == ""
