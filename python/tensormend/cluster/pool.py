"""Hands tasks to those nodes of a Ray cluster that have one kind of hardware, one at a time."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tensormend import __version__
from tensormend.cluster import worker
from tensormend.errors import Error, InputError, Status

ATTEMPTS = 3
SECONDS_BETWEEN_LOOKS = 1
SECONDS_TO_ANSWER = 20


@dataclass(eq=False)
class Task:
    label: str
    function: Callable[..., Any]
    # Called when the task starts, so that only the files of running tasks are in memory.
    arguments: Callable[[], tuple[Any, ...]]
    attempts: int = 0
    failed_on: set[str] = field(default_factory=set)


def name_of(device: worker.Json) -> str:
    return f"{device['name']}, {device['cores']} cores"


def live_nodes() -> dict[str, dict[str, float]]:
    """Their resources, by their ids. A node without CPUs, as a head often is, takes no work."""
    nodes = (node for node in ray.nodes() if node["Alive"])
    return {node["NodeID"]: node["Resources"] for node in nodes if node["Resources"].get("CPU")}


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """An error of the work is a result, so that each of Ray's own means a lost task."""
    try:
        return function(*arguments)
    except Error as error:
        return error


class Pool:
    """`wanted` is a part of the hardware's name, and may be empty if there is only one kind."""

    def __init__(
        self, target: str, wanted: str, patience: float, log: Callable[[str], None]
    ) -> None:
        self.target = target
        self.patience = patience
        self.log = log
        self.devices: dict[str, worker.Json | Error] = {}
        self.probes: dict[Any, str] = {}
        self.remote = ray.remote(attempt)
        self.device = self.choose(wanted)

    def start(self, node: str, resources: dict[str, float], *call: Any) -> Any:
        """It takes all of the node's processors, so that Ray puts no other work beside it."""
        return self.remote.options(
            num_cpus=int(resources["CPU"]) or resources["CPU"],
            num_gpus=resources.get("GPU", 0),
            max_retries=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
        ).remote(*call)

    def probe(self, nodes: dict[str, dict[str, float]]) -> None:
        """Asks those for their device that have been neither asked nor heard."""
        for node in nodes.keys() - self.devices.keys() - set(self.probes.values()):
            call = worker.describe, self.target, __version__
            self.probes[self.start(node, nodes[node], *call)] = node

    def learn(self, probe: Any) -> None:
        node = self.probes.pop(probe)
        try:
            self.devices[node] = ray.get(probe)
        except RayError as error:
            self.devices[node] = Error(reason_for(error))
        if isinstance(self.devices[node], Error):
            self.log(f"The node {node[:8]} takes no work: {self.devices[node]}")

    def hear_from_all(self) -> None:
        """A node that other work holds beyond the patience is left to join later."""
        start = time.monotonic()
        hint_at = start + SECONDS_TO_ANSWER
        while self.probes or not self.devices:
            self.probe(live_nodes())
            for ended in wait_for_any(list(self.probes)):
                self.learn(ended)
            now = time.monotonic()
            if self.probes and now > hint_at:
                busy = ", ".join(node[:8] for node in self.probes.values())
                self.log(f"These nodes are busy, and have not answered yet: {busy}")
                hint_at = math.inf
            if now > start + max(self.patience, SECONDS_TO_ANSWER):
                return

    def choose(self, wanted: str) -> worker.Json:
        self.hear_from_all()
        kinds = {name_of(d): d for d in self.devices.values() if not isinstance(d, Error)}
        if not kinds:
            raise Error(f"no node of the cluster can work for the target {self.target}")
        fitting = [name for name in kinds if wanted.lower() in name.lower()]
        if len(fitting) != 1:
            problem = "no node has" if not fitting else "several kinds of hardware fit"
            raise InputError(
                f"{problem} {wanted!r}; --hardware takes a part of one of: {'; '.join(kinds)}"
            )
        return kinds[fitting[0]]

    def suits(self, node: str) -> bool:
        device = self.devices.get(node)
        return isinstance(device, dict) and name_of(device) == name_of(self.device)

    def untried_nodes(self, task: Task) -> set[str]:
        return set(filter(self.suits, live_nodes())) - task.failed_on

    def next_for(self, node: str, waiting: deque[Task]) -> Task | None:
        """A task goes back to a node on which it has failed only if no other is left."""
        for task in waiting:
            if node not in task.failed_on or not self.untried_nodes(task):
                waiting.remove(task)
                return task
        return None

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        """Gives each task with its result or its Error, as they end. Nodes may come and go."""
        waiting = deque(tasks)
        running: dict[Any, tuple[str, Task]] = {}
        last_busy = time.monotonic()
        while waiting or running:
            busy = {node for node, _ in running.values()}
            idle = {node: has for node, has in live_nodes().items() if node not in busy}
            self.probe(idle)
            for node in filter(self.suits, idle):
                if not (task := self.next_for(node, waiting)):
                    continue
                task.attempts += 1
                try:
                    call = task.function, *task.arguments()
                except Error as error:
                    yield task, error
                else:
                    running[self.start(node, idle[node], *call)] = node, task

            if running:
                last_busy = time.monotonic()
            elif waiting and time.monotonic() - last_busy > self.patience:
                raise Error(f"no node with {name_of(self.device)} is left; run this again to go on")
            for ended in wait_for_any([*running, *self.probes]):
                last_busy = time.monotonic()
                if ended in self.probes:
                    self.learn(ended)
                    continue
                node, task = running.pop(ended)
                outcome, again = self.settle(ended, node, task)
                if again and task.attempts < ATTEMPTS:
                    self.log(f"{task.label}, which will run again, ended on {node[:8]}: {outcome}")
                    waiting.append(task)
                else:
                    yield task, outcome

    def settle(self, ended: Any, node: str, task: Task) -> tuple[Any, bool]:
        """A task's result or Error, and whether another attempt may end better."""
        try:
            outcome = ray.get(ended)
        except RayError as error:
            # Ray lists a dead node as alive for a while, so it must answer anew to get work.
            del self.devices[node]
            return Error(f"its worker was lost: {reason_for(error)}"), True
        # A full disk or a missing compiler is the node's fault, and bad input is not.
        if not isinstance(outcome, Error) or outcome.status != Status.FAILURE:
            return outcome, False
        task.failed_on.add(node)
        return outcome, bool(self.untried_nodes(task))


def wait_for_any(calls: list[Any]) -> list[Any]:
    if not calls:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        return []
    return list(ray.wait(calls, timeout=SECONDS_BETWEEN_LOOKS)[0])


def reason_for(error: RayError) -> str:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return str(cause).strip().partition("\n")[0]
