"""model.safetensors: the weights, with all else that prediction needs as JSON in its header. No code."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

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
from jaxseg.models import Architecture
from jaxseg.runtime.xla import tune_process
from jaxseg.tasks import TASKS, Segmentation, Task
from jaxseg.tasks.base import as_members
from jaxseg.tasks.decision import Decision

NAME = "model.safetensors"
FORMAT_VERSION = 2
_READABLE = ("1", "2")  # the second only adds fields, whose defaults mean the first


@dataclass(frozen=True)
class _Header:
    architecture: Architecture
    preprocessing: Preprocessing
    labels: LabelScheme | None
    class_names: tuple[str, ...]
    members: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    decision: Decision | None = None


def write(path: Path, task: Task) -> None:
    decision = task.decision if isinstance(task, Segmentation) else None
    header = _Header(task.architecture, task.preprocessing, task.labels, task.class_names, task.members, decision)
    metadata = {"format_version": str(FORMAT_VERSION), "jaxseg": msgspec.json.encode(header).decode()}
    tensors = jax.tree.map(np.ascontiguousarray, flatten_dict(task.variables, sep="/"))
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(save(tensors, metadata))
        file.flush()
        os.fsync(file.fileno())


def locate(run: str | os.PathLike[str]) -> Path:
    return Path(run) / NAME if Path(run).is_dir() else Path(run)


def is_model(path: str | Path) -> bool:
    """Whether `path` is a run folder or a model file, as against an encoder's weights."""
    try:
        with safe_open(locate(path), "numpy") as file:
            return "jaxseg" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return Path(path).is_dir()


def load(run: str | os.PathLike[str]) -> Task:
    """Open a run folder or its model.safetensors. `load(run).predict(image)` then gives the model's answer."""
    tune_process()
    path = locate(run)
    if not path.is_file():
        raise JaxsegError(f"There is no model at {path}. Give the folder of a run that has finished an epoch.")
    try:
        with safe_open(path, "numpy") as file:
            header = _header(path, file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, msgspec.MsgspecError) as error:
        raise JaxsegError(f"{path} is damaged ({error}). Copy it again.") from error
    _require_fit(path, tensors, flatten_dict(as_members([header.architecture.shapes()] * header.members), sep="/"))
    fields = {name: value for name, value in vars(header).items() if value is not None}
    return TASKS[header.architecture.entry.task](variables=unflatten_dict(tensors, sep="/"), **fields)


def _header(path: Path, metadata: dict[str, str]) -> _Header:
    if "jaxseg" not in metadata:
        raise JaxsegError(f"{path} was not written by jaxseg. Give a run folder or its {NAME}.")
    if (version := metadata.get("format_version")) not in _READABLE:
        raise JaxsegError(
            f"{path} has format version {version}, and this jaxseg reads up to {FORMAT_VERSION}. Upgrade jaxseg."
        )
    return msgspec.json.decode(metadata["jaxseg"], type=_Header)


def _require_fit(path: Path, found: dict[str, Any], expected: dict[str, Any]) -> None:
    wrong = [
        name
        for name in sorted(found.keys() | expected.keys())
        if name not in found or name not in expected or found[name].shape != expected[name].shape
    ]
    if wrong:
        raise JaxsegError(f"{path} does not fit its own architecture. Missing, extra or misshapen: {some(wrong)}.")
