"""A worker without a framework. Arguments: a diary to note its calls in, a name, parameters, a device."""

import os
import sys
import time
from functools import partial
from pathlib import Path

from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED, Workload, serve


def build(job):
    diary, name, parameters, device = sys.argv[1:]

    def note(event):
        with Path(diary).open("a") as file:
            print(name, event, file=file)

    def run(row):
        os.write(1, b"noise from a C library\n")
        if name == "broken":
            raise MemoryError("out of luck")
        time.sleep((60 if name == "slow" else 0.01) if row == TRAIN else 0)
        note(row)

    note(f"build {job.title} arenas={os.environ['MALLOC_ARENA_MAX']}")
    rows = [TRAIN, TRAIN_CACHED, PREDICT] if name == "jaxseg" else [TRAIN, PREDICT]
    return Workload((int(parameters), 1), "1.0", device, {row: partial(run, row) for row in rows})


if __name__ == "__main__":
    serve(build)
