"""Whole networks, and the table of their names."""

from jaxseg.models.architecture import Architecture, create_model, list_models
from jaxseg.models.base import Model, Variables
from jaxseg.models.catalogue import register_encoder
from jaxseg.models.fusion import Branch, Fusion
from jaxseg.models.initialise import init_model
from jaxseg.models.segmenter import Segmenter

__all__ = [
    "Architecture",
    "Branch",
    "Fusion",
    "Model",
    "Segmenter",
    "Variables",
    "create_model",
    "init_model",
    "list_models",
    "register_encoder",
]
