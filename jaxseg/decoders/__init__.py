"""Decoders and heads: features in, logits out."""

from jaxseg.decoders.dense import ClassHead, ReconstructionHead
from jaxseg.decoders.lateral import LateralDecoder
from jaxseg.decoders.light import LightDecoder
from jaxseg.decoders.unet import UNetDecoder

__all__ = ["ClassHead", "LateralDecoder", "LightDecoder", "ReconstructionHead", "UNetDecoder"]
