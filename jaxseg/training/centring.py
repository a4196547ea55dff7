"""Starting an autoencoder from what its training images have in common, so that it learns how they differ.

An untrained encoder's features are nearly the same for every image. Adam then moves all of a dense unit's weights
in step, which shifts the unit by far more than the images set it apart, and its ReLU shuts for all of them for good.
"""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Record
from jaxseg.data.read import read_case
from jaxseg.decoders.dense import fuse
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.models import Variables
from jaxseg.models.base import merge
from jaxseg.models.fusion import resize
from jaxseg.runtime.xla import compiled

_IMAGES = 64
_DARKEST = 0.01  # nearer to 0 or 1, the sigmoid is too flat to learn


def centred(predictor: ReconstructionPredictor, training: Sequence[Record], batch_size: int) -> ReconstructionPredictor:
    """With the mean features taken off the head's input, and the mean image as its answer to everything."""
    model, rng = predictor.model, np.random.default_rng(0)

    @compiled
    def means(variables: Variables, images: Array) -> tuple[Array, Array]:
        # As in training, since batch normalisation has no statistics yet.
        maps, _ = model.apply(variables, images, train=True, method="encode", mutable=["batch_stats"])
        originals = jnp.broadcast_to(resize(images, model.head.shape[0]).mean(0), model.head.shape)
        return fuse(list(maps.values())).mean(0, jnp.float32), originals.ravel()

    drawn = (read_case(training[index]) for index in np.resize(rng.permutation(len(training)), _IMAGES).tolist())
    images = [rng.choice(predictor.preprocessing.slices(case)) for case in drawn]
    batches = np.resize(images, (max(_IMAGES // batch_size, 1), batch_size, *images[0].shape))
    variables = jax.device_put(predictor.variables)
    features, image = (np.mean(found, 0) for found in zip(*(means(variables, one) for one in batches), strict=True))
    image = image.clip(_DARKEST, 1 - _DARKEST)
    # A random kernel would add noise, which is soonest removed by shutting the units.
    kernel = np.zeros_like(predictor.variables["params"]["head"]["image"]["kernel"])
    start = {
        "batch_stats": {"head": {"centre": features}},
        "params": {"head": {"image": {"kernel": kernel, "bias": np.log(image / (1 - image))}}},
    }
    return replace(predictor, spec=replace(predictor.spec, centred=True), variables=merge(predictor.variables, start))
