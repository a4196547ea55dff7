"""A trained model's scores on a data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from jaxseg.config import Config
from jaxseg.data.arrays import Arrays
from jaxseg.data.labels import Names
from jaxseg.data.layouts import Globs
from jaxseg.data.layouts.channels import in_model_order
from jaxseg.data.layouts.patients import name_by_pattern
from jaxseg.data.sources import list_source
from jaxseg.data.survey import Survey, survey_listing, with_options
from jaxseg.errors import JaxsegError, refuse
from jaxseg.evaluation.scorers import scorer_for
from jaxseg.inference import model_file
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.reporting.console import Remarks, say
from jaxseg.run_folder import Run, require_unused
from jaxseg.workflows.anomalies import with_anomalies
from jaxseg.workflows.leakage import parts_in_run
from jaxseg.workflows.scoring import TABLES, Part, choose, deliver, short_name
from jaxseg.workflows.unlabelled import left_aside


def evaluate(
    run: str | Path,
    data: str | Path | Arrays,
    *,
    split: Part | None = None,
    out: str | Path | None = None,
    tolerance: float | None = None,
    images: str | None = None,
    masks: str | None = None,
    names: Names = (),
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
    ignore_label: int | None = None,
    pixel_size: float | None = None,
    scale: Literal["pixel", "field"] | None = None,
    model: Any = None,
) -> dict[str, Any]:
    """Score a run on the data's test split, or without one on all cases, but never on those it learnt from.

    `split` asks for a part regardless of that. With `out`, the tables and a report are written there.
    `model` is as for `load`. If an autoencoder learnt only some of the data's classes, "anomaly" says how well it
    tells each other class from those.
    """
    remarks = Remarks()
    predictor, trained = replace(model_file.load(run, model=model), remark=remarks), Run(model_file.locate(run).parent)
    if isinstance(predictor, SegmentationPredictor):
        predictor = predictor.with_scale(scale)
    saved = trained.config if trained.started else Config()
    if out:
        require_unused(Path(out), TABLES)
    if predictor.labels and ignore_label is not None:
        predictor = replace(predictor, labels=replace(predictor.labels, ignore=ignore_label))
    # Data that are laid out like the run's are read like the run's.
    globs = Globs(images, masks, Globs(saved.images, saved.masks), left_aside(run))
    listing = list_source(data, masks=predictor.labels is not None, globs=globs)
    listing = in_model_order(listing, predictor.preprocessing.channel_names)
    present = {record.label for record in listing.records if record.label}
    own_classes = saved.classes if set(saved.classes) <= present else ()
    if not patient_pattern and saved.patient_pattern and not name_by_pattern(listing, saved.patient_pattern).problems:
        patient_pattern = saved.patient_pattern
    if not pixel_size and str(saved.data) == str(Path(str(data)).resolve()):  # other pictures have their own
        pixel_size = saved.pixel_size

    def surveyed(classes: Sequence[str]) -> Survey:
        chosen = with_options(listing, classes, patient_pattern, pixel_size)
        found = survey_listing(chosen, labels=predictor.labels, names=names)
        refuse(found.problems)
        return found

    found = surveyed(classes or own_classes)
    predictor = replace(predictor, labels=found.labels)
    parts = parts_in_run(run, found)
    if parts is None and split is None:
        raise JaxsegError(
            f"There is no split.csv beside {run}, so what it trained on is unknown. "
            "Give the whole run folder, or choose cases yourself with --split test or --split all."
        )
    records, note = choose(found.records, split, parts)
    say(note)
    training = [record for record, part in zip(found.records, parts or [], strict=False) if part == "train"]
    tolerance = saved.tolerance if tolerance is None else tolerance
    scores = scorer_for(predictor, tolerance).score(records, training)
    asked, anomaly_notes = set(classes or present), list[str]()
    if isinstance(predictor, ReconstructionPredictor) and asked & set(saved.classes) and asked - set(saved.classes):
        every_class = surveyed(()) if own_classes and not classes else found
        scores, anomaly_notes = with_anomalies(scores, predictor, run, every_class, saved.classes, split)
    say(*anomaly_notes, *remarks.lines())
    settings = {"run": run, "scored on": data, **(saved.settings() if trained.started else {}), "tolerance": tolerance}
    return deliver(
        scores,
        out,
        f"{predictor.spec.name} on {short_name(str(data))}",
        [note, *found.notes, *anomaly_notes, *remarks.lines()],
        settings,
    )
