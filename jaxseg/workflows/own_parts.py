"""Telling the user's Python objects from the settings that a config can hold."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxseg.config import Config
from jaxseg.data.arrays import Arrays
from jaxseg.errors import JaxsegError, refuse
from jaxseg.models.own import require_module
from jaxseg.planning.plan import Plan
from jaxseg.training.setup import OwnParts


def separate(
    config: Config, settings: Mapping[str, Any], optimizer: Any, callbacks: Sequence[Callable[..., object]]
) -> tuple[Config, OwnParts]:
    """`config` overridden by `settings`, with a name in the place of each object."""
    settings = dict(settings)
    objects: dict[str, Any] = {}
    if isinstance(data := settings.get("data"), Arrays):
        objects["data"], settings["data"] = data, str(data)
    elif not isinstance(data, str | os.PathLike | None):
        raise JaxsegError(f"The data are a {type(data).__name__}. Give a path, or jaxseg.Arrays(images, masks).")
    if not isinstance(model := settings.get("model"), str | None):
        require_module(model)
        objects["model"], settings["model"] = model, type(model).__name__
    if callable(loss := settings.get("loss")):
        objects["loss"], settings["loss"] = loss, None
    elif isinstance(loss, str):
        settings["loss"] = (loss,)
    if optimizer is not None:
        if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
            raise JaxsegError(f"The optimizer is {optimizer!r}. Give one of optax's, such as optax.adamw(1e-3).")
        objects["optimizer"] = optimizer
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise JaxsegError("callbacks takes a list of functions, such as [print].")
    refuse(
        f"The {kind} is {settings[kind]!r}. Name it first with jaxseg.register_{kind}, and give that name."
        for kind in ("encoder", "decoder")
        if not isinstance(settings.get(kind), str | None)
    )
    # A saved config needs its objects again, unless a setting now takes their place.
    refuse(
        f"These settings were saved by a run with its own {part}. Give {part}= to jaxseg.train again, in Python."
        for part in config.own or ()
        if part not in objects and settings.get(part) in (None, getattr(config, part, None))
    )
    return config.overridden(**settings | {"own": tuple(objects) or None}), OwnParts(**objects, callbacks=callbacks)


def require_logits(module: Any, plan: Plan, classes: int) -> None:
    """Refuse a module that does not give logits for each pixel, of training's crops and of prediction's windows."""
    name, grid, outputs = type(module).__name__, plan.preprocessing.grid, plan.spec.outputs
    crop = (plan.training.sampling.crop or grid.patch)[-grid.axes :]
    key, allowed = jax.random.key(0), {outputs, classes} if outputs == 1 else {outputs}

    def logits() -> Any:
        window, patch = (jnp.zeros((2, *shape, plan.spec.channels)) for shape in (grid.input_shape, crop))
        answer, variables = module.init_with_output(key, window, train=False)
        return answer, module.apply(variables, patch, train=True, rngs={"params": key}, mutable=True)[0]

    try:
        found = jax.eval_shape(logits)
    except Exception as error:  # whatever the user's code raises, the sizes that it was given are the likely cause
        raise JaxsegError(
            f"{name} fails as module(images, train=...) on images of {grid.input_shape} or crops of {crop}, with "
            f"{plan.spec.channels} channel(s): {error}\nIf it takes one size only, give that as size= and as crop=."
        ) from error
    for answer, shape in zip(found, (grid.input_shape, crop), strict=True):
        given: tuple[int, ...] = getattr(answer, "shape", ())
        if given[:-1] != (2, *shape) or given[-1] not in allowed:
            raise JaxsegError(
                f"{name} gives {given or type(answer).__name__} for {(2, *shape, plan.spec.channels)}, but these "
                f"labels need logits of {(2, *shape, outputs)}."
            )
