"""A model's first variables: given ones where there are any, random ones elsewhere."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.interpreters.partial_eval import dce_jaxpr
from jax.typing import DTypeLike

from jaxseg.errors import JaxsegError
from jaxseg.models.architecture import Architecture
from jaxseg.models.base import Model, Variables, merge
from jaxseg.pretrained import SOURCES, load_encoder


def init_model(
    name: str,
    *,
    weights: str | Path | None = None,
    seed: int = 0,
    dtype: DTypeLike = jnp.float32,
    **settings: Any,
) -> tuple[Model, Variables]:
    """A named model and its variables, ready to train.

    Args:
        weights: the encoder's: "imagenet", "none" or a file. By default, the model's recipe decides.
        **settings: as for `create_model`.
    """
    architecture = Architecture.of(name, **settings)
    architecture, given = with_pretrained(architecture, weights or architecture.entry.recipe["weights"])
    return architecture.build(dtype), complete(architecture, given, seed)


def with_pretrained(architecture: Architecture, weights: str | Path) -> tuple[Architecture, Variables]:
    """The pretrained encoder's variables, and the architecture with the input scaling that they expect."""
    if weights == "none":
        return architecture, {}
    for part, scope in zip(architecture.entry.parts, architecture.build().encoders, strict=True):
        if part.name in SOURCES:
            variables, normalisation = load_encoder(part.name, weights, channels=architecture.channels)
            stages = {f"stage{index + 1}" for index in range(len(part.make().strides))}
            given = {
                collection: {scope: {stage: tree[stage] for stage in stages & tree.keys()}}
                for collection, tree in variables.items()
                if tree
            }
            return replace(architecture, normalisations={part.name: normalisation}), given
    raise JaxsegError(f"{architecture.name} has no pretrained encoder. Use --weights none, or an earlier run.")


def with_earlier(
    architecture: Architecture, earlier: Architecture, variables: Variables, *, same_classes: bool
) -> tuple[Architecture, Variables]:
    """What an earlier run can hand on: its encoders, and all the rest if it is this model for these classes."""
    if _encoders(earlier) != _encoders(architecture):
        raise JaxsegError(
            f"The weights are of {earlier.name} with {earlier.channels} channel(s), whose encoders are not those "
            f"of {architecture.name} with {architecture.channels}. Start from a run with the same encoders."
        )
    scopes = dict(zip(earlier.build().encoders, architecture.build().encoders, strict=True))
    flat = flatten_dict(variables)
    given = unflatten_dict(
        {(path[0], scopes[path[1]], *path[2:]): value for path, value in flat.items() if path[1] in scopes}
    )
    fits = earlier.size == architecture.size or architecture.entry.task != "reconstruction"
    whole = earlier.name == architecture.name and same_classes and fits
    return replace(architecture, normalisations=earlier.normalisations), variables if whole else given


def complete(architecture: Architecture, given: Variables, seed: int) -> Variables:
    """`given`, with everything it lacks drawn at random."""
    model, known = architecture.build(), flatten_dict(given)

    def draw(key: jax.Array) -> Variables:
        flat = flatten_dict(model.init(key, jnp.asarray(architecture.blank)))
        return unflatten_dict({path: value for path, value in flat.items() if path not in known})

    # Step by step, each shape's sampler compiles once. One program for them all takes minutes on a deep net.
    key = jax.random.key(seed)
    program, shapes = jax.make_jaxpr(draw, return_shape=True)(key)
    needed, _ = dce_jaxpr(program.jaxpr, [True] * len(program.out_avals), instantiate=True)
    drawn = jax.core.eval_jaxpr(needed, program.consts, key)
    return merge(jax.tree.unflatten(jax.tree.structure(shapes), drawn), given)


def _encoders(architecture: Architecture) -> tuple[int, list[Any]]:
    return architecture.channels, [part.make() for part in architecture.entry.parts]
