"""Timing one model in several frameworks: a process each, taking turns."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED, Job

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
    # Compilation is timed, so none may find its programs ready.
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1",
}
TIME_LIMIT, FAILED = "time limit", "failed"


class BenchError(Exception):
    """A measurement failed, or would not be a fair one."""


@dataclass
class Measurement:
    """One framework on one model. Memory is the most that the worker had used by the end of each row."""

    counts: list[int] | None = None
    version: str | None = None
    device: str | None = None
    seconds: dict[str, list[float]] = field(default_factory=dict)  # each row's first call, then one a round
    peak_bytes: dict[str, int] = field(default_factory=dict)
    device_peak_bytes: dict[str, int | None] = field(default_factory=dict)
    stopped: str | None = None  # TIME_LIMIT or FAILED
    log: str | None = None  # of a failure


@dataclass
class Worker:
    process: subprocess.Popen[str]
    log: IO[str]
    seconds_left: float
    result: Measurement = field(default_factory=Measurement)

    def build(self, job: Job) -> None:
        if built := self._ask(**asdict(job)):
            seconds: dict[str, list[float]] = {row: [] for row in built.pop("rows")}
            self.result = Measurement(**built, seconds=seconds)

    def call(self, row: str) -> None:
        if not self.result.stopped and (reply := self._ask(row=row)):
            self.result.seconds[row].append(reply["seconds"])
            self.result.peak_bytes[row] = reply["peak_bytes"]
            self.result.device_peak_bytes[row] = reply["device_peak_bytes"]

    def kill(self) -> None:
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            self.process.kill()

    def _ask(self, **request: object) -> dict[str, Any] | None:
        """The reply, or None with the reason in `result`."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # a dead worker is reported below, with its log
            os.write(self.process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        start = time.monotonic()
        ready, _, _ = select.select([self.process.stdout], [], [], max(self.seconds_left, 0))
        self.seconds_left -= time.monotonic() - start
        if not ready:
            self.kill()
            self.result.stopped = TIME_LIMIT
        elif reply := self.process.stdout.readline():
            return json.loads(reply)
        else:
            status = self.process.wait()
            self.log.seek(0)
            self.result.stopped, self.result.log = FAILED, f"{self.log.read()[-4000:]}Exit status {status}"
        return None


@contextmanager
def started(command: Sequence[str], limit: float) -> Iterator[Worker]:
    pipe, environment = subprocess.PIPE, os.environ | ENVIRONMENT
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, cwd=ROOT, env=environment) as process,
    ):
        worker = Worker(process, log, limit)
        try:
            yield worker
        finally:
            worker.kill()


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


def measure(job: Job, commands: Mapping[str, Sequence[str]], rounds: int, limit: float) -> dict[str, Measurement]:
    """Call each row once, then `rounds` times more, with a different framework leading each round.

    A worker that fails, or works for more than `limit` seconds in all, drops out and keeps what it has measured.
    """
    with ExitStack() as stack:
        workers = {}
        for name, command in commands.items():
            workers[name] = stack.enter_context(started(command, limit))
            workers[name].build(job)
        results = {name: worker.result for name, worker in workers.items()}
        _require_alike(job, {name: result for name, result in results.items() if result.counts})
        for row in (PREDICT, TRAIN, TRAIN_CACHED):  # by growing memory, so that each peak is its row's
            able = deque(worker for worker in workers.values() if row in worker.result.seconds)
            for _ in range(1 + rounds):
                for worker in able:
                    worker.call(row)
                able.rotate(-1)
    return results


def _require_alike(job: Job, results: Mapping[str, Measurement]) -> None:
    if len({str(result.counts) for result in results.values()}) > 1:
        counts = ", ".join(f"{name} {result.counts}" for name, result in results.items())
        raise BenchError(f"{job.model} is not the same model everywhere. All and trainable parameters: {counts}.")
    if len({result.device == "cpu" for result in results.values()}) > 1:
        devices = ", ".join(f"{name} on {result.device}" for name, result in results.items())
        raise BenchError(f"The devices differ: {devices}. Install GPU builds, or choose --frameworks.")
