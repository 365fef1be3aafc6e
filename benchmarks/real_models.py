"""Optimize or compile trained models, and race them at the tuned shape and at two others."""

import argparse
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from race import MAX_NORM_ERROR, Feed, distance, load, race
from suite import condition, csrnet, edsr

Sizes = tuple[int, ...]
RANDOM = np.random.default_rng(0)


@dataclass
class Subject:
    fetch: Callable[[Path], Path]  # takes the place for an export
    feed: Callable[..., Feed]
    sizes: list[Sizes]  # the arguments of `feed`; the model is tuned for the first


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def tokens(*shape: int) -> np.ndarray:
    return RANDOM.integers(1, 100, shape)


def sentences(batch: int, length: int) -> Feed:
    ids = tokens(batch, length)
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def phonemes(length: int) -> Feed:
    # With both noise scales at zero, the voice is the same each time.
    scales = np.array([0, 1, 0], np.float32)
    return {"input": tokens(1, length), "input_lengths": np.array([length]), "scales": scales}


def images(batch: int, height: int, width: int) -> Feed:
    return {"x": floats(batch, 3, height, width)}


def speech(batch: int, length: int) -> Feed:
    return {"x": floats(batch, 80, 3000), "ids": tokens(batch, length)}


def prompts(batch: int, length: int) -> Feed:
    return {"ids": tokens(batch, length)}


class Whisper(nn.Module):
    def __init__(self) -> None:
        from transformers import WhisperModel

        super().__init__()
        self.model = WhisperModel.from_pretrained(
            "openai/whisper-tiny", attn_implementation="eager"
        )

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        mask = torch.ones_like(ids)
        return self.model(x, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False)[0]


class Gpt2(nn.Module):
    def __init__(self) -> None:
        from transformers import GPT2LMHeadModel

        super().__init__()
        name = "distilbert/distilgpt2"
        self.model = GPT2LMHeadModel.from_pretrained(name, attn_implementation="eager")

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(ids, attention_mask=torch.ones_like(ids), use_cache=False)[0]


def resnet50() -> nn.Module:
    import timm

    return timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)


def conditioned(build: Callable[[], nn.Module], size: int) -> nn.Module:
    torch.manual_seed(0)
    model = build().eval()
    condition(model, torch.randn(1, 3, size, size))
    return model


def export(
    build: Callable[[], nn.Module],
    feed: Feed,
    axes: dict[str, dict[int, str]],
    dynamo: bool,
    path: Path,
) -> Path:
    if not path.exists():
        sample = tuple(map(torch.from_numpy, feed.values()))
        dynamic = {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
        torch.onnx.export(
            build().eval(),
            sample,
            path,
            input_names=list(feed),
            opset_version=18,
            dynamo=dynamo,
            verbose=False,
            **dynamic,
        )
    return path


def download(repository: str, file: str, _: Path) -> Path:
    return Path(hf_hub_download(repository, file))


def subjects() -> dict[str, Subject]:
    image_axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    image_sizes: list[Sizes] = [(1, 224, 224), (2, 160, 192), (1, 256, 320)]
    text_axes = {"ids": {0: "batch", 1: "length"}}
    text_sizes: list[Sizes] = [(1, 64), (2, 17), (1, 128)]
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    found = {
        "minilm": Subject(
            partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), sentences, text_sizes
        ),
        "piper": Subject(
            partial(download, "rhasspy/piper-voices", voice), phonemes, [(60,), (25,), (100,)]
        ),
        "csrnet": Subject(
            partial(
                export, partial(conditioned, csrnet, 224), images(2, 64, 64), image_axes, False
            ),
            images,
            image_sizes,
        ),
        "edsr": Subject(
            partial(export, partial(conditioned, edsr, 96), images(2, 32, 32), image_axes, False),
            images,
            [(1, 96, 96), (1, 67, 121), (2, 40, 53)],
        ),
    }
    for name, dynamo in [("script", False), ("dynamo", True)]:
        found[f"resnet50-{name}"] = Subject(
            partial(export, resnet50, images(2, 224, 224), image_axes, dynamo), images, image_sizes
        )
        whisper_axes = {"x": {0: "batch"}} | text_axes
        found[f"whisper-{name}"] = Subject(
            partial(export, Whisper, speech(2, 8), whisper_axes, dynamo),
            speech,
            [(1, 16), (2, 5), (1, 40)],
        )
        found[f"distilgpt2-{name}"] = Subject(
            partial(export, Gpt2, prompts(2, 8), text_axes, dynamo), prompts, text_sizes
        )
    return found


def measure(
    binary: Path, source: Path, result: Path, subject: Subject, with_library: bool
) -> tuple[list[float], float]:
    """The speedup at each size, and the largest error."""
    feeds = [subject.feed(*sizes) for sizes in subject.sizes]
    options = ["--threads=2", f"--report={result.with_suffix('.json')}", "--quiet"]
    for name, values in feeds[0].items():
        np.save(result.with_name(f"{name}.npy"), values)
        options.append(f"--input={name}={result.with_name(f'{name}.npy')}")
    subprocess.run(
        [binary, "compile" if with_library else "optimize", source, result, *options], check=True
    )

    library = str(result.with_suffix(".so")) if with_library else None
    models = [load(str(source), 2), load(str(result), 2, library)]
    errors = [distance(models[1].run(None, f), models[0].run(None, f), 2) for f in feeds]
    times = [race(models, feed, 2) for feed in feeds]
    return [float(np.median(t[:, 0] / t[:, 1])) for t in times], max(errors)


def main() -> int:
    everything = subjects()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(everything)}")
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where the exports are kept")
    parser.add_argument("--library", action="store_true", help="compile, in place of optimize")
    parser.add_argument("--fetch-only", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(everything):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    folder = arguments.models / "real"
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    sources = {n: everything[n].fetch(folder / f"{n}.onnx") for n in arguments.names or everything}
    if arguments.fetch_only:
        return 0

    print("| Model | Tuned shape | Other shapes | Error |\n|---|--:|--:|--:|")
    worst = 0.0
    for name, source in sources.items():
        result = folder / f"{name}-fast.onnx"
        (tuned, *others), error = measure(
            arguments.binary, source, result, everything[name], arguments.library
        )
        rest = ", ".join(f"{speedup:.2f}x" for speedup in others)
        print(f"| {name} | {tuned:.2f}x | {rest} | {error:.0e} |", flush=True)
        worst = max(worst, error)
    return int(worst > MAX_NORM_ERROR)


if __name__ == "__main__":
    sys.exit(main())
