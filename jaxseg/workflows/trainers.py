"""The trainer that a run's settings describe."""

from dataclasses import replace

import optax
from flax.traverse_util import path_aware_map

from jaxseg.config import Config
from jaxseg.models import Model, Variables
from jaxseg.tasks import Segmentation, Task
from jaxseg.tasks.decision import AXES
from jaxseg.training.augment import Augmentation
from jaxseg.training.samples import Samples
from jaxseg.training.trainer import Trainer


def make_trainer(config: Config, task: Task, train: Samples, val: Samples, kind: type[Trainer] = Trainer) -> Trainer:
    assert config.batch_size is not None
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
        optimiser(config, task.model),
        train,
        val,
        batch_size=config.batch_size,
        seed=config.seed,
        epoch_steps=config.epoch_steps,
        foreground=config.foreground,
        augment=augment.scaled(config.augment) if config.augment else None,
        cache_bytes=None if config.cache_gb is None else config.cache_gb * 1e9,
    )


def optimiser(config: Config, model: Model) -> optax.GradientTransformation:
    assert config.learning_rate is not None and config.beta2 is not None
    adam = optax.adam(config.learning_rate, config.beta1, config.beta2, config.epsilon)

    def encoder_kernels(params: Variables) -> optax.Params:
        return path_aware_map(lambda path, value: path[0] in model.encoders and value.ndim > 1, params)

    if config.encoder_rate is None:
        return adam
    return optax.chain(adam, optax.masked(optax.scale(config.encoder_rate), encoder_kernels))
