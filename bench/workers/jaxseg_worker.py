"""jaxseg's side of the speed benchmark: the very trainer and predictor that the commands use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import jax
import numpy as np

import jaxseg
from bench.workers import layouts
from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED, Job, Workload, serve
from bench.workers.untrained import untrained
from jaxseg.data.case import Record
from jaxseg.models.architecture import count
from jaxseg.runtime.xla import tune_process
from jaxseg.training.samples import Samples
from jaxseg.workflows.prepare import resolve
from jaxseg.workflows.trainers import make_trainer


@dataclass(frozen=True)
class HeldSlices:
    """Stands in for `SliceStore`: slices in memory, as the peers get them, and of any shape."""

    images: np.ndarray
    masks: np.ndarray | None
    fixed = True

    def __len__(self) -> int:
        return len(self.images)

    @property
    def owners(self) -> np.ndarray:
        return np.arange(len(self))

    def batch(self, indices: np.ndarray, _: object, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
        return self.images[indices[rows]], None if self.masks is None else self.masks[indices[rows]]


def build(job: Job) -> Workload:
    tune_process()
    device, task = jax.local_devices()[0], untrained(job.model, job.height)
    settings = {"size": job.height, "batch_size": job.batch, "learning_rate": layouts.LEARNING_RATE}
    # Every model trains as the peers do, by paper A's recipe: Adam on the plain loss, with no augmentation.
    config = resolve(jaxseg.Config(model="unet_vgg16", **settings))

    batches = layouts.synthetic_batches(job, task.architecture.channels, task.needs_masks)
    images, targets = map(np.concatenate, zip(*batches, strict=True))
    records = [Record(str(index), (), label=str(index % layouts.CLASSES)) for index in range(job.images)]
    samples = Samples(HeldSlices(images, targets if task.needs_masks else None), task.targets(records))

    def epoch(cache_gb: float | None) -> Callable[[], object]:
        trainer = cache(lambda: make_trainer(replace(config, cache_gb=cache_gb), task, samples, samples))
        return lambda: trainer().train(1)

    rows = {PREDICT: lambda: [task.forward(inputs) for inputs, _ in batches], TRAIN: epoch(0)}
    return Workload(
        counts=(count(task.variables), count(task.model.partition(task.variables)[0]["params"])),
        version=f"jaxseg {jaxseg.__version__} on JAX {jax.__version__}, {task.precision}",
        device="cpu" if device.platform == "cpu" else device.device_kind,
        rows=rows | ({TRAIN_CACHED: epoch(None)} if job.cached else {}),
        device_peak_bytes=lambda: (device.memory_stats() or {}).get("peak_bytes_in_use"),
    )


if __name__ == "__main__":
    serve(build)
