"""A class for each whole image."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import jax
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.inference.predictor import Extras, Predictor, Result


class ClassificationPredictor(Predictor):
    """`predict` gives {class: probability}. A volume's are the mean of its slices'."""

    table = "predictions.csv"

    def activate(self, logits: Array) -> Array:
        return jax.nn.softmax(logits)

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        return {}

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[Result]:
        for _, outputs in self.outputs(cases):
            shares = self._shares(outputs)
            columns = {f"probability:{name}": share for name, share in shares.items()}
            yield Result({self.table: [{"predicted": max(shares, key=shares.__getitem__), **columns}]})

    def _answer(self, case: Case) -> dict[str, float]:
        return self._shares(next(self.outputs([case]))[1])

    def _shares(self, outputs: np.ndarray) -> dict[str, float]:
        return dict(zip(self.class_names, outputs.mean(0).tolist(), strict=True))
