"""onnxruntime's side of the speed benchmark: prediction on a CPU, with the file that `jaxseg export` writes."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from bench.workers import layouts
from bench.workers.protocol import PREDICT, Job, Workload, serve


def build(job: Job) -> Workload:
    with tempfile.TemporaryDirectory() as folder:  # in another process, whose memory does not count
        file = Path(folder, "model.onnx")
        subprocess.run([sys.executable, "-m", "bench.workers.untrained", job.model, str(job.height), file], check=True)
        exported = [file.read_bytes()]
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    if hasattr(os, "sched_getaffinity"):  # it would start a thread for each of the host's cores
        options.intra_op_num_threads = len(os.sched_getaffinity(0))

    @cache
    def session() -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(exported.pop(), options, ["CPUExecutionProvider"])

    @cache
    def feeds() -> list[dict[str, np.ndarray]]:
        (source,) = session().get_inputs()
        return [{source.name: images} for images, _ in layouts.synthetic_batches(job, source.shape[-1], False)]

    rows = {PREDICT: lambda: [session().run(None, feed) for feed in feeds()]}
    return Workload(None, f"onnxruntime {onnxruntime.__version__}", "cpu", rows)


if __name__ == "__main__":
    serve(build)
