"""A JAX function of a batch of images as serialised StableHLO."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxseg.ops import plain_forms

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def to_stablehlo(apply: Callable[[Any, Array], Array], variables: Any, shape: Sequence[int]) -> bytes:
    """`apply(variables, images)` for any number of float32 images of `shape`, with the variables inside.

    >>> data = to_stablehlo(lambda scale, images: images * scale, np.float32(2), (1,))
    >>> jax.export.deserialize(bytearray(data)).call(np.ones((3, 1), np.float32)).tolist()
    [[2.0], [2.0], [2.0]]
    """
    # Mapped over single images, no network has to cope with a symbolic length.
    mapped = jax.jit(jax.vmap(lambda image: apply(variables, image[None])[0]))
    images = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *shape), np.float32)
    with plain_forms(), jax.default_matmul_precision("highest"):  # or a GPU would compute in TF32
        return bytes(jax.export.export(mapped, platforms=_PLATFORMS)(images).serialize())
