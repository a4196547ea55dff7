"""After the last step: the final choices, the scores and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.evaluation.scorers import Scores, SegmentationScorer, scorer_for
from jaxseg.files import read_csv, write_csv, write_json
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import consensus
from jaxseg.inference.predictor import Predictor, as_members
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.inference.tuning import tune
from jaxseg.planning.plan import Plan
from jaxseg.reporting.console import Remarks, say
from jaxseg.reporting.methods import methods
from jaxseg.reporting.page import Section, curves_section, format_cell, write_report
from jaxseg.run_folder import METRICS, SPLIT, Run
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.familiarity import familiar, noting_confidence
from jaxseg.workflows.scoring import failed_labels, short_name
from jaxseg.workflows.unlabelled import predict_unlabelled

_NO_SCORE = (
    "There is no held-out score, because every labelled scan was used for training. For cross-validated scores, give "
    "--folds, or five --minutes for each patient if there are at least three."
)


def finish(run: Run, plan: Plan, dataset: Dataset, own: OwnParts, best_epoch: int, seconds: float | None) -> None:
    """Score the saved model, just as `evaluate` would."""
    predictor, history = replace(model_file.load(run.folder, model=own.model), remark=Remarks()), run.history
    scores: dict[str, Scores] = {}
    if isinstance(predictor, SegmentationPredictor):
        predictor, scores = _completed(predictor, plan, dataset)
        model_file.write(run.folder / model_file.NAME, predictor)
    scorer = scorer_for(predictor, plan.config.tolerance)
    for part in ("val", "test"):
        if dataset.part(part) and part not in scores:
            scores[part] = scorer.score(dataset.part(part), dataset.part("train"))
    loss = history[-1]["train_loss"]
    outcome = (
        f"The training loss ended at {format_cell(loss)}. The model is that of epoch {best_epoch} of {len(history)}."
    )
    source = "the test split" if "test" in scores else "the validation split, which also chose the epoch"
    figures = {"best_epoch": best_epoch, "train_loss": loss} | (
        {"training_seconds": round(seconds, 1)} if seconds else {}
    )
    curves = curves_section(history)
    _publish(run, predictor, dataset, scores, figures, outcome, f"These are its scores on {source}.", curves)


def _completed(
    predictor: SegmentationPredictor, plan: Plan, dataset: Dataset
) -> tuple[SegmentationPredictor, dict[str, Scores]]:
    """With its post-processing and what it is familiar with, and its validation scores if it has any."""
    validation, scores = dataset.part("val"), {}
    if plan.candidates:
        predictor = replace(predictor, postprocessing=tune(predictor, validation, plan.candidates))
    confidences: list[float] = []
    if validation:
        predictions = noting_confidence(predictor, predictor.predictions(map(read_case, validation)), confidences)
        scores["val"] = SegmentationScorer(predictor, plan.config.tolerance).score_masks(predictions)
    return replace(predictor, familiar=familiar(predictor, dataset.part("train") + validation, confidences)), scores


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
    by_name, scorer = (
        {record.name: record for record in dataset.records},
        SegmentationScorer(ensemble, run.config.tolerance),
    )
    held_out = (
        [by_name[row["name"]] for row in read_csv(fold.folder / SPLIT) if row["split"] == "test"] for fold in folds
    )
    predictions = (member.predictions(map(read_case, cases)) for member, cases in zip(members, held_out, strict=True))
    scores = {"test": scorer.score(test)} if (test := dataset.part("test")) else {}
    confidences: list[float] = []
    scores["out_of_fold"] = scorer.score_masks(
        noting_confidence(ensemble, chain.from_iterable(predictions), confidences)
    )
    ensemble = replace(ensemble, familiar=familiar(ensemble, dataset.part("train"), confidences))
    model_file.write(run.folder / model_file.NAME, ensemble)
    outcome = f"The model is the ensemble of {len(folds)} folds."
    source = "These are the out-of-fold scores: each patient's, by the one model that never met it."
    also = f" On the test split, the ensemble scored {scorer.line(scores['test'].summary)}." if test else ""
    curves = replace(curves_section(folds[0].history), title="Training of fold 1")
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
    curves: Section,
) -> None:
    """The report shows the last of `scores`. metrics.json comes last, and marks the run finished."""
    config, shown = run.config, [Scores({}, {}, []), *scores.values()][-1]
    for part, scored in scores.items():
        for name, rows in scored.tables.items():
            write_csv(run.folder / "scores" / f"{part}_{name}.csv", rows)
    cautions = failed_labels(shown.summary) + (
        predictor.remark.lines() if isinstance(predictor.remark, Remarks) else []
    )
    cautions += [] if scores else [_NO_SCORE]
    title = f"{model_title(config)} on {'synthetic phantoms' if dataset.synthetic else short_name(str(config.data))}"
    chosen: list[str] = []
    if isinstance(predictor, SegmentationPredictor):
        by = "Chosen on validation patients:" if dataset.part("val") else "Without validation:"
        by = "As most folds have it:" if predictor.members > 1 else by
        chosen = [" ".join([by, *predictor.postprocessing.describe(predictor.labels)])] if config.tune else []
        stated = replace(config, folds=predictor.members) if predictor.members > 1 else config
        how = methods(stated, dataset, predictor.preprocessing, model_title(config), [outcome, *chosen, *dataset.notes])
        leaking = [note for note in dataset.notes if "optimistic" in note]
        sections, notes = [*shown.sections[:-1], how, curves, *shown.sections[-1:]], [source] * bool(scores) + leaking
    else:
        sections, notes = [shown.sections[0], curves, *shown.sections[1:]], [f"{outcome} {source}", *dataset.notes]
    report = write_report(run.folder, title, sections, notes=[*notes, *cautions], settings=config.settings())
    summaries = {part: scored.summary for part, scored in scores.items()}
    write_json(run.folder / METRICS, {**figures, **predictor.spec.counts(predictor.own_model), **summaries})
    say(
        outcome + " The data are synthetic." * dataset.synthetic,
        *chosen,
        *cautions,
        *(f"{part}: {scorer_for(predictor, config.tolerance).line(summary)}" for part, summary in summaries.items()),
        f"Report: {report}",
    )
    if dataset.unlabelled and predictor.labels and not config.fold:
        predict_unlabelled(run, predictor, dataset.unlabelled)
