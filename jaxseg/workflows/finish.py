"""After the last step: the final choices, the scores and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.files import read_csv, write_csv, write_json
from jaxseg.planning.fingerprint import Fingerprint
from jaxseg.reporting.console import say, score_line
from jaxseg.reporting.page import Section, curves_section, format_cell, write_report
from jaxseg.tasks import Segmentation, Task, model_file
from jaxseg.tasks.base import Scores, as_members
from jaxseg.tasks.decision import AXES, Decision, consensus
from jaxseg.tasks.segmentation import score_masks
from jaxseg.tasks.tuning import THRESHOLDS, tune
from jaxseg.workflows.run_folder import METRICS, SPLIT, Run
from jaxseg.workflows.scoring import short_name
from jaxseg.workflows.selection import best_epoch


def finish(run: Run, dataset: Dataset, found: Fingerprint | None, seconds: float | None) -> None:
    """Score the saved model, just as `evaluate` would."""
    config, task, history = run.config, model_file.load(run.folder), run.history
    if isinstance(task, Segmentation) and config.tune and found:
        task = replace(task, decision=_decide(config, task, dataset, found))
        model_file.write(run.folder / model_file.NAME, task)
    scores = {
        part: task.score(records, dataset.part("train"), tolerance=config.tolerance)
        for part in ("val", "test")
        if (records := dataset.part(part))
    }
    best, loss = best_epoch(task, history, config), history[-1]["train_loss"]
    outcome = f"The training loss ended at {format_cell(loss)}. The model is that of epoch {best} of {len(history)}."
    source = "the test split" if "test" in scores else "the validation split, which also chose the epoch"
    figures = {"best_epoch": best, "train_loss": loss} | ({"training_seconds": round(seconds, 1)} if seconds else {})
    _publish(
        run, task, dataset, scores, figures, outcome, f"These are its scores on {source}.", [curves_section(history)]
    )


def finish_folds(run: Run, folds: Sequence[Run], dataset: Dataset) -> None:
    """Score each patient by the fold that held it out, and a test part by all folds together."""
    members = [task for fold in folds if isinstance(task := model_file.load(fold), Segmentation)]
    if len({(task.preprocessing, task.labels) for task in members}) > 1:
        raise JaxsegError(f"The folds in {run.folder} prepare their images differently. Train them anew.")
    ensemble = replace(
        members[0],
        variables=as_members([task.variables for task in members]),
        members=len(members),
        decision=consensus([task.decision for task in members]),
    )
    model_file.write(run.folder / model_file.NAME, ensemble)
    by_name, tolerance = {record.name: record for record in dataset.records}, run.config.tolerance
    held_out = (
        [by_name[row["name"]] for row in read_csv(fold.folder / SPLIT) if row["split"] == "test"] for fold in folds
    )
    predictions = (task.predictions(map(read_case, cases)) for task, cases in zip(members, held_out, strict=True))
    scores = {"test": ensemble.score(test, [], tolerance=tolerance)} if (test := dataset.part("test")) else {}
    scores["out_of_fold"] = score_masks(chain.from_iterable(predictions), ensemble.labels, tolerance)
    outcome = f"The model is the ensemble of {len(folds)} folds."
    source = "These are the out-of-fold scores: each patient's, by the one model that never met it."
    also = f" The ensemble scored {score_line('test', scores['test'].summary, ensemble.headline)}." if test else ""
    curves = [replace(curves_section(folds[0].history), title="Training of fold 1")]
    _publish(run, ensemble, dataset, scores, {"folds": len(folds)}, outcome, source + also, curves)


def _decide(config: Config, task: Segmentation, dataset: Dataset, found: Fingerprint) -> Decision:
    may = config.tune or ()
    # Clean-up is allowed for what the training masks show, and only on the kind of scan that they show it for.
    same_scans = bool(found.stack_depth) == bool(task.preprocessing.stack_depth)
    allowed = Decision(
        flips=tuple(map(AXES.index, config.flips or ())) if "flips" in may and config.augment else (),
        largest=found.single if "largest" in may and same_scans else (),
        in_3d=bool(found.stack_depth) or any(summary.shape[0] > 1 for summary in dataset.summaries),
    )
    thresholds = THRESHOLDS if "threshold" in may and task.labels.count == 2 else THRESHOLDS[:1]
    return tune(task, dataset.part("val"), allowed, thresholds)


def _publish(
    run: Run,
    task: Task,
    dataset: Dataset,
    scores: Mapping[str, Scores],
    figures: Mapping[str, Any],
    outcome: str,
    source: str,
    curves: Sequence[Section],
) -> None:
    """The report shows the last of `scores`. metrics.json comes last, and marks the run finished."""
    config, (*_, shown) = run.config, scores.values()
    for part, scored in scores.items():
        for name, rows in scored.tables.items():
            write_csv(run.folder / "scores" / f"{part}_{name}.csv", rows)
    chosen = task.decision.describe(task.labels) if isinstance(task, Segmentation) and config.tune else []
    notes = [" ".join(["Chosen on validation patients:", *chosen])] if chosen else []
    report = write_report(
        run.folder,
        f"{config.model} on {'synthetic phantoms' if dataset.synthetic else short_name(str(config.data))}",
        [shown.sections[0], *curves, *shown.sections[1:]],
        notes=[f"{outcome} {source}", *notes, *dataset.notes],
        settings=config.settings(),
    )
    summaries = {part: scored.summary for part, scored in scores.items()}
    write_json(run.folder / METRICS, {**figures, **task.architecture.counts(), **summaries})
    say(
        outcome + " The data are synthetic." * dataset.synthetic,
        *notes,
        *(score_line(part, summary, task.headline) for part, summary in summaries.items()),
        f"Report: {report}",
    )
