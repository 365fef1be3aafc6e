"""`optimize` and `compile` on a pool: a model for each node, or the jobs of one model for all."""

import hashlib
import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from os.path import samestat
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from tensormend.cluster import files, jobs, worker
from tensormend.cluster.pool import Pool, Task
from tensormend.errors import Error, InputError, Status, UndecidedError
from tensormend.models import external_files, load
from tensormend.options import as_argument
from tensormend.programs import call

MOST_ROUNDS = 20


@dataclass
class Search:
    command: str
    flags: list[str]
    rules: list[Path]
    inputs: list[str]  # as NAME=FILE.npy or FEED.npz
    cache: Path | None
    hardware: str

    def cache_flags(self) -> list[str]:
        return [f"--cache={self.cache}"] if self.cache else []

    def database(self) -> Path:
        """The driver's own, which is made if need be."""
        if self.cache:
            self.cache.mkdir(parents=True, exist_ok=True)
        printed = call(["cache", "info", "--json", *self.cache_flags()]).stdout
        return Path(json.loads(printed)["file"])

    def attachments(self) -> Iterator[tuple[str, Path]]:
        """The start of each option that names a file, and that file."""
        for file in self.rules:
            yield "--rules=", file
        for entry in self.inputs:
            if entry.endswith(".npz") and ("=" not in entry or Path(entry).is_file()):
                yield "--input=", Path(entry)
            else:
                name, data = name_and_file(entry)
                yield f"--input={name}=", data


def name_and_file(entry: str) -> tuple[str, Path]:
    """In NAME=FILE both may hold a `=`, so the name ends at the first one that a file follows."""
    splits = [(entry[:i], Path(entry[i + 1 :])) for i, c in enumerate(entry) if c == "=" and i > 0]
    if not splits:
        raise InputError(
            f"--input takes a name and a file, as in x=data.npy, or an .npz, not {entry!r}"
        )
    return next((split for split in splits if split[1].is_file()), splits[0])


def snapshot(database: Path) -> bytes:
    """A copy that is whole, even while another process writes."""
    with tempfile.TemporaryDirectory(prefix="tensormend") as folder:
        copy = Path(folder, worker.DATABASE)
        with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        return copy.read_bytes()


def output_name(model: Path, search: Search) -> str:
    return model.name if search.command == "optimize" else f"{model.stem}.plan"


def report_name(model: Path) -> str:
    return f"{model.stem}.json"


def request_for(model: Path, search: Search) -> tuple[list[str], worker.Files]:
    """A worker's command for a model, and each file that it reads, but for the database."""
    sent = {f"in/{model.name}": files.read(model)}
    try:
        for name in external_files(load(model, with_data=False)):
            sent[f"in/{name}"] = files.read_within(model.parent, name)
    except DecodeError as error:
        raise InputError("it is no ONNX model") from error
    words = [search.command, f"in/{model.name}", f"out/{output_name(model, search)}", *search.flags]
    for number, (option, file) in enumerate(search.attachments()):
        sent[f"{number}/{file.name}"] = files.read(file)
        words.append(f"{option}{number}/{file.name}")
    return [*words, "--cache=cache", f"--report=out/{report_name(model)}", "--quiet"], sent


def digests_of(contents: worker.Files) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}


def origin_of(search: Search, words: list[str], sent: worker.Files) -> worker.Json:
    return {"hardware": search.hardware, "command": words, "read": digests_of(sent)}


def is_done(model: Path, output: Path, search: Search) -> bool:
    """Whether its result is whole, and came from the same files and options."""
    try:
        stated = json.loads((output / report_name(model)).read_bytes())["origin"]
        written = digests_of({name: files.read_within(output, name) for name in stated["written"]})
        return bool(stated == origin_of(search, *request_for(model, search)) | {"written": written})
    except (OSError, ValueError, KeyError, TypeError):
        return False


def models_to_do(source: Path, output: Path, search: Search) -> list[Path]:
    models = sorted(path for path in source.glob("*.onnx") if not path.is_dir())
    if not models:
        raise InputError(f"{source} is no folder with .onnx files")
    for _, file in search.attachments():
        files.read(file)  # One that is missing would fail each model.
    output.mkdir(parents=True, exist_ok=True)
    if output.samefile(source):
        raise InputError("the results need a folder of their own")
    return [model for model in models if not is_done(model, output, search)]


def keep(outputs: worker.Files, report_file: Path, origin: worker.Json) -> worker.Json:
    """Writes a model's files beside its report, and returns that."""
    report: worker.Json = json.loads(outputs.pop(report_file.name))
    report["origin"] = origin | {"written": digests_of(outputs)}
    for name, contents in outputs.items():
        files.write(report_file.with_name(name), contents)
    files.write(report_file, json.dumps(report, indent=2).encode())
    return report


def spread_models(models: list[Path], output: Path, search: Search, pool: Pool) -> list[str]:
    """Returns a line for each model that has failed."""
    origins: dict[str, worker.Json] = {}

    def arguments_for(model: Path) -> tuple[Any, ...]:
        words, sent = request_for(model, search)
        origins[model.name] = origin_of(search, words, sent)
        return words, sent | {f"cache/{worker.DATABASE}": snapshot(search.database())}

    failures = []
    tasks = [Task(model.name, worker.search, partial(arguments_for, model)) for model in models]
    for task, outcome in pool.run(tasks):
        if isinstance(outcome, Error):
            failures.append(f"{task.label}: {outcome}")
            continue
        outputs, database = outcome
        report = keep(outputs, output / report_name(Path(task.label)), origins[task.label])
        pool.log(f"{task.label}: {report['speedup']:.2f}x")
        try:
            with worker.unpacked({worker.DATABASE: database}) as folder:
                call(["cache", "merge", str(folder), *search.cache_flags()])
        except (Error, OSError) as error:
            failures.append(f"{task.label} is written, but its measurements are not kept: {error}")
    return failures


def compile_in_rounds(model: Path, plan: Path, folder: Path, search: Search, pool: Pool) -> None:
    """The search runs here, and the pool measures each round's jobs in `folder`."""
    attached = [f"{option}{file}" for option, file in search.attachments()]
    flags = [*search.flags, *attached, *search.cache_flags(), f"--export-jobs={folder}"]
    listing = folder / "jobs.json"
    if not listing.exists():
        jobs.announce(folder, pool)
    for _ in range(MOST_ROUNDS):
        command = ["compile", as_argument(model), as_argument(plan), *flags]
        last_round = listing.stat()
        result = call(command, accept=(Status.DONE, Status.UNDECIDED))
        if result.returncode == Status.DONE:
            pool.log(result.stdout.rstrip())
            return
        # A run that waits replaces the list of jobs. One that stops at a rule does not.
        if samestat(last_round, listing.stat()):
            raise UndecidedError(result.stderr.strip())
        for failure in jobs.measure(folder, pool):
            pool.log(failure)
    raise Error(f"there is no plan after {MOST_ROUNDS} rounds, since jobs keep failing")
