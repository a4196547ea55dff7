"""Choosing a segmenter's `Decision` on validation cases.

A few patients are noisy, so each choice needs evidence in proportion to how often it does harm.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Record
from jaxseg.data.components import certainty
from jaxseg.data.labels import IGNORE
from jaxseg.data.read import read_case
from jaxseg.data.stacks import scans
from jaxseg.inference.forward import Forward
from jaxseg.inference.windows import classify, predict_cases
from jaxseg.models import Variables
from jaxseg.tasks.decision import Decision
from jaxseg.tasks.segmentation import Segmentation

THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
# The mean gain in per-patient Dice that a choice needs, in standard errors.
_FOR_FLIPS, _FOR_LARGEST, _FOR_THRESHOLD = -1.0, -1.0, 2.0


def tune(task: Segmentation, records: Sequence[Record], allowed: Decision, thresholds: Sequence[float]) -> Decision:
    """Choose among the flips and classes that are `allowed`, and `thresholds`, of which the first is the default."""
    counts = _count(task, records, allowed, thresholds)

    def dice(decision: Decision) -> np.ndarray:
        chosen = counts[:, int(bool(decision.flips)), thresholds.index(decision.threshold)]
        classes = np.arange(chosen.shape[1])
        hits, sizes = np.moveaxis(chosen[:, classes, np.isin(classes + 1, decision.largest).astype(int)], -1, 0)
        return np.ma.masked_array(2 * hits / sizes.clip(min=1), sizes == 0).mean(1).filled(1)

    def better(current: Decision, candidate: Decision, evidence: float) -> Decision:
        gains = dice(candidate) - dice(current)
        error = gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else 0.01
        return candidate if gains.mean() > evidence * error else current

    decision = Decision(threshold=thresholds[0], in_3d=allowed.in_3d)
    decision = better(decision, replace(decision, flips=allowed.flips), _FOR_FLIPS)
    for index in allowed.largest:
        decision = better(decision, replace(decision, largest=(*decision.largest, index)), _FOR_LARGEST)
    best = max((replace(decision, threshold=value) for value in thresholds), key=lambda one: dice(one).mean())
    return better(decision, best, _FOR_THRESHOLD)


def _count(task: Segmentation, records: Sequence[Record], allowed: Decision, thresholds: Sequence[float]) -> np.ndarray:
    """(patients, flips, thresholds, classes, largest, 2): the hits, and the true and predicted pixels together."""

    def plain_and_averaged(variables: Variables, images: Array) -> Array:
        views = allowed.views(partial(task.network, variables), images)
        return jnp.concatenate([views[0], sum(views) / len(views)], -1)

    def alternatives(rows: np.ndarray) -> np.ndarray:
        halves = np.split(rows, 2, -1)
        return np.stack([*(classify(half, at) for half in halves for at in thresholds), *map(certainty, halves)], -1)

    forward, classes = Forward(plain_and_averaged, task.variables), task.labels.count - 1
    predictions = predict_cases(
        map(read_case, records), task.preprocessing, forward, batch_size=forward.batch_size, choose=alternatives
    )
    counts: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros((2 * len(thresholds), classes, 2, 2), int))
    for scan in scans(predictions, lambda prediction: prediction.case):
        truth = np.concatenate([task.labels.encode(one.case) for one in scan if one.case.mask is not None])
        known = truth != IGNORE
        sure = [np.concatenate([one.classes[..., half] for one in scan]) for half in (-2, -1)]
        for alternative, row in enumerate(counts[scan[0].case.record.patient]):
            predicted = np.concatenate([one.classes[..., alternative] for one in scan])
            for index in range(1, classes + 1):
                true, whole = truth == index, predicted == index
                masks = [whole]
                if index in allowed.largest:
                    masks.append(whole & ~allowed.strays(whole, sure[alternative // len(thresholds)]))
                for cleaned, mask in enumerate(masks):
                    row[index - 1, cleaned] += (
                        np.count_nonzero(mask & true),
                        np.count_nonzero(mask & known) + np.count_nonzero(true),
                    )
    return np.stack(list(counts.values())).reshape(len(counts), 2, len(thresholds), classes, 2, 2)
