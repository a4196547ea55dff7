"""Scores that should be high for an image unlike those an autoencoder trained on: its own, and two baselines'."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.grid import Grid
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.evaluation.neighbours import nearest, thumbnail
from jaxseg.inference.classification import ClassificationPredictor
from jaxseg.inference.forward import Forward
from jaxseg.inference.predictor import Predictor
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.models import Variables, model_spec
from jaxseg.models.initialise import with_pretrained
from jaxseg.reporting.console import tracked

_IMAGENET_MODEL = "clf_resnet18"

Describe = Callable[[Iterable[Case]], Iterable[np.ndarray]]  # a row for each case


def detect(
    predictor: ReconstructionPredictor, records: Sequence[Record], training: Sequence[Record]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each record's scores, by the keys of `anomaly.DETECTORS`, and a note on those that are left out."""
    errors = (predictor.error(case, images) for case, images in predictor.outputs(_cases("error", records)))
    scores = {"error": np.fromiter(errors, float)}
    if not np.isfinite(scores["error"]).all():
        raise JaxsegError("The reconstructions hold NaN or infinite values. Train again at a lower rate.")
    if not training:
        return scores, ["Distances are left out: they are to the run's training images, which these data lack."]

    describers: dict[str, Describe] = {
        "features": _mean_over_slices(predictor, predictor.embed),
        "pixels": lambda cases: (thumbnail(predictor.preprocessing.windows(case)) for case in cases),
    }
    notes = []
    try:
        describers["imagenet"] = _imagenet_features(predictor)
    except JaxsegError as error:
        notes.append(f"The ImageNet baseline is left out. {str(error).splitlines()[0]}")
    for key, describe in describers.items():
        known = list(describe(_cases(key, training)))
        scores[key] = nearest(known, describe(_cases(key, records)))[1]
    return scores, notes


def _imagenet_features(predictor: Predictor) -> Describe:
    """The deepest channels, each averaged over its map, at the size that the weights were trained at."""
    spec, variables = with_pretrained(model_spec(_IMAGENET_MODEL, channels=predictor.spec.channels), "imagenet")
    frozen = ClassificationPredictor(spec, variables, replace(predictor.preprocessing, grid=Grid.fixed(spec.size)))

    def pooled(variables: Variables, images: Array) -> Array:
        (deepest,) = frozen.model.apply(variables, images, method="encode").values()
        return deepest.mean((1, 2), jnp.float32)

    return _mean_over_slices(frozen, pooled)


def _mean_over_slices(predictor: Predictor, features: Callable[[Variables, Array], Array]) -> Describe:
    forward = Forward(features, predictor.variables)
    return lambda cases: (slices.mean(0) for _, slices in predictor.outputs(cases, forward))


def _cases(key: str, records: Sequence[Record]) -> Iterator[Case]:
    return map(read_case, tracked(f"Scoring by {key}", records, len(records)))
