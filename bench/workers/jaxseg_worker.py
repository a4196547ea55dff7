"""jaxseg's side of the speed benchmark: the very trainer and predictor that the commands use."""

import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import jaxseg
from bench.workers.layouts import synthetic_batches
from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED, Workload, serve
from jaxseg.data.case import Record
from jaxseg.data.intensity import Scaling
from jaxseg.data.labels import LabelMap
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.store import SliceStore
from jaxseg.models import Architecture
from jaxseg.models.initialise import complete
from jaxseg.runtime import tune_process
from jaxseg.tasks import TASKS, Task
from jaxseg.training.trainer import Samples
from jaxseg.workflows.fit import make_trainer
from jaxseg.workflows.prepare import resolve


def build(model: str, size: int, batch: int, images: int) -> Workload:
    tune_process()
    config = resolve(jaxseg.Config(model=model, size=size, batch_size=batch, learning_rate=1e-4))
    architecture = Architecture.of(model, size=size)
    kind = TASKS[architecture.entry.task]
    preprocessing = Preprocessing(size, (Scaling("8-bit"),) * 3, colour=True)
    task = kind(
        architecture, complete(architecture, {}, 0), preprocessing, LabelMap((0, 1)) if kind.needs_masks else None
    )
    batches = synthetic_batches(model, size, batch, images)
    samples = _stored(task, batches)

    uncached = make_trainer(replace(config, cache_gb=0), task, samples, samples)
    rows = {TRAIN: lambda: uncached.train(1)}
    if kind.needs_masks:
        cached = make_trainer(config, task, samples, samples)
        rows[TRAIN_CACHED] = lambda: cached.train(1)
        rows[PREDICT] = lambda: [task.forward(inputs) for inputs, _ in batches]
    device = jax.local_devices()[0]
    return Workload(
        architecture.counts()["parameters"],
        f"{jaxseg.__version__} on JAX {jax.__version__}",
        "cpu" if device.platform == "cpu" else device.device_kind,
        rows,
        lambda: (device.memory_stats() or {}).get("peak_bytes_in_use"),
    )


def _stored(task: Task, batches: list[tuple[np.ndarray, np.ndarray]]) -> Samples:
    """The images as a real run holds them, so that drawing batches is part of the time."""
    with tempfile.TemporaryDirectory() as folder:
        records = []
        for index, (image, target) in enumerate(pair for batch in batches for pair in zip(*batch, strict=True)):
            image_file, mask_file = Path(folder, f"{index}.png"), Path(folder, f"{index}_mask.png")
            Image.fromarray((255 * image).astype(np.uint8)).save(image_file)
            Image.fromarray(target[..., 0].astype(np.uint8)).save(mask_file)
            records.append(Record(image_file.name, (image_file,), mask_file))
        return Samples(SliceStore.build(records, task.preprocessing, task.labels), task.targets(records))


if __name__ == "__main__":
    serve(build)
