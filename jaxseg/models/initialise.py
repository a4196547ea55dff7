"""A model's first variables: given ones where there are any, random ones elsewhere."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.interpreters.partial_eval import dce_jaxpr
from jax.typing import DTypeLike

from jaxseg.errors import JaxsegError
from jaxseg.models.base import Model, Variables, merge
from jaxseg.models.catalogue import DEFAULT, model_spec, preset
from jaxseg.models.draws import evaluate
from jaxseg.models.spec import ModelSpec
from jaxseg.pretrained import SOURCES, load_encoder


def init_model(
    name: str = DEFAULT,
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
    spec = model_spec(name, **settings)
    spec, given = with_pretrained(spec, weights or replace(preset(name), spec=spec).weights)
    return spec.build(dtype), complete(spec, given, seed)


def with_pretrained(spec: ModelSpec, weights: str | Path) -> tuple[ModelSpec, Variables]:
    """The pretrained encoder's variables, and the spec with the input scaling that they expect."""
    if weights == "none":
        return spec, {}
    for part, scope in zip(spec.encoders, spec.build().encoders, strict=True):
        if part.name in SOURCES:
            variables, normalisation = load_encoder(part.name, weights, channels=spec.channels)
            stages = {f"stage{index + 1}" for index in range(len(part.encoder().strides))}
            given = {
                collection: {scope: {stage: tree[stage] for stage in stages & tree.keys()}}
                for collection, tree in variables.items()
                if tree
            }
            return replace(spec, normalisations={part.name: normalisation}), given
    raise JaxsegError(f"{spec.name} has no pretrained encoder. Use --weights none, or an earlier run.")


def with_earlier(
    spec: ModelSpec, earlier: ModelSpec, variables: Variables, *, same_classes: bool
) -> tuple[ModelSpec, Variables]:
    """What an earlier run can hand on: its encoders, and all the rest if it is this model for these classes."""
    if _encoders(earlier) != _encoders(spec):
        raise JaxsegError(
            f"The weights are of {earlier.name} with {earlier.channels} channel(s), whose encoders are not those "
            f"of {spec.name} with {spec.channels}. Start from a run with the same encoders."
        )
    scopes = dict(zip(earlier.build().encoders, spec.build().encoders, strict=True))
    flat = flatten_dict(variables)
    given = unflatten_dict(
        {(path[0], scopes[path[1]], *path[2:]): value for path, value in flat.items() if path[1] in scopes}
    )
    fits = earlier.size == spec.size or spec.task != "reconstruction"
    whole = (earlier.decoder, earlier.outputs) == (spec.decoder, spec.outputs) and same_classes and fits
    return replace(spec, normalisations=earlier.normalisations), variables if whole else given


def complete(spec: ModelSpec, given: Variables, seed: int, own: nn.Module | None = None) -> Variables:
    """`given`, with everything it lacks drawn at random."""
    model, known = spec.build(own=own), flatten_dict(given)

    def draw(key: jax.Array) -> Variables:
        flat = flatten_dict(model.init(key, jnp.zeros(spec.input_shape)))
        return unflatten_dict({path: value for path, value in flat.items() if path not in known})

    key = jax.random.key(seed)
    program, shapes = jax.make_jaxpr(draw, return_shape=True)(key)
    needed, _ = dce_jaxpr(program.jaxpr, [True] * len(program.out_avals), instantiate=True)
    drawn = list(map(jnp.asarray, evaluate(needed, program.consts, key)))
    return merge(jax.tree.unflatten(jax.tree.structure(shapes), drawn), given)


def _encoders(spec: ModelSpec) -> tuple[int, list[Any]]:
    return spec.channels, [part.encoder() for part in spec.encoders]
