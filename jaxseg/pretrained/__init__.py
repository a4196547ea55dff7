"""ImageNet weights for the encoders: fetched, checked, cached and converted."""

from jaxseg.pretrained.load import Pretrained, load_encoder
from jaxseg.pretrained.normalisation import Normalisation
from jaxseg.pretrained.sources import SOURCES, Source

__all__ = ["SOURCES", "Normalisation", "Pretrained", "Source", "load_encoder"]
