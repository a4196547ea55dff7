"""Whole networks, and the table of their names."""

from jaxseg.models.base import Model, Variables
from jaxseg.models.catalogue import create_model, list_models, model_spec, register_decoder, register_encoder
from jaxseg.models.fusion import Branch, Fusion
from jaxseg.models.initialise import init_model
from jaxseg.models.segmenter import Segmenter
from jaxseg.models.spec import ModelSpec

__all__ = [
    "Branch",
    "Fusion",
    "Model",
    "ModelSpec",
    "Segmenter",
    "Variables",
    "create_model",
    "init_model",
    "list_models",
    "model_spec",
    "register_decoder",
    "register_encoder",
]
