"""A class for every pixel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.bands import Band
from jaxseg.data.case import Case, Record
from jaxseg.data.grid import Basis, Scale
from jaxseg.data.labels import LabelScheme
from jaxseg.data.mask_files import mask_files, write_mask_files
from jaxseg.data.measurements import measure, measure_objects
from jaxseg.data.scans import stem
from jaxseg.data.stacks import scans, stacked
from jaxseg.data.write import map_name, output_name, write_map
from jaxseg.errors import unknown
from jaxseg.inference.confidence import Review, Reviewer
from jaxseg.inference.drafts import Drafts, Prediction, joined
from jaxseg.inference.familiar import Familiar
from jaxseg.inference.forward import Forward
from jaxseg.inference.mirrors import Mirrored, average, views
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.predictor import Extras, Predictor, Result, Row
from jaxseg.inference.scale import ScaleChooser
from jaxseg.inference.windows import Batched, assemble, window_outputs
from jaxseg.models import Variables
from jaxseg.models.own import as_outputs
from jaxseg.reporting.figures import save_overlay
from jaxseg.reporting.review_page import ReviewPage

REVIEW, OBJECTS = "review.csv", "objects.csv"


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
        return average(views(partial(self.network, variables), images, self.postprocessing.flips, jnp))

    @cached_property
    def unmirrored(self) -> Batched:
        """`network` with the model's own variables, compiled."""
        return Forward(self.network, self.variables)

    @cached_property
    def forward(self) -> Batched:
        return Mirrored(self.unmirrored, flips) if (flips := self.postprocessing.flips) else self.unmirrored

    def revised(self, **changes: Any) -> "SegmentationPredictor":
        """`replace` for the fields that leave the network as it is, which is then not compiled again."""
        other = replace(self, **changes)
        vars(other)["unmirrored"] = self.unmirrored
        return other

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
        reviewer = Reviewer(self.preprocessing, self.labels, self.familiar, settled=bool(self.scale))
        return reviewer.review([one.case for one in scan], scan[0].scale, [one.agreement for one in scan])

    def predictions(self, cases: Iterable[Case], probabilities: bool = False) -> Iterator[Prediction]:
        thresholds, cleans = [self.postprocessing.threshold], bool(self.postprocessing.largest)

        def drafted() -> Iterator[Prediction]:
            for case, scale, bands in self.bands(cases, self.forward):
                drafts = Drafts(case, scale, self.labels, thresholds, certainties=cleans, probabilities=probabilities)
                for band in bands:
                    drafts.add(band)
                yield from drafts.predictions

        return self.cleaned(drafted())

    def cleaned(self, drafts: Iterator[Prediction]) -> Iterator[Prediction]:
        if not self.postprocessing.largest:
            return drafts
        return (one for scan in scans(drafts, lambda one: one.case) for one in self._cleaned(scan))

    def bands(self, cases: Iterable[Case], forward: Batched) -> Iterator[tuple[Case, Scale, Iterator[Band]]]:
        """Each case, the scale that suits it, and the outputs of `forward` for its slices."""
        prepared = self.preprocessing
        chooser = ScaleChooser(prepared, self.labels, self.familiar, self.forward, self.scale, self.remark)
        scaled = chooser.scaled(stacked(cases, prepared.stack_depth))
        batch_size = forward.batch_size_for(prepared.grid.input_shape, prepared.channels)
        for (case, scale), tiling, outputs in window_outputs(scaled, prepared, forward, batch_size):
            assert scale
            yield case, scale, tiling.restore(outputs)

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
        classes, certainties = joined(scan)
        voxel = self.preprocessing.grid.voxel(scan[0].case.geometry, scan[0].scale)
        removed = self.postprocessing.removed(classes, certainties, voxel, self.labels)
        classes -= removed
        for one, kept, lost in zip(scan, np.split(classes, len(scan)), np.split(removed, len(scan)), strict=True):
            yield replace(one, classes=kept, removed=lost, certainty=None)

    def _answer(self, case: Case) -> np.ndarray:
        return self.labels.decode(next(self.predictions([case])).classes)

    def _probabilities(self, case: Case) -> np.ndarray:
        return next(assemble(bands, case) for _, _, bands in self.bands([case], self.forward))
