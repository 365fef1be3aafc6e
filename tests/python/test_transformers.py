"""The examples of docs/transformers.md, on the trained models."""

import numpy as np
import onnx
import onnxruntime
import pytest
from gpt2 import decoder
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from test_manual import examples

FILES = {
    "minilm.onnx": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm.json": ("Xenova/all-MiniLM-L6-v2", "tokenizer.json"),
    "distilgpt2.safetensors": ("distilbert/distilgpt2", "model.safetensors"),
    "distilgpt2.json": ("distilbert/distilgpt2", "tokenizer.json"),
}


def test_the_examples_give_the_originals_ranking_and_tokens(tmp_path, monkeypatch):
    try:
        for name, source in FILES.items():
            (tmp_path / name).symlink_to(hf_hub_download(*source))
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    onnx.save(decoder(load_file("distilgpt2.safetensors")), "distilgpt2.onnx")
    names = {}
    exec("\n".join(examples("docs/transformers.md", "python")), names)

    vectors = names["embed"](onnxruntime.InferenceSession("minilm.onnx"), names["sentences"])
    np.testing.assert_allclose(names["vectors"], vectors, atol=1e-5)
    assert list(names["ranking"]) == list(np.argsort(-vectors @ vectors[0])) == [0, 1, 2, 3]
    assert names["tokens"] == names["generate"](names["plain"], names["prompt"], 64)
    assert len(set(names["tokens"])) > 10
