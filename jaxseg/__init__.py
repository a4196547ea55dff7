"""Medical image segmentation and representation learning in JAX and Flax.

Names are imported on first use, so `import jaxseg` is instant and changes nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxseg.commands.check import check as check
    from jaxseg.commands.compare import compare as compare
    from jaxseg.commands.embed import embed as embed
    from jaxseg.commands.evaluate import evaluate as evaluate
    from jaxseg.commands.export import export as export
    from jaxseg.commands.predict import predict as predict
    from jaxseg.commands.score import score as score
    from jaxseg.commands.train import train as train
    from jaxseg.config import Config as Config
    from jaxseg.data.arrays import Arrays as Arrays
    from jaxseg.errors import JaxsegError as JaxsegError
    from jaxseg.inference.model_file import load as load
    from jaxseg.models import create_model as create_model
    from jaxseg.models import init_model as init_model
    from jaxseg.models import list_models as list_models
    from jaxseg.models import register_decoder as register_decoder
    from jaxseg.models import register_encoder as register_encoder

__version__ = "0.3.0"

_COMMANDS = ("check", "compare", "embed", "evaluate", "export", "predict", "score", "train")
_HOMES = {
    "Arrays": "data.arrays",
    "Config": "config",
    "JaxsegError": "errors",
    "load": "inference.model_file",
    **dict.fromkeys(("create_model", "init_model", "list_models", "register_decoder", "register_encoder"), "models"),
    **{name: f"commands.{name}" for name in _COMMANDS},
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxseg' has no attribute {name!r}")
    return getattr(import_module(f"jaxseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
