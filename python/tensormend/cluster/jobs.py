"""One folder of measurement jobs, spread over a pool. docs/formats.md has the files' form."""

import json
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tensormend.cluster import files, worker
from tensormend.cluster.pool import Pool, Task
from tensormend.cluster.worker import Json
from tensormend.errors import Error, InputError

VERSION = 1
IDENTITY = ("kind", "subject", "build")
JOB_KEYS = {*IDENTITY, "label", "plans", "inputs", "outputs"}
RESULT_KEYS = {*IDENTITY, "numbers", "failure"}


def read_json(path: Path, keys: set[str], entries: str, entry_keys: set[str]) -> Json:
    text = files.read(path)
    problem = "is damaged, or is not Tensormend's"
    with suppress(ValueError, KeyError, TypeError):
        contents = dict(json.loads(text))
        if contents["version"] > VERSION:
            problem = f"has version {contents['version']}, which needs a later release"
        elif keys <= contents.keys() and all(entry_keys <= set(e) for e in contents[entries]):
            return contents
    raise InputError(f"{path} {problem}")


def read_jobs(folder: Path) -> Json:
    return read_json(folder / "jobs.json", {"target", "series"}, "jobs", JOB_KEYS)


def read_results(folder: Path) -> Json | None:
    path = folder / "results.json"
    return read_json(path, {"device"}, "results", RESULT_KEYS) if path.exists() else None


def key_of(entry: Json) -> str:
    """The same for a job and its result."""
    return json.dumps([entry[key] for key in IDENTITY], sort_keys=True)


def result_of(job: Json, numbers: str = "", failure: str = "") -> Json:
    identity = {key: job[key] for key in IDENTITY}
    return identity | {"numbers": numbers, "failure": failure}


def announce(folder: Path, pool: Pool) -> None:
    """Starts a folder with a round of no jobs, whose results name the pool's device."""
    series = {"high": secrets.randbits(64), "low": secrets.randbits(64)}
    listed = {"version": VERSION, "target": pool.target, "series": series, "jobs": []}
    folder.mkdir(parents=True, exist_ok=True)
    files.write(folder / "jobs.json", json.dumps(listed).encode())
    measure(folder, pool)


def measure(folder: Path, pool: Pool) -> list[str]:
    """Does what `tensormend-run measure` does, and returns a line for each job that has failed."""
    listed = read_jobs(folder)
    earlier = read_results(folder) or {"results": []}
    results = {key_of(result): result for result in earlier["results"] if not result["failure"]}

    def save() -> None:
        head = {"version": VERSION, "series": listed["series"], "device": pool.device}
        text = json.dumps(head | {"results": list(results.values())})
        files.write(folder / "results.json", text.encode())

    def arguments_for(job: Json) -> tuple[Any, ...]:
        names = job["plans"] + job["inputs"] + job["outputs"]
        return listed | {"jobs": [job]}, {name: files.read_within(folder, name) for name in names}

    rounds = [job for job in listed["jobs"] if job["kind"] == "round"]
    open_jobs = [job for job in listed["jobs"] if job not in rounds and key_of(job) not in results]
    tasks = [
        Task(f"{job['kind']} of {job['label']}", worker.measure, partial(arguments_for, job))
        for job in open_jobs
    ]
    job_of = dict(zip(tasks, open_jobs, strict=True))
    failures = []
    for task, outcome in pool.run(tasks):
        job = job_of[task]
        failed = isinstance(outcome, Error)
        result = result_of(job, failure=str(outcome)) if failed else outcome["results"][0]
        results[key_of(job)] = result
        if result["failure"]:
            failures.append(f"{task.label}: {result['failure']}")
        save()

    counts = 2 * len(failures) < len(listed["jobs"])
    for job in rounds:
        verdict = (str(len(failures)), "") if counts else ("", "most of its jobs have failed")
        results[key_of(job)] = result_of(job, *verdict)
    save()
    if total := len(listed["jobs"]):
        pool.log(f"{total - len(failures)} of {total} jobs are done on {pool.device['name']}.")
    return failures
