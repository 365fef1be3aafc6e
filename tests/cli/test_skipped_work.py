"""Rewrites that skip work, as the commands report and judge them."""

import numpy as np
import onnx
import pytest

from models import assert_outputs, assert_same_function, node, parse

CLASSIFIER = "float[n,256] y", "y = Gather<axis=1>(r, first)"
ENCODER = "float[n,t,256] y", "y = Identity(r)"


def transformer(output, readout):
    """Attention, and so much work for each token that skipping it wins any race."""
    layers = " ".join(f"m{i + 1} = MatMul(m{i}, w{i})" for i in range(3))
    text = f"""g (int64[n,t] ids, int64[n,t] mask) => ({output})
        <int64 first = {{0}}, int64[1] second = {{1}}, float zero = {{0}}, float low = {{-3e38}}> {{
        m0 = Gather(table, ids) {layers} x = LayerNormalization(m3, scale)
        rows = Unsqueeze(mask, second) live = Cast<to=9>(rows) added = Where(live, zero, low)
        k = MatMul(x, key) kt = Transpose<perm=[0,2,1]>(k) s = MatMul(x, kt) masked = Add(s, added)
        p = Softmax(masked) o = MatMul(p, k) r = MatMul(o, last) {readout} }}"""
    square = dict.fromkeys(["w0", "w1", "w2", "last"], (256, 256))
    key = np.eye(256, dtype=np.float32)[::-1] / 16
    return parse(text, table=(50, 256), scale=(256,), key=key, **square)


def padded(*lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return {"ids": np.random.default_rng(0).integers(0, 50, mask.shape), "mask": mask}


@pytest.fixture
def typical(tmp_path):
    np.savez(tmp_path / "feed.npz", **padded(30, 3, 5, 2, 9, 4, 4, 1, *[3] * 24))
    return ["--input", "feed.npz", "--threads", 1]


def test_a_planted_rewrite_that_drops_a_live_token_is_refuted(optimize, compare, typical):
    model = transformer(*CLASSIFIER)
    result, report, summary = optimize(model, *typical, "--time-limit", 20)
    skips = {r["name"]: r["work_skipped"] for r in report["rewrites"]}
    assert skips["padded-tokens"] > 0.5, summary
    assert "proved by intervals and a test of the mask" in summary
    assert_same_function(model, result, padded(7, 0, 3))
    assert "differ" not in compare(model, result, None, "verify", *typical[:2])

    # It takes each second token for a dead one, and so gives it the first one's row.
    branch = result.graph.node[-1].attribute[0].g
    place, spread = next((i, n) for i, n in enumerate(branch.node) if n.op_type == "Equal")
    wide = next(n for n in branch.node[place:] if n.op_type == "Expand" and "tensormend" in n.name)
    result.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1), "second token"))
    planted = [
        node("Equal", [spread.input[0], "second token"], ["is second"]),
        node("Where", ["is second", "nothing", wide.input[0]], ["fewer"]),
    ]
    result.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0), "nothing"))
    wide.input[0] = "fewer"
    for step in planted:
        branch.node.insert(list(branch.node).index(wide), step)
    compare(model, result, 1, "verify", *typical[:2])


def test_unread_padding_gives_zeros_there(compile_library, run_library, typical):
    model = transformer(*ENCODER)
    options = [*typical[:2], "--unread-padding", "mask"]
    report, summary, _ = compile_library(model, *options, seconds=60)
    assert "padded-tokens" in [rewrite["name"] for rewrite in report["rewrites"]], summary
    zeroed = transformer(ENCODER[0], "c = Transpose<perm=[0,2,1]>(live) y = Where(c, r, zero)")
    for feed in [padded(5, 1, 0, 12), padded(1), padded(40, 40)]:
        assert_outputs(zeroed, feed, run_library(feed))


def test_unread_padding_needs_a_mask(tensormend, tmp_path):
    onnx.save(transformer(*ENCODER), tmp_path / "in.onnx")
    done = tensormend("optimize", "in.onnx", "out.onnx", "--unread-padding", "maks", status=2)
    assert '"maks" is none; the model has ["ids", "mask"]' in done.stderr


def test_unread_padding_is_not_for_an_output_of_other_rows(tensormend, tmp_path):
    pooled = transformer("float[n,?,256] y", "y = ReduceMean<axes=[1]>(r)")
    onnx.save(pooled, tmp_path / "in.onnx")
    done = tensormend("optimize", "in.onnx", "out.onnx", "--unread-padding", "mask", status=2)
    assert "output [batch, tokens, features]" in done.stderr
