"""A network with everything needed to use it: from scans to results."""

import logging
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.arrays import Spacing
from jaxseg.data.case import Case, Record
from jaxseg.data.labels import LabelScheme
from jaxseg.data.mask_files import MaskFormat
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.stacks import stacked
from jaxseg.inference.confidence import Review
from jaxseg.inference.forward import Forward
from jaxseg.inference.in_memory import answer
from jaxseg.inference.windows import Batched, window_outputs
from jaxseg.models import Model, ModelSpec, Variables
from jaxseg.runtime import accelerator

Row = dict[str, Any]


@dataclass(frozen=True)
class Extras:
    """What `predict` writes on request."""

    overlays: bool = False
    probabilities: bool = False
    format: MaskFormat = "same"
    objects: bool = False


class Result(NamedTuple):
    """Of a case whose files are written."""

    tables: dict[str, list[Row]]  # its rows, by the name of their file
    review: Review | None = None  # with the first case of each scan


def _warn(name: str, remark: str) -> None:
    logging.getLogger("jaxseg").warning("%s: %s", name, remark)


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(ABC):
    """What `jaxseg.load` returns. A model file holds all of it but the keyword fields."""

    spec: ModelSpec
    variables: Variables
    preprocessing: Preprocessing
    labels: LabelScheme | None = None  # of masks
    class_names: tuple[str, ...] = ()  # of whole images
    members: int = 1  # of an ensemble, whose variables lie under "member1", "member2", ...
    _: KW_ONLY
    own_model: nn.Module | None = None
    precision: str = field(default_factory=accelerator.precision)
    remark: Callable[[str, str], None] = _warn  # hears a scan's name, and what its user should know about it

    table: ClassVar[str]  # the file of `predict`'s rows

    @cached_property
    def model(self) -> Model:
        return self.spec.build(jnp.dtype(self.precision), self.own_model)

    @cached_property
    def forward(self) -> Batched:
        """`apply` with the model's own variables, compiled, for any number of slices."""
        return Forward(self.apply, self.variables)

    def apply(self, variables: Variables, images: Array) -> Array:
        """Prepared windows (n, *space, C) -> probabilities, or for an autoencoder images. A pure function."""
        return self.network(variables, images)

    def network(self, variables: Variables, images: Array) -> Array:
        """The activated output, averaged over an ensemble's members."""

        def one(variables: Variables) -> Array:
            return self.activate(self.model.apply(variables, images))

        if self.members == 1:
            return one(variables)
        return reduce(operator.add, map(jax.jit(one), variables.values())) / self.members

    def predict(self, image: Any, *, spacing: Spacing = None) -> Any:
        """The model's answer for one scan.

        Args:
            image: a file, a DICOM folder, an array of raw values, or a nibabel or SimpleITK image, for which the
                answer is an image of the same kind on the same grid. An array is (H, W), (H, W, C), (D, H, W) or
                (D, H, W, C), the way up that a radiologist views it.
            spacing: millimetres for each axis of an array, or one number for the pixels of a slice.
        """
        return answer(self._answer, image, spacing, self.preprocessing, self.remark)

    def probabilities(self, image: Any, *, spacing: Spacing = None) -> Any:
        """Like `predict`, before any threshold or clean-up. A segmenter's have a last axis of its outputs."""
        return answer(self._probabilities, image, spacing, self.preprocessing, self.remark)

    def outputs(self, cases: Iterable[Case], forward: Batched | None = None) -> Iterator[tuple[Case, np.ndarray]]:
        """Each case with the outputs for its slices, computed in batches that span cases."""
        forward, prepared = forward or self.forward, self.preprocessing
        scaled = ((case, None) for case in stacked(cases, prepared.stack_depth))
        for (case, _), _, outputs in window_outputs(scaled, prepared, forward, forward.batch_size):
            yield case, np.stack(list(outputs))

    def tables(self, extras: Extras) -> list[str]:
        """Of `Result.tables`, with `table` last."""
        return [self.table]

    @abstractmethod
    def activate(self, logits: Array) -> Array: ...

    @abstractmethod
    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        """The files that `write` makes for a case, by kind, relative to the output folder."""

    @abstractmethod
    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[Result]:
        """Write each case's files."""

    @abstractmethod
    def _answer(self, case: Case) -> Any:
        """An array (D, H, W, ...) on the case's grid, or anything else."""

    def _probabilities(self, case: Case) -> Any:
        return self._answer(case)


def as_members(variables: Sequence[Variables]) -> Variables:
    """The variables of an ensemble, or of a model alone."""
    return {f"member{number}": one for number, one in enumerate(variables, 1)} if variables[1:] else variables[0]
