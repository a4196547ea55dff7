"""What `evaluate` and `score` share: which cases are scored, and where the results go."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from jaxseg.data.case import Record
from jaxseg.data.listing import counted
from jaxseg.errors import JaxsegError
from jaxseg.evaluation.scorers import Scores
from jaxseg.files import write_csv, write_json
from jaxseg.reporting.console import dice_line, say
from jaxseg.reporting.page import write_report
from jaxseg.run_folder import METRICS

Part = Literal["train", "val", "test", "all"]
_FAILED = 0.2
TABLES = ("images.csv", "scans.csv", "patients.csv", "volumes.csv", "anomaly.csv")


def choose(
    records: Sequence[Record], split: Part | None, parts: Sequence[str | None] | None = None
) -> tuple[list[Record], str]:
    """The cases to score, and a sentence that says which they are. `parts` are their parts in a run."""
    cases = list(zip(records, parts or [None] * len(records), strict=True))
    chosen, which = [case for case in cases if case[0].split == (split or "test")], f"the {split or 'test'} split"
    if split == "all" or not (chosen or split):
        chosen, which = cases, "the data"
    chosen = chosen or [case for case in cases if case[1] == split]
    unseen = [record for record, part in chosen if part not in ("train", "val")]
    scored, met = [record for record, _ in chosen] if split else unseen, len(chosen) - len(unseen)
    if not scored:
        cause = "The run trained or validated on every case" if chosen else "There is no case"
        raise JaxsegError(f"{cause} of {which}. Give other data, or ask for a --split: val, train or all.")
    note = f"Scoring {counted(len(scored), 'case')} of {which}."
    if met:
        fate = "are among them, so these scores are optimistic" if split else "are left out; --split all keeps them"
        note += f" {met} cases whose image or patient the run trained or validated on {fate}."
    return scored, note


def deliver(
    scores: Scores, out: str | Path | None, title: str, notes: Sequence[str], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the summary and, given a folder, write it there with the tables and a report."""
    say(*(failed := failed_labels(scores.summary)))
    if "scan_dice" in scores.summary:
        say(dice_line(scores.summary))
    if out:
        for name, rows in scores.tables.items():
            write_csv(Path(out) / f"{name}.csv", rows)
        write_json(Path(out) / METRICS, scores.summary)
        say(f"Report: {write_report(Path(out), title, scores.sections, notes=[*notes, *failed], settings=settings)}")
    return scores.summary


def failed_labels(summary: Mapping[str, Any]) -> list[str]:
    """A mean over the labels hides one that the model does not find."""
    return [
        f"Label {name} scores a Dice of only {dice:.2f}: the model has not learnt it. Its masks cannot be used."
        for name, scores in summary.get("per_class", {}).items()
        if (dice := scores["scan_dice"]) is not None and dice < _FAILED
    ]


def short_name(data: str | Path) -> str:
    """For a title. A manifest's folder says more than its own name.

    >>> short_name("/scans/lgg/manifest.csv"), short_name("tfds:mnist")
    ('lgg/manifest.csv', 'tfds:mnist')
    """
    path = Path(data).absolute()
    return f"{path.parent.name}/{path.name}" if path.suffix.lower() == ".csv" else path.name
