"""A trained model's scores on a data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from jaxseg.config import Config
from jaxseg.data.case import Record
from jaxseg.data.layouts.patients import name_by_pattern
from jaxseg.data.sources import list_source
from jaxseg.data.survey import Survey, survey
from jaxseg.errors import JaxsegError, refuse
from jaxseg.evaluation.report import write_report
from jaxseg.files import write_csv, write_json
from jaxseg.tasks import model_file
from jaxseg.tasks.base import Scores
from jaxseg.workflows.console import say
from jaxseg.workflows.exposure import parts_in_run
from jaxseg.workflows.run_folder import METRICS, Run, require_unused

Part = Literal["train", "val", "test", "all"]
TABLES = ("images.csv", "patients.csv", "volumes.csv")


def evaluate(
    run: str | Path,
    data: str | Path,
    *,
    split: Part | None = None,
    out: str | Path | None = None,
    tolerance: float | None = None,
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
    ignore_label: int | None = None,
) -> dict[str, Any]:
    """Score a run on the data's test split, or without one on all cases, but never on those it learnt from.

    `split` asks for a part regardless of that. With `out`, the tables and a report are written there.
    """
    task, trained = model_file.load(run), Run(model_file.locate(run).parent)
    saved = trained.config if trained.started else Config()
    if out:
        require_unused(Path(out), TABLES)
    if task.labels and ignore_label is not None:
        task = replace(task, labels=replace(task.labels, ignore=ignore_label))
    # Data that are laid out like the run's are read like the run's.
    listing = list_source(str(data), masks=task.needs_masks)
    if not classes and set(saved.classes) <= {record.label for record in listing.records}:
        classes = saved.classes
    if not patient_pattern and saved.patient_pattern and not name_by_pattern(listing, saved.patient_pattern).problems:
        patient_pattern = saved.patient_pattern
    found = survey(
        str(data), masks=task.needs_masks, classes=classes, patient_pattern=patient_pattern, labels=task.labels
    )
    refuse(found.problems)
    parts = parts_in_run(run, found)
    if parts is None and split is None:
        raise JaxsegError(
            f"There is no split.csv beside {run}, so what it trained on is unknown. "
            "Give the whole run folder, or choose cases yourself with --split test or --split all."
        )
    parts = parts or [None] * len(found.records)
    records, note = _choose(found, parts, split)
    say(note)
    training = [record for record, part in zip(found.records, parts, strict=True) if part == "train"]
    scores = task.score(records, training, tolerance=saved.tolerance if tolerance is None else tolerance)
    return deliver(scores, out, f"{task.architecture.name} on {Path(data).name}", [note, *found.notes])


def deliver(scores: Scores, out: str | Path | None, title: str, notes: Sequence[str]) -> dict[str, Any]:
    if out:
        for name, rows in scores.tables.items():
            write_csv(Path(out) / f"{name}.csv", rows)
        write_json(Path(out) / METRICS, scores.summary)
        say(f"Report: {write_report(Path(out), title, scores.sections, notes=notes)}")
    return scores.summary


def _choose(found: Survey, parts: Sequence[str | None], split: Part | None) -> tuple[list[Record], str]:
    """The cases to score, and a sentence that says which they are. `parts` are their parts in the run."""
    cases = list(zip(found.records, parts, strict=True))
    chosen, which = [case for case in cases if case[0].split == (split or "test")], f"the {split or 'test'} split"
    if split == "all" or not (chosen or split):
        chosen, which = cases, "the data"
    chosen = chosen or [case for case in cases if case[1] == split]
    unseen = [record for record, part in chosen if part not in ("train", "val")]
    records, met = [record for record, _ in chosen] if split else unseen, len(chosen) - len(unseen)
    if not records:
        cause = "The run trained or validated on every case" if chosen else "There is no case"
        raise JaxsegError(f"{cause} of {which}. Give other data, or ask for a --split: val, train or all.")
    note = f"Scoring {len(records)} cases of {which}."
    if met:
        fate = "are among them, so these scores are optimistic" if split else "are left out; --split all keeps them"
        note += f" {met} cases whose image or patient the run trained or validated on {fate}."
    return records, note
