"""Choosing a segmenter's post-processing on validation cases.

A few patients are noisy, so each choice needs evidence in proportion to the harm that it can do.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from jaxseg.data.case import Record
from jaxseg.data.components import Pieces
from jaxseg.data.labels import IGNORE
from jaxseg.data.read import read_case
from jaxseg.data.stacks import scans, stacked
from jaxseg.inference.clean_up import STEPS_PER_LOG_ODDS, Evidence, Spared
from jaxseg.inference.drafts import Drafts, Prediction, joined
from jaxseg.inference.kept import KeptDrafts
from jaxseg.inference.mirrors import Mirrored
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.segmentation import SegmentationPredictor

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


def tune(
    predictor: SegmentationPredictor, records: Sequence[Record], candidates: Candidates
) -> tuple[SegmentationPredictor, Iterator[Prediction]]:
    """The predictor with the post-processing that the cases choose, and its predictions of them.

    Without cases, mirror images are averaged in, which seldom harms, and nothing else is chosen.
    """
    kept, choice = KeptDrafts(), PostProcessing(candidates.flips, in_3d=candidates.in_3d)
    if records and (candidates.flips or candidates.thresholds[1:] or candidates.smallest):
        patients = _tally(predictor, _variants(predictor, records, candidates, kept), candidates)
        choice = _choose(patients, candidates, predictor.labels.foreground)
    tuned, cases = predictor.revised(postprocessing=choice), map(read_case, records)
    if not kept:
        return tuned, tuned.predictions(cases)
    return tuned, tuned.cleaned(kept.of(_variant(choice), stacked(cases, tuned.preprocessing.stack_depth)))


def _choose(patients: Sequence[_Patient], candidates: Candidates, labels: range) -> PostProcessing:
    def dice(choice: PostProcessing) -> np.ndarray:
        return np.array([_dice(patient, choice, labels) for patient in patients])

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


def _tally(
    predictor: SegmentationPredictor, drafts: Iterator[dict[_Variant, Prediction]], candidates: Candidates
) -> list[_Patient]:
    labels, parts = predictor.labels, PostProcessing(in_3d=candidates.in_3d).parts
    patients: dict[str | None, _Patient] = defaultdict(lambda: defaultdict(_Tally))
    plain = False, candidates.thresholds[0]
    for scan in scans(drafts, lambda variants: variants[plain].case):
        first = scan[0][plain]
        voxel = predictor.preprocessing.grid.voxel(first.case.geometry, first.scale)
        truth = np.concatenate([labels.encode(variants[plain].case) for variants in scan])
        known = truth != IGNORE
        for variant in scan[0]:
            classes, certainties = joined([variants[variant] for variants in scan])
            for label in compress(labels.foreground, labels.annotated(first.case)):
                tally = patients[first.case.record.patient][variant, label]
                true, found = labels.covers(truth, label), labels.covers(classes, label)
                tally.hits += int(np.count_nonzero(true & found))
                tally.pixels += int(np.count_nonzero(true) + np.count_nonzero(found & known))
                for part in parts(len(truth)) if label in candidates.smallest else ():
                    pieces = Pieces.of(found[part])
                    hits, pixels = (pieces.sums(mask[part][pieces.places]) for mask in (true, known))
                    tally.pieces.append((Evidence.of(pieces, certainties[part], voxel), hits, pixels))
    return list(patients.values())


def _variants(
    predictor: SegmentationPredictor, records: Sequence[Record], candidates: Candidates, kept: KeptDrafts
) -> Iterator[dict[_Variant, Prediction]]:
    """Each case's drafts, which are also kept."""
    averaging, thresholds = (False, True) if candidates.flips else (False,), candidates.thresholds
    plain = predictor.unmirrored
    forward = Mirrored(plain, candidates.flips, with_plain=True) if candidates.flips else plain
    for case, scale, bands in predictor.bands(map(read_case, records), forward):
        drafts = {one: Drafts(case, scale, predictor.labels, thresholds, certainties=True) for one in averaging}
        for band in bands:
            for some, outputs in zip(drafts.values(), np.split(band.outputs, len(drafts), -1), strict=True):
                some.add(replace(band, outputs=outputs))
        variants = {
            (averaged, threshold): prediction
            for averaged, some in drafts.items()
            for threshold, prediction in zip(thresholds, some.predictions, strict=True)
        }
        kept.add(variants)
        yield variants
