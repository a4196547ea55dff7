"""The trainer that a run's settings describe."""

from dataclasses import replace

import optax

from jaxseg.config import Config
from jaxseg.tasks import Segmentation, Task
from jaxseg.tasks.decision import AXES
from jaxseg.training.augment import Augmentation
from jaxseg.training.samples import Samples
from jaxseg.training.trainer import Trainer


def make_trainer(config: Config, task: Task, train: Samples, val: Samples, kind: type[Trainer] = Trainer) -> Trainer:
    assert config.learning_rate is not None and config.batch_size is not None
    if isinstance(task, Segmentation) and config.loss:
        task = replace(task, loss=config.loss)
    augment = Augmentation(
        config.crop,
        flips=tuple(map(AXES.index, config.flips or ())),
        fixed=tuple(index for index, rule in enumerate(task.preprocessing.scalings) if rule.kind in ("ct", "window")),
    )
    return kind(
        task.model,
        task.variables,
        task.measure,
        optax.adam(config.learning_rate, config.beta1, config.beta2, config.epsilon),
        train,
        val,
        batch_size=config.batch_size,
        seed=config.seed,
        epoch_steps=config.epoch_steps,
        foreground=config.foreground,
        augment=augment.scaled(config.augment) if config.augment else None,
        cache_bytes=None if config.cache_gb is None else config.cache_gb * 1e9,
    )
