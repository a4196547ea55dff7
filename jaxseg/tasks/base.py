"""A network with everything needed to use it, and what each task must bring."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.labels import LabelScheme
from jaxseg.data.layouts import find_inputs
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.inference.forward import Forward
from jaxseg.inference.windows import slice_outputs
from jaxseg.models import Architecture, Model, Variables
from jaxseg.reporting.page import Section
from jaxseg.runtime import accelerator
from jaxseg.training.steps import Batch

Row = dict[str, Any]


class Scores(NamedTuple):
    summary: Row
    tables: dict[str, list[Row]]  # by the stem of their CSV file; "images" is always there
    sections: list[Section]


@dataclass(frozen=True)
class Extras:
    """What `predict` writes on request."""

    overlays: bool = False
    probabilities: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Task(ABC):
    """What `jaxseg.load` returns, and all that a model file holds."""

    architecture: Architecture
    variables: Variables
    preprocessing: Preprocessing
    labels: LabelScheme | None = None  # of masks
    class_names: tuple[str, ...] = ()  # of whole images
    members: int = 1  # of an ensemble, whose variables lie under "member1", "member2", ...
    precision: str = field(default_factory=accelerator.precision, kw_only=True)  # of this process, and not saved

    needs_masks: ClassVar[bool] = False
    headline: ClassVar[tuple[str, ...]]  # the scores worth printing
    best_by: ClassVar[str | None] = None  # the validation metric that picks the best epoch, before the loss
    table: ClassVar[str]  # the file of `predict`'s rows

    @cached_property
    def model(self) -> Model:
        return self.architecture.build(jnp.dtype(self.precision))

    @cached_property
    def forward(self) -> Forward:
        """`apply` with the model's own variables, compiled, for any number of slices."""
        return Forward(self.apply, self.variables)

    def apply(self, variables: Variables, images: Array) -> Array:
        """Prepared slices (n, size, size, C) -> probabilities, or for an autoencoder images. A pure function."""
        return self.network(variables, images)

    def network(self, variables: Variables, images: Array) -> Array:
        """The activated output, averaged over an ensemble's members."""

        def one(variables: Variables) -> Array:
            return self.activate(self.model.apply(variables, images))

        if self.members == 1:
            return one(variables)
        return reduce(operator.add, map(jax.jit(one), variables.values())) / self.members

    def predict(self, image: np.ndarray | str | Path) -> Any:
        """Predict a file, a DICOM folder, or an array (H, W), (H, W, C) or (D, H, W, C) of raw values."""
        if not isinstance(image, str | Path):
            return self._answer(Case.from_array(image))
        records = find_inputs([image])
        if len(records) != 1:
            raise JaxsegError(f"{image} holds {len(records)} cases. Give one, or use jaxseg.predict for many.")
        return self._answer(read_case(records[0]))

    def targets(self, records: Sequence[Record]) -> np.ndarray:
        """A training target for each whole case."""
        return np.zeros((len(records), 0), np.float32)

    def outputs(self, cases: Iterable[Case], forward: Forward | None = None) -> Iterator[tuple[Case, np.ndarray]]:
        """Each case with the outputs for its slices, computed in batches that span cases."""
        forward = forward or self.forward
        return slice_outputs(cases, self.preprocessing, forward, batch_size=forward.batch_size)

    @staticmethod
    @abstractmethod
    def activate(logits: Array) -> Array: ...

    @abstractmethod
    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        """Each sample's part of the loss (see `losses.total`), and whatever `metrics` needs."""

    @abstractmethod
    def metrics(self, measures: Mapping[str, np.ndarray]) -> dict[str, float | None]:
        """An epoch's figures beside the loss."""

    @abstractmethod
    def score(self, records: Sequence[Record], training: Sequence[Record], *, tolerance: float) -> Scores:
        """Score cases. Baselines learn from `training`; `tolerance` is that of surface Dice."""

    @abstractmethod
    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        """The files that `write` makes for a case, by kind, relative to the output folder."""

    @abstractmethod
    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[list[Row]]:
        """Write each case's files and yield its rows of the table."""

    @abstractmethod
    def _answer(self, case: Case) -> Any: ...


def as_members(variables: Sequence[Variables]) -> Variables:
    """The variables of an ensemble, or of a model alone."""
    return {f"member{number}": one for number, one in enumerate(variables, 1)} if variables[1:] else variables[0]


def like_input(values: np.ndarray, case: Case) -> np.ndarray:
    """Drop the depth axis that a 2D image was given."""
    return values if case.geometry.is_volume else values[0]
