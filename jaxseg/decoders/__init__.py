"""Decoders and heads: features in, logits out.

`DECODERS[name](outputs=..., dtype=...)` takes the {stride: features} of any encoder, whichever strides it lacks.
"""

from collections.abc import Callable

import flax.linen as nn

from jaxseg.decoders.additive import AdditiveDecoder
from jaxseg.decoders.dense import ClassHead, ReconstructionHead
from jaxseg.decoders.lateral import LateralDecoder
from jaxseg.decoders.light import LightDecoder
from jaxseg.decoders.unet import UNetDecoder

DECODERS: dict[str, Callable[..., nn.Module]] = {"unet": UNetDecoder, "light": LightDecoder, "lateral": LateralDecoder}

__all__ = [
    "DECODERS",
    "AdditiveDecoder",
    "ClassHead",
    "LateralDecoder",
    "LightDecoder",
    "ReconstructionHead",
    "UNetDecoder",
]
