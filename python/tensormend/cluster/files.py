"""The driver's files, which appear whole or not at all."""

import os
from pathlib import Path

from tensormend.errors import InputError


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_within(folder: Path, name: str) -> bytes:
    """For a name that a model or a job gives, which must not lead out of its folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
        raise InputError(f"{name!r} is no file within {folder}")
    return read(folder / name)


def write(path: Path, contents: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
