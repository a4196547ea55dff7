"""After the last step: the final choices, the scores and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.evaluation.scorers import Scores, score_masks, scorer_for
from jaxseg.files import read_csv, write_csv, write_json
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import consensus
from jaxseg.inference.predictor import Predictor, as_members
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.inference.tuning import tune
from jaxseg.planning.plan import Plan
from jaxseg.reporting.console import Remarks, say, score_line
from jaxseg.reporting.page import Section, curves_section, format_cell, write_report
from jaxseg.run_folder import METRICS, SPLIT, Run
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.scoring import failed_labels, short_name


def finish(run: Run, plan: Plan, dataset: Dataset, own: OwnParts, best_epoch: int, seconds: float | None) -> None:
    """Score the saved model, just as `evaluate` would."""
    predictor, history = replace(model_file.load(run.folder, model=own.model), remark=Remarks()), run.history
    if isinstance(predictor, SegmentationPredictor) and plan.candidates:
        predictor = replace(predictor, postprocessing=tune(predictor, dataset.part("val"), plan.candidates))
        model_file.write(run.folder / model_file.NAME, predictor)
    scorer = scorer_for(predictor, plan.config.tolerance)
    scores = {
        part: scorer.score(dataset.part(part), dataset.part("train")) for part in ("val", "test") if dataset.part(part)
    }
    loss = history[-1]["train_loss"]
    outcome = (
        f"The training loss ended at {format_cell(loss)}. The model is that of epoch {best_epoch} of {len(history)}."
    )
    source = "the test split" if "test" in scores else "the validation split, which also chose the epoch"
    figures = {"best_epoch": best_epoch, "train_loss": loss} | (
        {"training_seconds": round(seconds, 1)} if seconds else {}
    )
    curves = [curves_section(history)]
    _publish(run, predictor, dataset, scores, figures, outcome, f"These are its scores on {source}.", curves)


def finish_folds(run: Run, folds: Sequence[Run], dataset: Dataset, own: OwnParts) -> None:
    """Score each patient by the fold that held it out, and a test part by all folds together."""
    remarks = Remarks()
    loaded = (replace(model_file.load(fold, model=own.model), remark=remarks) for fold in folds)
    members = [member for member in loaded if isinstance(member, SegmentationPredictor)]
    if len({(member.preprocessing, member.labels) for member in members}) > 1:
        raise JaxsegError(f"The folds in {run.folder} prepare their images differently. Train them anew.")
    ensemble = replace(
        members[0],
        variables=as_members([member.variables for member in members]),
        members=len(members),
        postprocessing=consensus([member.postprocessing for member in members]),
    )
    model_file.write(run.folder / model_file.NAME, ensemble)
    by_name, scorer = {record.name: record for record in dataset.records}, scorer_for(ensemble, run.config.tolerance)
    held_out = (
        [by_name[row["name"]] for row in read_csv(fold.folder / SPLIT) if row["split"] == "test"] for fold in folds
    )
    predictions = (member.predictions(map(read_case, cases)) for member, cases in zip(members, held_out, strict=True))
    scores = {"test": scorer.score(test)} if (test := dataset.part("test")) else {}
    scores["out_of_fold"] = score_masks(chain.from_iterable(predictions), ensemble.labels, scorer.tolerance)
    outcome = f"The model is the ensemble of {len(folds)} folds."
    source = "These are the out-of-fold scores: each patient's, by the one model that never met it."
    also = f" The ensemble scored {score_line('test', scores['test'].summary, scorer.headline)}." if test else ""
    curves = [replace(curves_section(folds[0].history), title="Training of fold 1")]
    _publish(run, ensemble, dataset, scores, {"folds": len(folds)}, outcome, source + also, curves)


def model_title(config: Config) -> str:
    parts = [f"the {name} {kind}" for kind in ("encoder", "decoder") if (name := getattr(config, kind))]
    return f"{config.model} with {' and '.join(parts)}" if parts else str(config.model)


def _publish(
    run: Run,
    predictor: Predictor,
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
    chosen = (
        predictor.postprocessing.describe(predictor.labels)
        if isinstance(predictor, SegmentationPredictor) and config.tune
        else []
    )
    notes = [" ".join(["Chosen on validation patients:", *chosen])] if chosen else []
    notes += failed_labels(shown.summary) + (predictor.remark.lines() if isinstance(predictor.remark, Remarks) else [])
    report = write_report(
        run.folder,
        f"{model_title(config)} on {'synthetic phantoms' if dataset.synthetic else short_name(str(config.data))}",
        [shown.sections[0], *curves, *shown.sections[1:]],
        notes=[f"{outcome} {source}", *notes, *dataset.notes],
        settings=config.settings(),
    )
    summaries = {part: scored.summary for part, scored in scores.items()}
    write_json(run.folder / METRICS, {**figures, **predictor.spec.counts(predictor.own_model), **summaries})
    say(
        outcome + " The data are synthetic." * dataset.synthetic,
        *notes,
        *(
            score_line(part, summary, scorer_for(predictor, config.tolerance).headline)
            for part, summary in summaries.items()
        ),
        f"Report: {report}",
    )
