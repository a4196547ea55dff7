"""Timing one model in several frameworks: a process each, taking turns."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from bench.workers.protocol import Job

ROOT = Path(__file__).parent.parent
JAXSEG = (sys.executable, "-m", "jaxseg")
ENVIRONMENT = {
    # glibc keeps freed pages. Otherwise every framework spends much of its time on page faults.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages for all, as jaxseg gives itself
    # The workers share one GPU, so none may reserve it whole.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "KERAS_BACKEND": "tensorflow",
}


class BenchError(Exception):
    """A measurement failed, or would not be a fair one."""


@dataclass
class Measurement:
    """One framework on one model. `seconds` has each row's first call, then one time a round."""

    parameters: int
    version: str
    device: str
    seconds: dict[str, list[float]] = field(default_factory=dict)
    peak_bytes: int = 0
    device_peak_bytes: int | None = None


@dataclass(frozen=True)
class Worker:
    name: str
    process: subprocess.Popen[str]
    log: IO[str]

    def ask(self, **request: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # a dead worker is reported below, with its log
            os.write(self.process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        status = self.process.wait()
        self.log.seek(0)
        raise BenchError(f"The {self.name} worker ended with status {status}:\n{self.log.read()[-4000:]}")


@contextmanager
def started(name: str, command: Sequence[str]) -> Iterator[Worker]:
    pipe, environment = subprocess.PIPE, os.environ | ENVIRONMENT
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, cwd=ROOT, env=environment) as process,
    ):
        try:
            yield Worker(name, process, log)
        except BaseException:
            process.kill()
            raise


def wall_seconds(command: Sequence[object], environment: Mapping[str, str], *, status: int = 0) -> float:
    """Time a process from start to exit. It must end with `status`."""
    words, start = list(map(str, command)), time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, cwd=ROOT, env={**os.environ, **environment})
    if done.returncode != status:
        raise BenchError(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr[-4000:]}")
    return time.perf_counter() - start


def is_installed(python: str, modules: Sequence[str]) -> bool:
    """Whether that interpreter finds the modules. Nothing is imported, so a broken install fails later."""
    script = "import importlib.util, sys; print(all(map(importlib.util.find_spec, sys.argv[1:])))"
    return subprocess.check_output([python, "-c", script, *modules], text=True, cwd=ROOT).strip() == "True"


def measure(job: Job, commands: Mapping[str, Sequence[str]], rounds: int) -> dict[str, Measurement]:
    """Call each row once, then `rounds` times more, with a different framework leading each round."""
    with ExitStack() as stack:
        workers, results = {}, {}
        for name, command in commands.items():
            workers[name] = stack.enter_context(started(name, command))
            built = workers[name].ask(**asdict(job))
            seconds: dict[str, list[float]] = {row: [] for row in built.pop("rows")}
            results[name] = Measurement(**built, seconds=seconds)
        _require_alike(job, results)

        rows = dict.fromkeys(row for result in results.values() for row in result.seconds)
        for turn in range(1 + rounds):
            for row in rows:
                for name in _rotated([name for name in results if row in results[name].seconds], turn):
                    reply, result = workers[name].ask(row=row), results[name]
                    result.seconds[row].append(reply["seconds"])
                    result.peak_bytes, result.device_peak_bytes = (
                        reply["peak_bytes"],
                        reply["device_peak_bytes"],
                    )
    return results


def _rotated(names: list[str], turn: int) -> list[str]:
    first = turn % len(names)
    return names[first:] + names[:first]


def _require_alike(job: Job, results: Mapping[str, Measurement]) -> None:
    if len({result.parameters for result in results.values()}) > 1:
        counts = ", ".join(f"{name} {result.parameters:,}" for name, result in results.items())
        raise BenchError(f"{job.model} is not the same model everywhere. Parameters: {counts}.")
    if len({result.device == "cpu" for result in results.values()}) > 1:
        devices = ", ".join(f"{name} on {result.device}" for name, result in results.items())
        raise BenchError(f"The devices differ: {devices}. Install GPU builds, or choose --frameworks.")
