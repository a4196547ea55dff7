"""The header of a model file of format 1 or 2, in today's terms."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from jaxseg.data.grid import Grid
from jaxseg.models import model_spec
from jaxseg.models.spec import Frozen
from jaxseg.pretrained import Normalisation


@dataclass(frozen=True)
class _Architecture:
    name: str
    classes: int
    channels: int
    size: int
    frozen: Frozen
    normalisations: dict[str, Normalisation] = field(default_factory=dict)


@dataclass(frozen=True)
class _Preprocessing:
    size: int
    scalings: Any
    colour: bool = False
    spacing: float | None = None
    patches: bool = False
    stack_depth: int = 0


@dataclass(frozen=True)
class _Header:
    architecture: _Architecture
    preprocessing: _Preprocessing
    labels: Any
    class_names: Any
    members: Any = 1
    decision: Any = None


def from_format_2(text: str) -> bytes:
    """Those files name a preset, whose layout tests/models/layouts.json holds still."""
    old = msgspec.json.decode(text, type=_Header)
    network, prepared = old.architecture, old.preprocessing
    spec = model_spec(network.name, classes=network.classes, size=network.size, frozen=network.frozen)
    grid = Grid.fixed(prepared.size, spacing=prepared.spacing, patches=prepared.patches)
    return msgspec.json.encode(
        vars(old)
        | {
            "spec": replace(spec, channels=network.channels, normalisations=network.normalisations),
            "preprocessing": vars(prepared) | {"grid": grid},
            "postprocessing": old.decision,
        }
    )
