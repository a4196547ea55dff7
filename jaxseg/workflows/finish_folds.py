"""After the last fold: the ensemble and its out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from jaxseg.data.dataset import Dataset
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.evaluation.scorers import ClassificationScorer, Scores, SegmentationScorer, scorer_for
from jaxseg.files import read_csv
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import consensus
from jaxseg.inference.predictor import as_members
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.reporting.console import Remarks
from jaxseg.reporting.page import curves_section
from jaxseg.run_folder import SPLIT, Run
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.familiarity import familiar, noting_confidence
from jaxseg.workflows.publish import publish


def finish_folds(run: Run, folds: Sequence[Run], dataset: Dataset, own: OwnParts) -> None:
    """Score each patient by the fold that held it out, and a test part by all folds together."""
    remarks = Remarks()
    members = [replace(model_file.load(fold, model=own.model), remark=remarks) for fold in folds]
    if len({(member.preprocessing, member.labels) for member in members}) > 1:
        raise JaxsegError(f"The folds in {run.folder} prepare their images differently. Train them anew.")
    ensemble = replace(members[0], variables=as_members([member.variables for member in members]), members=len(members))
    tolerance = run.config.tolerance
    if isinstance(ensemble, SegmentationPredictor):
        segmenters = [member for member in members if isinstance(member, SegmentationPredictor)]
        ensemble, out_of_fold = _completed(ensemble, segmenters, folds, dataset, tolerance)
    else:
        tables = (read_csv(fold.folder / "scores" / "test_images.csv") for fold in folds)
        out_of_fold = ClassificationScorer(ensemble, tolerance).pooled(tables)
    scorer = scorer_for(ensemble, tolerance)
    scores = {"test": scorer.score(test, dataset.part("train"))} if (test := dataset.part("test")) else {}
    scores["out_of_fold"] = out_of_fold
    model_file.write(run.folder / model_file.NAME, ensemble)
    outcome = f"The model is the ensemble of {len(folds)} folds."
    source = "These are the out-of-fold scores: each patient's, by the one model that never met it."
    also = f" On the test split, the ensemble scored {scorer.line(scores['test'].summary)}." if test else ""
    curves = replace(curves_section(folds[0].history), title="Training of fold 1")
    publish(run, ensemble, dataset, scores, {"folds": len(folds)}, outcome, source + also, curves)


def _completed(
    ensemble: SegmentationPredictor,
    members: Sequence[SegmentationPredictor],
    folds: Sequence[Run],
    dataset: Dataset,
    tolerance: float,
) -> tuple[SegmentationPredictor, Scores]:
    """With its post-processing and what it is familiar with, and the out-of-fold scores."""
    ensemble = replace(ensemble, postprocessing=consensus([member.postprocessing for member in members]))
    by_name = {record.name: record for record in dataset.records}
    held_out = (
        [by_name[row["name"]] for row in read_csv(fold.folder / SPLIT) if row["split"] == "test"] for fold in folds
    )
    predictions = (member.predictions(map(read_case, cases)) for member, cases in zip(members, held_out, strict=True))
    confidences: list[float] = []
    noted = noting_confidence(ensemble, chain.from_iterable(predictions), confidences)
    scores = SegmentationScorer(ensemble, tolerance).score_masks(noted)
    return replace(ensemble, familiar=familiar(ensemble, dataset.part("train"), confidences)), scores
