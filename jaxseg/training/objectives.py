"""What training lowers, and the figures that it reports beside that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Record, class_indices
from jaxseg.data.labels import LabelScheme
from jaxseg.data.summary import CaseSummary
from jaxseg.errors import JaxsegError
from jaxseg.evaluation import metrics
from jaxseg.evaluation.rows import mean, number
from jaxseg.inference.predictor import Predictor
from jaxseg.models.fusion import resize
from jaxseg.models.own import as_outputs
from jaxseg.ops.norm import batch_axes
from jaxseg.training.label_targets import drawn_only, without_ignored
from jaxseg.training.losses import cross_entropy, mean_squared_error, overlapping_sums, segmentation_sums
from jaxseg.training.steps import Batch

Measures = Mapping[str, np.ndarray]
Loss = Callable[[Array, Array], Array]  # (logits, targets) -> a scalar, or something with a row for each sample


@dataclass(frozen=True, kw_only=True)
class Objective(ABC):
    own_loss: Loss | None = None

    best_by: ClassVar[str | None] = None  # the validation metric that picks the best epoch, before the loss

    def targets(self, records: Sequence[Record], summaries: Sequence[CaseSummary] = ()) -> np.ndarray:
        """`Batch.targets` for each whole case."""
        return np.zeros((len(records), 0), np.float32)

    @abstractmethod
    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        """Each sample's part of the loss (see `losses.total`), and whatever `metrics` needs."""

    def metrics(self, measures: Measures) -> dict[str, float | None]:
        """An epoch's figures beside the loss."""
        return {}

    def false_alarms(self, measures: Measures) -> np.ndarray:
        """Whether each sample is worth drawing again."""
        return np.zeros(len(measures["loss"]), bool)


@dataclass(frozen=True)
class SegmentationObjective(Objective):
    labels: LabelScheme
    terms: tuple[str, ...] = ("cross_entropy",)
    pooled: bool = False  # whether Dice is taken over all samples together, since that of a patch is mostly noise

    best_by = "dice"

    def targets(self, records: Sequence[Record], summaries: Sequence[CaseSummary] = ()) -> np.ndarray:
        """Whether each label is drawn in each case. There are no columns if all are, which makes a cheaper step."""
        drawn = np.array([self.labels.annotated(summary) for summary in summaries])
        return super().targets(records) if drawn.all() else drawn.astype(np.float32)

    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        assert batch.masks is not None
        labels = self.labels
        outputs, classes = drawn_only(labels, as_outputs(logits, labels.outputs), batch.masks, batch.targets)
        if self.own_loss:
            own = logits if labels.sigmoid else outputs
            sums = _by_sample(self.own_loss, *without_ignored(labels, own, classes))
        else:
            sums = (overlapping_sums if labels.overlapping else segmentation_sums)(outputs, classes, self.terms)
        return sums | {"confusion": jax.vmap(self._confusions)(outputs, classes)}

    def metrics(self, measures: Measures) -> dict[str, float | None]:
        counts = measures["confusion"]
        samples = counts.sum(0, np.int64, keepdims=True) if self.pooled else counts
        dice = metrics.dice(samples)[..., 1:].reshape(len(samples), -1)
        return {"accuracy": mean(metrics.ccr(counts.sum(1))), "dice": mean(map(mean, dice))}

    def false_alarms(self, measures: Measures) -> np.ndarray:
        """Those where more background was taken for a label than is labelled."""
        counts = measures["confusion"].sum(1)
        return counts[:, 0, 1:].sum(1) > counts[:, 1:].sum((1, 2))

    def _confusions(self, outputs: Array, classes: Array) -> Array:
        """One sample's matrices: one for each label where they overlap, and else one for them all."""
        if self.labels.overlapping:
            return jax.vmap(metrics.confusion, (-1, -1, None))(outputs > 0, classes, 2)
        predicted = outputs[..., 0] > 0 if self.labels.sigmoid else outputs.argmax(-1)
        return metrics.confusion(predicted, classes, self.labels.count)[None]


@dataclass(frozen=True)
class ClassificationObjective(Objective):
    class_names: tuple[str, ...]

    best_by = "balanced_accuracy"

    def targets(self, records: Sequence[Record], summaries: Sequence[CaseSummary] = ()) -> np.ndarray:
        """Each case's class, and a weight that makes every class count the same."""
        classes = class_indices(records, self.class_names)
        weights = len(classes) / len(set(classes)) / np.bincount(classes)[classes]
        return np.stack([classes, weights], axis=1).astype(np.float32)

    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        classes, weights = batch.targets[:, 0].astype(jnp.int32), batch.targets[:, 1]
        counts = jax.vmap(metrics.confusion, (0, 0, None))(logits.argmax(-1), classes, len(self.class_names))
        loss = self.own_loss or (lambda logits, classes: weights * cross_entropy(logits, classes))
        return _by_sample(loss, logits, classes) | {"confusion": counts}

    def metrics(self, measures: Measures) -> dict[str, float | None]:
        counts = measures["confusion"].sum(0)
        return {"accuracy": number(metrics.ccr(counts)), "balanced_accuracy": mean(metrics.sensitivity(counts))}


class ReconstructionObjective(Objective):
    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        return _by_sample(self.own_loss or mean_squared_error, logits, resize(batch.images, logits.shape[1]))


def objective_for(
    predictor: Predictor, terms: tuple[str, ...], own_loss: Loss | None = None, pooled: bool = False
) -> Objective:
    if predictor.labels:
        return SegmentationObjective(predictor.labels, terms, pooled, own_loss=own_loss)
    if predictor.class_names:
        return ClassificationObjective(predictor.class_names, own_loss=own_loss)
    return ReconstructionObjective(own_loss=own_loss)


def _by_sample(loss: Loss, logits: Array, targets: Array) -> dict[str, Array]:
    """A scalar is taken over the whole batch, so that it does not depend on how many devices share that."""
    values, count = jnp.asarray(loss(logits, targets)), len(logits)
    if not values.ndim:
        whole = loss(*jax.lax.all_gather((logits, targets), batch_axes(), tiled=True))
        values = jnp.full(count, whole)
    if len(values) != count or not jnp.issubdtype(values.dtype, jnp.floating):
        raise JaxsegError(
            f"The loss gave {values.dtype} of shape {values.shape} for {count} samples. "
            "Return a float: a scalar, or one for each sample."
        )
    values = values.reshape(count, -1).mean(1)
    return {"loss": values, "weight": jnp.ones_like(values)}
