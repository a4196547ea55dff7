"""The input scaling that belongs to a set of weights."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxseg.errors import JaxsegError


@dataclass(frozen=True)
class Normalisation:
    """(images - mean) / std for images (..., channels) in [0, 1], colours in RGB order.

    >>> Normalisation(mean=(0.5,), std=(0.25,))(np.array([[0.0], [1.0]])).tolist()
    [[-2.0], [2.0]]
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__[Images: (np.ndarray, jax.Array)](self, images: Images) -> Images:
        if not jnp.issubdtype(images.dtype, jnp.floating):
            raise JaxsegError(f"Images must be floats in [0, 1], not {images.dtype}. Scale them first.")
        mean, std = (np.array(values, images.dtype, ndmin=images.ndim) for values in (self.mean, self.std))
        return (images - mean) / std


TORCHVISION = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
INCEPTION = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
# Keras' VGG subtracts a mean from values of 0 to 255 and does not scale them.
CAFFE = Normalisation((123.68 / 255, 116.779 / 255, 103.939 / 255), (1 / 255, 1 / 255, 1 / 255))
