"""Choosing a segmenter's post-processing on validation cases.

A few patients are noisy, so each choice needs evidence in proportion to the harm that it can do.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, product

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.components import Pieces
from jaxseg.data.labels import IGNORE
from jaxseg.data.read import read_case
from jaxseg.data.stacks import scans
from jaxseg.inference.clean_up import STEPS_PER_LOG_ODDS, Evidence, Spared
from jaxseg.inference.forward import Forward
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.inference.windows import assemble
from jaxseg.models import Variables

THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
# The mean gain in per-patient Dice that a choice needs, in standard errors.
_FOR_FLIPS, _FOR_CLEAN_UP, _FOR_THRESHOLD = -1.0, 0.99, 2.0
_MOST_TRUE_LOST = 0.1  # of what clean-up removes from the validation scans
# The next scan's structure may be smaller, and less sure, than any seen so far.
_SIZE_MARGIN, _CERTAINTY_MARGIN = 0.5, 0.5
_ALWAYS_SURE = 4.6 * STEPS_PER_LOG_ODDS  # a probability of 0.99

_Variant = tuple[bool, float]  # whether mirror images are averaged in, and the threshold


@dataclass(frozen=True)
class Candidates:
    """What validation may choose from."""

    flips: tuple[int, ...] = ()
    thresholds: tuple[float, ...] = THRESHOLDS[:1]  # the default first
    smallest: dict[int, float] = field(default_factory=dict)  # by label that may be cleaned: its least size in training
    in_3d: bool = False


@dataclass
class _Tally:
    """One label of one patient."""

    hits: int = 0
    pixels: int = 0  # the true and the predicted together
    pieces: list[tuple[Evidence, np.ndarray, np.ndarray]] = field(default_factory=list)  # with their hits and pixels

    def removed(self, spared: Spared) -> np.ndarray:
        """The hits and the pixels that clean-up would take."""
        total = np.zeros(2)
        for evidence, hits, pixels in self.pieces:
            strays = evidence.strays(spared)
            total += hits[strays].sum(), pixels[strays].sum()
        return total


_Patient = dict[tuple[_Variant, int], _Tally]


def tune(predictor: SegmentationPredictor, records: Sequence[Record], candidates: Candidates) -> PostProcessing:
    """Without cases, mirror images are averaged in, which seldom harms, and nothing else is chosen."""
    if not records or not (candidates.flips or candidates.thresholds[1:] or candidates.smallest):
        return PostProcessing(candidates.flips, in_3d=candidates.in_3d)
    patients = _tally(predictor, records, candidates)

    def dice(choice: PostProcessing) -> np.ndarray:
        return np.array([_dice(patient, choice, predictor.labels.foreground) for patient in patients])

    def better(current: PostProcessing, candidate: PostProcessing, evidence: float) -> PostProcessing:
        gains = dice(candidate) - dice(current)
        error = gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else 0.01
        return candidate if gains.mean() > evidence * error else current

    choice = PostProcessing(threshold=candidates.thresholds[0], in_3d=candidates.in_3d)
    choice = better(choice, replace(choice, flips=candidates.flips), _FOR_FLIPS)
    thresholds = [replace(choice, threshold=value) for value in candidates.thresholds]
    choice = better(choice, max(thresholds, key=lambda one: dice(one).mean()), _FOR_THRESHOLD)
    for label, smallest in candidates.smallest.items():
        tallies = [patient[_variant(choice), label] for patient in patients]
        spared = _like_true_structures(tallies, smallest)
        true, removed = sum(tally.removed(spared) for tally in tallies) + np.zeros(2)
        if true <= _MOST_TRUE_LOST * removed:
            cleaning = replace(choice, largest=(*choice.largest, label), spared=choice.spared | {label: spared})
            choice = better(choice, cleaning, _FOR_CLEAN_UP)
    return choice


def _variant(choice: PostProcessing) -> _Variant:
    return bool(choice.flips), choice.threshold


def _dice(patient: _Patient, choice: PostProcessing, labels: range) -> float:
    scores = []
    for label in labels:
        tally = patient[_variant(choice), label]
        lost_hits, lost_pixels = tally.removed(choice.spared[label]) if label in choice.largest else (0, 0)
        if tally.pixels:
            scores.append(2 * (tally.hits - lost_hits) / (tally.pixels - lost_pixels))
    return float(np.mean(scores or [1]))


def _like_true_structures(tallies: Sequence[_Tally], smallest: float) -> Spared:
    """By the least of the pieces that found a scan's structure."""
    sizes, peaks = [smallest], [_ALWAYS_SURE / _CERTAINTY_MARGIN]
    for tally in tallies:
        for evidence, hits, _ in tally.pieces:
            if hits.any():
                sizes.append(evidence.sizes[hits.argmax()])
                peaks.append(evidence.peaks[hits.argmax()])
    return Spared(_SIZE_MARGIN * float(min(sizes)), _CERTAINTY_MARGIN * float(min(peaks)))


def _tally(predictor: SegmentationPredictor, records: Sequence[Record], candidates: Candidates) -> list[_Patient]:
    labels, parts = predictor.labels, PostProcessing(in_3d=candidates.in_3d).parts
    patients: dict[str | None, _Patient] = defaultdict(lambda: defaultdict(_Tally))
    for case, truth, voxel, variant, classes, certainties in _variants(predictor, records, candidates):
        known = truth != IGNORE
        for label in compress(labels.foreground, labels.annotated(case)):
            tally = patients[case.record.patient][variant, label]
            true, found = labels.covers(truth, label), labels.covers(classes, label)
            tally.hits += int(np.count_nonzero(true & found))
            tally.pixels += int(np.count_nonzero(true) + np.count_nonzero(found & known))
            for part in parts(len(truth)) if label in candidates.smallest else ():
                pieces = Pieces.of(found[part])
                hits, pixels = (pieces.sums(mask[part][pieces.places]) for mask in (true, known))
                tally.pieces.append((Evidence.of(pieces, certainties[part], voxel), hits, pixels))
    return list(patients.values())


def _variants(
    predictor: SegmentationPredictor, records: Sequence[Record], candidates: Candidates
) -> Iterator[tuple[Case, np.ndarray, float, _Variant, np.ndarray, np.ndarray]]:
    """For each scan and variant: the first case, the truth, the voxel, the variant, its classes and certainties."""
    labels, mirrors = predictor.labels, PostProcessing(candidates.flips)
    averaging = (False, True) if candidates.flips else (False,)
    variants = list(product(averaging, candidates.thresholds))

    def plain_and_averaged(variables: Variables, images: Array) -> Array:
        views = mirrors.views(partial(predictor.network, variables), images)
        return jnp.concatenate([views[0], sum(views) / len(views)], -1)

    def decide(band: np.ndarray) -> np.ndarray:
        outputs = np.split(band, len(averaging), -1)
        return np.stack([labels.decide(outputs[averaged], threshold) for averaged, threshold in variants], -1)

    def weigh(band: np.ndarray) -> np.ndarray:
        return np.stack(list(map(predictor.certainty, np.split(band, len(averaging), -1))), -1)

    forward = Forward(plain_and_averaged, predictor.variables) if candidates.flips else predictor.forward
    found = (
        (case, predictor.preprocessing.grid.voxel(case.geometry, scale), assemble(rows, case, decide, weigh))
        for case, scale, rows in predictor.bands(map(read_case, records), forward)
    )
    for scan in scans(found, lambda one: one[0]):
        cases, voxels, arrays = zip(*scan, strict=True)
        truth = np.concatenate([labels.encode(case) for case in cases])
        for index, variant in enumerate(variants):
            classes = np.concatenate([decided[..., index] for decided, _ in arrays])
            certainties = np.concatenate([weighed[..., int(variant[0])] for _, weighed in arrays])
            yield cases[0], truth, voxels[0], variant, classes, certainties
