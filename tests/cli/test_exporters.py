"""Small transformers as each exporter spells them. These need PyTorch, and skip without it."""

import numpy as np
import onnx
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
ort = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

SIZES = {"vocab_size": 100, "hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 2}


class Classifier(torch.nn.Module):
    def __init__(self, attention):
        super().__init__()
        config = transformers.BertConfig(**SIZES, num_attention_heads=4, initializer_range=0.1)
        self.model = transformers.AutoModel.from_config(config, attn_implementation=attention)

    def forward(self, ids, mask):
        return self.model(ids, attention_mask=mask).pooler_output


class Decoder(torch.nn.Module):
    """With grouped queries, rotary positions and RMS norms."""

    def __init__(self, attention):
        super().__init__()
        config = transformers.LlamaConfig(**SIZES, num_attention_heads=4, num_key_value_heads=2)
        self.model = transformers.AutoModel.from_config(config, attn_implementation=attention)

    def forward(self, ids, mask):
        return self.model(ids, attention_mask=mask, use_cache=False).last_hidden_state


def padded(*lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return {"ids": np.random.default_rng(0).integers(0, 100, mask.shape), "mask": mask}


def exported(module, attention, exporter, opset, path):
    torch.manual_seed(0)
    axes = {name: {0: "batch", 1: "tokens"} for name in ("ids", "mask")}
    dynamo = exporter == "dynamo"
    torch.onnx.export(
        module(attention).eval(),
        tuple(map(torch.from_numpy, padded(9, 4).values())),
        path,
        input_names=list(axes),
        opset_version=opset,
        dynamo=dynamo,
        **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
    )
    if exporter != "fused":
        return onnx.load(path)
    from onnxruntime.transformers.optimizer import optimize_model

    return optimize_model(str(path), "bert", 4, 256, opt_level=0).model


@pytest.mark.parametrize(
    "module, attention, exporter, opset",
    [
        (Classifier, "eager", "script", 14),
        (Classifier, "sdpa", "script", 17),
        (Classifier, "eager", "dynamo", 18),
        (Classifier, "sdpa", "dynamo", 18),
        (Classifier, "sdpa", "dynamo", 23),
        (Classifier, "sdpa", "fused", 14),
        (Decoder, "eager", "script", 17),
        (Decoder, "sdpa", "dynamo", 18),
    ],
)
def test_each_spelling_is_found(module, attention, exporter, opset, compile_library, tmp_path):
    model = exported(module, attention, exporter, opset, tmp_path / "exported.onnx")
    np.savez(tmp_path / "feed.npz", **padded(40, 5, 9, 12, 3, 20, 7, 7))
    report, summary, _ = compile_library(model, "--input", "feed.npz", "--verbose", seconds=100)
    left = report["plan"]["fallback_operators"]
    assert report["library"]["parts"] > 0 and not {"MatMul", "Softmax"} & set(left), summary
    assert not any("Attention" in name for name in left), summary
    if module is Classifier:
        assert {"unread-rows", "padded-tokens"} <= {r["name"] for r in report["rewrites"]}, summary

    options = ort.SessionOptions()
    options.register_custom_ops_library(str(tmp_path / "fast.so"))
    fast = ort.InferenceSession(tmp_path / "fast.onnx", options)
    original = ort.InferenceSession(tmp_path / "in.onnx")
    left_padded = {name: value[:, ::-1] for name, value in padded(6, 2, 0).items()}
    for feed in [padded(1), padded(70, 33), left_padded]:
        np.testing.assert_allclose(fast.run(None, feed), original.run(None, feed), atol=2e-4)
