"""After the last step: the final choices and the scores."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from jaxseg.data.dataset import Dataset
from jaxseg.evaluation.scorers import Scores, SegmentationScorer, scorer_for
from jaxseg.inference import model_file
from jaxseg.inference.familiar import Familiar
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.inference.tuning import Candidates, tune
from jaxseg.planning.plan import Plan
from jaxseg.reporting.console import Remarks
from jaxseg.reporting.page import curves_section, format_cell
from jaxseg.run_folder import Run
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.familiarity import measure_scans, noting_confidence
from jaxseg.workflows.publish import publish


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
    publish(run, predictor, dataset, scores, figures, outcome, f"These are its scores on {source}.", curves)


def _completed(
    predictor: SegmentationPredictor, plan: Plan, dataset: Dataset
) -> tuple[SegmentationPredictor, dict[str, Scores]]:
    """With its post-processing and what it is familiar with, and its validation scores if it has any."""
    validation, scores = dataset.part("val"), {}
    confidences: list[float] = []
    with ThreadPoolExecutor(1) as pool:  # on the core that compiling the network leaves idle
        measured = pool.submit(measure_scans, predictor, dataset.part("train") + validation)
        predictor, predictions = tune(predictor, validation, plan.candidates or Candidates())
        if validation:
            noted = noting_confidence(predictor, predictions, confidences)
            scores["val"] = SegmentationScorer(predictor, plan.config.tolerance).score_masks(noted)
    return predictor.revised(familiar=Familiar.fit(*measured.result(), confidences)), scores
