"""model.safetensors: the weights, with all else that prediction needs as JSON in its header. No code."""

import hashlib
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import flax.linen as nn
import jax
import msgspec
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from jaxseg.data.labels import LabelScheme
from jaxseg.data.listing import some
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.errors import JaxsegError
from jaxseg.files import replacing
from jaxseg.inference.classification import ClassificationPredictor
from jaxseg.inference.familiar import Familiar
from jaxseg.inference.migration import from_format_2
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.predictor import Predictor, as_members
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.models import ModelSpec
from jaxseg.models.own import require_module
from jaxseg.pretrained.tensors import Tensors, digest
from jaxseg.runtime.xla import tune_process

NAME = "model.safetensors"
FORMAT_VERSION = 3
PREDICTORS: dict[str, type[Predictor]] = {
    "segmentation": SegmentationPredictor,
    "reconstruction": ReconstructionPredictor,
    "classification": ClassificationPredictor,
}


@dataclass(frozen=True)
class Header:
    """The fields of a `Predictor` that are stored."""

    spec: ModelSpec
    preprocessing: Preprocessing
    labels: LabelScheme | None
    class_names: tuple[str, ...]
    members: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    postprocessing: PostProcessing | None = None
    familiar: Familiar | None = None


def write(path: Path, predictor: Predictor) -> None:
    header = msgspec.json.encode({one.name: getattr(predictor, one.name, None) for one in fields(Header)}).decode()
    tensors = jax.tree.map(lambda leaf: np.asarray(leaf, order="C"), flatten_dict(predictor.variables, sep="/"))
    metadata = {"format_version": str(FORMAT_VERSION), "jaxseg": header, "sha256": _checksum(header, tensors)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(save(tensors, metadata))
        file.flush()
        os.fsync(file.fileno())


def locate(run: str | os.PathLike[str]) -> Path:
    if not isinstance(run, str | os.PathLike):
        raise JaxsegError(f"The run is a {type(run).__name__}. Give its folder, or what jaxseg.train returned.")
    return Path(run) / NAME if Path(run).is_dir() else Path(run)


def is_model(path: str | Path) -> bool:
    """Whether `path` is a run folder or a model file, as against an encoder's weights."""
    try:
        with safe_open(locate(path), "numpy") as file:
            return "jaxseg" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return Path(path).is_dir()


def load(run: str | os.PathLike[str], *, model: nn.Module | None = None) -> Predictor:
    """Open a run folder or its model.safetensors. `load(run).predict(image)` then gives the model's answer.

    Args:
        model: your own module, if the run trained one. A model file holds no code.
    """
    tune_process()
    header, tensors = read(run)
    if model is not None:
        require_module(model)
    expected = flatten_dict(as_members([header.spec.shapes(model)] * header.members), sep="/")
    wrong = [
        name
        for name in sorted(tensors.keys() | expected.keys())
        if name not in tensors or name not in expected or tensors[name].shape != expected[name].shape
    ]
    if wrong:
        network = "its own architecture" if model is None else f"this {type(model).__name__}"
        raise JaxsegError(f"{locate(run)} does not fit {network}. Missing, extra or misshapen: {some(wrong)}.")
    stored: dict[str, Any] = {name: value for name, value in vars(header).items() if value is not None}
    return PREDICTORS[header.spec.task](variables=unflatten_dict(tensors, sep="/"), own_model=model, **stored)


def read(run: str | os.PathLike[str]) -> tuple[Header, Tensors]:
    path = locate(run)
    if not path.is_file():
        raise JaxsegError(f"There is no model at {path}. Give the folder of a run that has finished an epoch.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "jaxseg" not in metadata:
                raise JaxsegError(f"{path} was not written by jaxseg. Give a run folder or its {NAME}.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        match metadata.get("format_version"):
            case "1" | "2" if "sha256" not in metadata:  # the second only adds fields, whose defaults mean the first
                return msgspec.json.decode(from_format_2(metadata["jaxseg"]), type=Header), tensors
            case "1" | "2" | "3":
                if metadata.get("sha256") != _checksum(metadata["jaxseg"], tensors):
                    raise JaxsegError(f"{path} is damaged (it does not match its own checksum). Copy it again.")
                return msgspec.json.decode(metadata["jaxseg"], type=Header), tensors
            case version:
                raise JaxsegError(
                    f"{path} has format version {version}; this jaxseg reads up to {FORMAT_VERSION}. Upgrade jaxseg."
                )
    except (SafetensorError, msgspec.MsgspecError) as error:
        raise JaxsegError(f"{path} is damaged ({error}). Copy it again.") from error


def identity(run: str | os.PathLike[str]) -> str:
    """A digest that tells one model file from another."""
    with locate(run).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(header: str, tensors: Tensors) -> str:
    return hashlib.sha256((header + digest(tensors)).encode()).hexdigest()
