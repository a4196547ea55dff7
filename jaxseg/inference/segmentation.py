"""A class for every pixel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.grid import Basis, Scale
from jaxseg.data.labels import LabelScheme
from jaxseg.data.mask_files import mask_files, write_mask_files
from jaxseg.data.measurements import measure, measure_objects
from jaxseg.data.scans import stem
from jaxseg.data.stacks import scans, stacked
from jaxseg.data.tiling import Bands
from jaxseg.data.write import map_name, output_name, write_map
from jaxseg.errors import unknown
from jaxseg.inference.clean_up import certainty
from jaxseg.inference.confidence import Agreement, Review, Reviewer
from jaxseg.inference.familiar import Familiar
from jaxseg.inference.forward import Forward
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.predictor import Extras, Predictor, Result, Row
from jaxseg.inference.scale import ScaleChooser
from jaxseg.inference.windows import assemble, window_outputs
from jaxseg.models import Variables
from jaxseg.models.own import as_outputs
from jaxseg.reporting.figures import save_overlay
from jaxseg.reporting.review_page import ReviewPage

REVIEW, OBJECTS = "review.csv", "objects.csv"


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    scale: Scale
    agreement: Agreement
    classes: np.ndarray  # uint8 (D, H, W)
    probabilities: np.ndarray | None = None  # float32 (D, H, W, K)
    removed: np.ndarray | None = None  # like `classes`: what clean-up took from them
    certainty: np.ndarray | None = None  # like `classes`, until clean-up has used it


@dataclass(frozen=True, eq=False, repr=False)
class SegmentationPredictor(Predictor):
    """`predict` gives a mask of the input's own shape, in the label values of the training masks.

    Labels that overlap, and have no value for the overlap, are a last axis of booleans.
    """

    labels: LabelScheme = field(default=LabelScheme((0, 1)))
    postprocessing: PostProcessing = field(default_factory=PostProcessing)
    familiar: Familiar | None = None
    scale: Basis | None = field(default=None, kw_only=True)  # settles what the evidence would otherwise

    table = "measurements.csv"

    def activate(self, logits: Array) -> Array:
        return self.labels.activate(as_outputs(logits, self.labels.outputs))

    def apply(self, variables: Variables, images: Array) -> Array:
        first, *mirrored = self.postprocessing.views(partial(self.network, variables), images)
        return sum(mirrored, first) / (1 + len(mirrored))

    def without_clean_up(self) -> "SegmentationPredictor":
        """The same model, keeping every piece that it finds."""
        return replace(self, postprocessing=replace(self.postprocessing, largest=()))

    def with_scale(self, scale: Basis | None) -> "SegmentationPredictor":
        """The same model, told that scans without a spacing have the training scans' "pixel" size, or their "field"."""
        if scale not in (None, "pixel", "field"):
            raise unknown("scale", str(scale), ("pixel", "field"))
        return replace(self, scale=scale)

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        mask = output_name(record)
        files = {f"mask {file}": file for file in mask_files(record, self.labels, extras.format)}
        if extras.overlays:
            files["overlay"] = "overlays" / mask.with_name(f"{stem(mask)}.png")
        if extras.probabilities:
            files["probabilities"] = map_name("probabilities" / mask, self.labels.outputs)
        return files

    def tables(self, extras: Extras) -> list[str]:
        return [REVIEW, *[OBJECTS] * extras.objects, self.table]

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[Result]:
        page = ReviewPage(self.labels)
        for scan in scans(self.predictions(cases, extras.probabilities), lambda one: one.case):
            review = self.review(scan)
            page.offer([(one.case, one.classes) for one in scan], review.confidence, review.warnings)
            row = {"confidence": round(review.confidence, 4), "warnings": " ".join(review.warnings)}
            for one in scan:
                yield Result({REVIEW: [row]} | self._write(one, folder, extras), review if one is scan[0] else None)
        page.write(folder)

    def review(self, scan: Sequence[Prediction]) -> Review:
        reviewer = Reviewer(self.preprocessing, self.labels, self.familiar)
        return reviewer.review([one.case for one in scan], scan[0].scale, [one.agreement for one in scan])

    def predictions(self, cases: Iterable[Case], probabilities: bool = False) -> Iterator[Prediction]:
        cleans = bool(self.postprocessing.largest)
        wanted: dict[str, Callable[[np.ndarray], np.ndarray]] = {"probabilities": np.asarray} if probabilities else {}
        wanted |= {"certainty": self.certainty} if cleans else {}

        def predict(case: Case, scale: Scale, bands: Bands) -> Prediction:
            agreement = Agreement(self.labels)

            def decide(band: np.ndarray) -> np.ndarray:
                agreement.add(band, classes := self.labels.decide(band, self.postprocessing.threshold))
                return classes

            classes, *others = assemble(bands, case, decide, *wanted.values())
            return Prediction(case, scale, agreement, classes, **dict(zip(wanted, others, strict=True)))

        found = starmap(predict, self.bands(cases, self.forward))
        if not cleans:
            return found
        return (one for scan in scans(found, lambda one: one.case) for one in self._cleaned(scan))

    def bands(self, cases: Iterable[Case], forward: Forward) -> Iterator[tuple[Case, Scale, Bands]]:
        """Each case, the scale that suits it, and the outputs of `forward` on its own grid."""
        prepared = self.preprocessing
        chooser = ScaleChooser(prepared, self.labels, self.familiar, self.forward, self.scale, self.remark)
        scaled = chooser.scaled(stacked(cases, prepared.stack_depth))
        batch_size = forward.batch_size_for(prepared.grid.input_shape, prepared.channels)
        for (case, scale), outputs in window_outputs(scaled, prepared, forward, batch_size):
            assert scale
            yield case, scale, prepared.tiling(case, scale).restore(outputs)

    def certainty(self, probabilities: np.ndarray) -> np.ndarray:
        """Of the likeliest label in (..., K)."""
        return certainty(probabilities[..., -len(self.labels.foreground) :].max(-1))

    def _write(self, prediction: Prediction, folder: Path, extras: Extras) -> dict[str, list[Row]]:
        case, classes, removed = prediction.case, prediction.classes, prediction.removed
        files = self.output_files(case.record, extras)
        write_mask_files(folder, classes, case, self.labels, extras.format)
        if extras.overlays:
            save_overlay(folder / files["overlay"], case, classes, self.labels)
        if prediction.probabilities is not None:
            write_map(folder / files["probabilities"], prediction.probabilities, case)
        rows = measure(classes, case, self.labels)
        if removed is not None:
            lost = removed[removed > 0]
            for label, row in zip(self.labels.foreground, rows, strict=True):
                row["removed_pixels"] = int(np.count_nonzero(self.labels.covers(lost, label)))
        return ({OBJECTS: measure_objects(classes, case, self.labels)} if extras.objects else {}) | {self.table: rows}

    def _cleaned(self, scan: list[Prediction]) -> Iterator[Prediction]:
        classes = np.concatenate([one.classes for one in scan])
        certainties = np.concatenate([one.certainty for one in scan if one.certainty is not None])
        voxel = self.preprocessing.grid.voxel(scan[0].case.geometry, scan[0].scale)
        removed = self.postprocessing.removed(classes, certainties, voxel, self.labels)
        classes -= removed
        for one, kept, lost in zip(scan, np.split(classes, len(scan)), np.split(removed, len(scan)), strict=True):
            yield replace(one, classes=kept, removed=lost, certainty=None)

    def _answer(self, case: Case) -> np.ndarray:
        return self.labels.decode(next(self.predictions([case])).classes)

    def _probabilities(self, case: Case) -> np.ndarray:
        return next(assemble(rows, case, np.asarray)[0] for _, _, rows in self.bands([case], self.forward))
