"""jaxseg's side of the speed benchmark: the very trainer and predictor that the commands use."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import jax
import numpy as np

import jaxseg
from bench.workers import layouts
from bench.workers.protocol import PREDICT, TRAIN, TRAIN_CACHED, Job, Workload, serve
from bench.workers.untrained import untrained
from jaxseg.data.case import Record
from jaxseg.models.spec import count
from jaxseg.runtime.xla import tune_process
from jaxseg.training.objectives import objective_for
from jaxseg.training.sampler import Sampling
from jaxseg.training.schedule import Length
from jaxseg.training.setup import Adam, OwnParts, TrainingPlan, make_trainer
from jaxseg.training.store import SliceStore


def build(job: Job) -> Workload:
    tune_process()
    device, task = jax.local_devices()[0], untrained(job.model, job.height)
    grid = replace(task.preprocessing.grid, patch=(job.depth, job.height, job.width))
    task, segments = replace(task, preprocessing=replace(task.preprocessing, grid=grid)), task.labels is not None
    # Every model trains as the peers do, by paper A's recipe: Adam on the plain loss, with no augmentation.
    plan = TrainingPlan(Sampling(job.batch), Length(), Adam(layouts.LEARNING_RATE))

    batches = layouts.synthetic_batches(job, task.spec.channels, segments)
    images, masks = map(np.concatenate, zip(*batches, strict=True))
    store = SliceStore(io.BytesIO(), [])  # in memory, as the peers' are
    for image, mask in zip(images, masks, strict=True):
        slices = zip(image, mask, strict=True) if job.depth > 1 else [(image, mask if segments else None)]
        store.index.append([store.append(*one) for one in slices])
    records = [Record(str(index), (), label=str(index % layouts.CLASSES)) for index in range(job.images)]
    part = store, objective_for(task, plan.loss).targets(records)

    def epoch(cache_bytes: float | None) -> Callable[[], object]:
        trainer = cache(lambda: make_trainer(replace(plan, cache_bytes=cache_bytes), task, OwnParts(), part, part))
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
