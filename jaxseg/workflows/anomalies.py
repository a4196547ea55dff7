"""For an autoencoder that learnt some classes only: whether it finds the others."""

from collections.abc import Sequence
from pathlib import Path

from jaxseg.data.case import Record
from jaxseg.data.partition import linked
from jaxseg.data.survey import Survey
from jaxseg.evaluation.anomaly import AnomalyScores
from jaxseg.evaluation.detectors import detect
from jaxseg.evaluation.scorers import Scores
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.reporting.console import say
from jaxseg.workflows.leakage import parts_in_run
from jaxseg.workflows.scoring import Part


def with_anomalies(
    scores: Scores,
    predictor: ReconstructionPredictor,
    run: str | Path,
    found: Survey,
    normal: Sequence[str],
    split: Part | None,
) -> tuple[Scores, list[str]]:
    """`scores` with the AUROC of each class of `found` against the `normal` ones, and notes on it."""
    parts = parts_in_run(run, found)
    if parts is None:
        return scores, ["There is no AUROC: without the run's split.csv, nothing shows which images are new to it."]
    records, unit = _never_met(found, parts, split), "patient" if found.patients_known else "group"
    if {record.label in normal for record in records} != {True, False}:
        needed = f"images of {' or '.join(normal)} and of another class"
        return scores, [f"There is no AUROC: it needs {needed}, from {unit}s that the run never met."]

    training = [one for one, part in zip(found.records, parts, strict=True) if part == "train" and one.label in normal]
    values, notes = detect(predictor, records, training)
    anomalies = AnomalyScores(records, values, normal, unit)
    say(*anomalies.lines())
    extended = Scores(
        scores.summary | {"anomaly": anomalies.summary()},
        scores.tables | {"anomaly": anomalies.rows()},
        [anomalies.section(), *scores.sections],
    )
    which = f"AUROC uses {len(records):,} images, from {unit}s that the run neither trained nor validated on."
    return extended, [which, *anomalies.cautions(), *notes]


def _never_met(found: Survey, parts: Sequence[str | None], split: Part | None) -> list[Record]:
    """Whatever `split` asks for: a training image is at distance 0, which would flatter every detector."""
    groups = linked([record.patient for record in found.records], found.digests)
    met = {group for group, part in zip(groups, parts, strict=True) if part in ("train", "val")}
    new = [record for record, group in zip(found.records, groups, strict=True) if record.label and group not in met]
    if split == "all" or not any(record.split == (split or "test") for record in found.records):
        return new
    return [record for record in new if record.split == (split or "test")]
