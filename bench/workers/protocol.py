"""How the speed harness talks to a worker: one line of JSON each way.

A worker is a module that calls `serve(build)`. It reads a `Job`, builds it and describes what it built.
Then it times one row per request and sleeps on its standard input in between, so nothing compiles twice.
Only the standard library is used, because each worker runs in its own framework's environment.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

TRAIN, TRAIN_CACHED, PREDICT = "train", "train_cached", "predict"


@dataclass(frozen=True)
class Job:
    """What to build. A timed call is `steps` batches. `cached` asks for a row with the feature cache too."""

    model: str
    height: int
    width: int
    batch: int
    steps: int
    cached: bool = False
    depth: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.depth,) * (self.depth > 1) + (self.height, self.width)

    @property
    def images(self) -> int:
        return self.steps * self.batch

    @property
    def title(self) -> str:
        return f"{self.model} {'x'.join(map(str, self.shape))} batch {self.batch}"


@dataclass(frozen=True)
class Workload:
    """What `build` returns.

    Attributes:
        counts: of all parameters and of the trainable ones. As in Keras, the first includes batch-norm
            statistics and layers that are never computed. None for an exported model.
        version: the framework's, with any setting that matters for speed.
        device: "cpu", or the accelerator's name.
        rows: some of PREDICT, TRAIN and TRAIN_CACHED. Each takes all the images once from host memory and
            returns only when the device has finished; PREDICT brings the probabilities back to the host.
            The first call is reported apart, so compile and fill caches there, not in `build`.
        device_peak_bytes: the most accelerator memory used so far.
    """

    counts: tuple[int, int] | None
    version: str
    device: str
    rows: Mapping[str, Callable[[], object]]
    device_peak_bytes: Callable[[], int | None] = lambda: None


def peak_bytes() -> int:
    """The most resident memory this process has used."""
    if sys.platform == "linux":  # where getrusage starts from the parent's peak
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def serve(build: Callable[[Job], Workload]) -> None:
    """Answer the harness until it closes standard input."""
    # Frameworks print, from C too: keep the real standard output for replies and send the rest to the log.
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)

        def reply(**fields: object) -> None:
            print(json.dumps(fields), file=replies, flush=True)

        work = build(Job(**json.loads(sys.stdin.readline())))
        reply(counts=work.counts, version=work.version, device=work.device, rows=list(work.rows))
        for line in sys.stdin:
            run = work.rows[json.loads(line)["row"]]
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
            reply(seconds=seconds, peak_bytes=peak_bytes(), device_peak_bytes=work.device_peak_bytes())
