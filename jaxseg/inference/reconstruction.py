"""An image from itself, through a narrow layer."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import jax
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.write import map_name, output_name, write_map
from jaxseg.errors import JaxsegError
from jaxseg.inference.predictor import Extras, Predictor, Result
from jaxseg.inference.windows import to_grid
from jaxseg.models import Variables
from jaxseg.models.fusion import resize

_resize = jax.jit(resize, static_argnums=1)


class ReconstructionPredictor(Predictor):
    """`predict` gives the reconstruction in [0, 1], on the input's own grid, with a last axis of channels."""

    table = "errors.csv"

    def activate(self, logits: Array) -> Array:
        return jax.nn.sigmoid(logits)

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        name = output_name(record)
        return {"reconstruction": map_name(name, self.preprocessing.channels), "error": "errors" / name}

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[Result]:
        for case, images in self.outputs(cases):
            files, error = self.output_files(case.record, extras), abs(images - self.originals(case))
            write_map(folder / files["reconstruction"], self._on_grid(images, case), case)
            write_map(folder / files["error"], self._on_grid(error.mean(-1, keepdims=True), case), case)
            yield Result({self.table: [{"mse": self.error(case, images)}]})

    def _answer(self, case: Case) -> np.ndarray:
        return self._on_grid(next(self.outputs([case]))[1], case)

    def _probabilities(self, case: Case) -> np.ndarray:
        raise JaxsegError(f"{self.spec.name} is an autoencoder, and gives no probabilities. Use `predict`.")

    def embed(self, variables: Variables, images: Array) -> Array:
        """Prepared windows -> the concatenated layer. A pure function."""
        return self.model.apply(variables, images, method="embed").astype(np.float32)

    def error(self, case: Case, images: np.ndarray) -> float:
        """The mean squared error of a case's `outputs`."""
        return float(np.square(images - self.originals(case)).mean())

    def originals(self, case: Case) -> np.ndarray:
        """What the network should answer for each slice."""
        shape = self.model.head.shape
        slices = np.asarray(_resize(self.preprocessing.slices(case), shape[0]))
        return np.broadcast_to(slices, (len(slices), *shape))

    def _on_grid(self, images: np.ndarray, case: Case) -> np.ndarray:
        images = images.mean(-1, keepdims=True) if self.preprocessing.channels == 1 else images
        return to_grid(np.asarray(_resize(images, self.spec.size)), case, self.preprocessing)
