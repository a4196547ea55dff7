"""A trained model's scores on a data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from jaxseg.config import Config
from jaxseg.data.case import Record
from jaxseg.data.survey import Survey, survey
from jaxseg.errors import JaxsegError, refuse
from jaxseg.evaluation.report import write_report
from jaxseg.files import write_csv, write_json
from jaxseg.tasks import model_file
from jaxseg.tasks.base import Scores
from jaxseg.workflows.console import say
from jaxseg.workflows.exposure import parts_in_run
from jaxseg.workflows.run_folder import CONFIG, METRICS, Run, require_unused

Part = Literal["train", "val", "test", "all"]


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
    if out:
        require_unused(Path(out))
    if task.labels and ignore_label is not None:
        task = replace(task, labels=replace(task.labels, ignore=ignore_label))
    found = survey(
        str(data),
        masks=task.needs_masks,
        classes=classes,
        patient_pattern=patient_pattern,
        labels=task.labels,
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
    if tolerance is None:
        tolerance = trained.config.tolerance if (trained.folder / CONFIG).exists() else Config.tolerance
    scores = task.score(records, training, tolerance=tolerance)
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
    wanted = split or "test"
    chosen = [case for case in cases if case[0].split == wanted] or [case for case in cases if case[1] == wanted]
    which = f"the {wanted} split"
    if split == "all" or not (chosen or split):
        chosen, which = cases, "all the data"
    unseen = [record for record, part in chosen if part not in ("train", "val")]
    records, met = [record for record, _ in chosen] if split else unseen, len(chosen) - len(unseen)
    if not records:
        cause = "The run trained or validated on every case" if chosen else "There is no case"
        raise JaxsegError(f"{cause} of {which}. Give other data, or ask for a --split: val, train or all.")
    note = f"Scoring {len(records)} cases of {which}."
    if met:
        fate = "are among them, so these scores are optimistic" if split else "are left out"
        note += f" {met} cases whose image or patient the run trained or validated on {fate}."
    return records, note
