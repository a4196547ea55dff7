"""A finished run's tables, report and closing lines."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jaxseg.config import Config
from jaxseg.data.dataset import Dataset
from jaxseg.data.listing import LeakNote
from jaxseg.evaluation.scorers import Scores, scorer_for
from jaxseg.files import write_csv, write_json
from jaxseg.inference.predictor import Predictor
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.reporting.console import Remarks, say
from jaxseg.reporting.methods import methods
from jaxseg.reporting.page import Section, write_report
from jaxseg.run_folder import METRICS, Run
from jaxseg.workflows.scoring import failed_labels, short_name
from jaxseg.workflows.unlabelled import predict_unlabelled

_NO_SCORE = (
    "There is no held-out score, because every labelled scan was used for training. For cross-validated scores, give "
    "--folds, or five --minutes for each patient if there are at least three."
)


def model_title(config: Config) -> str:
    parts = [f"the {name} {kind}" for kind in ("encoder", "decoder") if (name := getattr(config, kind))]
    return f"{config.model} with {' and '.join(parts)}" if parts else str(config.model)


def publish(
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
        leaking = [note for note in dataset.notes if isinstance(note, LeakNote)]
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
