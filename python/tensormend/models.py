"""Models on their way between Python and the programs. `onnx` is imported only when one travels."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from tensormend.errors import InputError
from tensormend.options import File, as_argument

if TYPE_CHECKING:
    import onnx
    from google.protobuf.message import Message

Model: TypeAlias = "onnx.ModelProto | File"


def tensors_in(message: Message) -> Iterator[onnx.TensorProto]:
    """At any depth: in graphs, functions and attributes."""
    import onnx

    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in value if isinstance(value, Sequence) else [value]:
                yield from tensors_in(part)


def external_files(model: onnx.ModelProto) -> set[str]:
    """Those that hold data which the model has not loaded, relative to its folder."""
    outside = (t for t in tensors_in(model) if t.data_location == t.EXTERNAL)
    return {os.fsdecode(e.value) for t in outside for e in t.external_data if e.key == "location"}


def as_file(model: Model, place: Path) -> str:
    """The name of a model's file. One in memory is saved at `place`, and stays as it is."""
    if isinstance(model, str | os.PathLike):
        return as_argument(model)
    import onnx

    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"a model is an onnx.ModelProto or a path, not {type(model).__name__}")
    if external_files(model):
        raise InputError("the model's external data is not loaded; load it, or give the path")
    if sum(len(tensor.raw_data) for tensor in tensors_in(model)) < 2**31 - 2**27:
        onnx.save(model, place, format="protobuf")
    else:
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        onnx.save(
            copy, place, format="protobuf", save_as_external_data=True, convert_attribute=True
        )
    return str(place)


def load(file: File, with_data: bool = True) -> onnx.ModelProto:
    import onnx

    # Left to itself, `onnx` takes some endings for text formats.
    return onnx.load(os.fspath(file), format="protobuf", load_external_data=with_data)
