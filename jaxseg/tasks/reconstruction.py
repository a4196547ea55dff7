"""An image from itself, through a narrow layer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxseg.data.case import Case, Record
from jaxseg.data.read import read_case
from jaxseg.data.write import map_name, output_name, write_map
from jaxseg.evaluation.reconstruction import ReconstructionScores
from jaxseg.inference.windows import to_grid
from jaxseg.models.fusion import resize
from jaxseg.tasks.base import Extras, Row, Scores, Task, like_input
from jaxseg.training.losses import mean_squared_error
from jaxseg.training.steps import Batch

_resize = jax.jit(resize, static_argnums=1)


class Reconstruction(Task):
    """`predict` gives the reconstruction in [0, 1], on the input's own grid, with a last axis of channels."""

    headline = ("mse", "mean_image_mse")
    table = "errors.csv"

    @staticmethod
    def activate(logits: Array) -> Array:
        return jax.nn.sigmoid(logits)

    def measure(self, logits: Array, batch: Batch) -> dict[str, Array]:
        loss = mean_squared_error(logits, resize(batch.images, logits.shape[1]))
        return {"loss": loss, "weight": jnp.ones_like(loss)}

    def metrics(self, measures: Mapping[str, np.ndarray]) -> dict[str, float | None]:
        return {}

    def score(self, records: Sequence[Record], training: Sequence[Record], *, tolerance: float) -> Scores:
        total, count = np.zeros(self.model.head.shape), 0
        for case in map(read_case, training or records):
            originals = self._originals(case)
            total, count = total + originals.sum(0), count + len(originals)
        scores = ReconstructionScores(total / count)
        for case, images in self.outputs(map(read_case, records)):
            name = case.record.name
            names = [f"{name} [{index}]" for index in range(len(images))] if len(images) > 1 else [name]
            scores.add(names, self._originals(case), images)
        return Scores(
            scores.summary(), {"images": scores.rows()}, scores.sections(held_out=set(records).isdisjoint(training))
        )

    def output_files(self, record: Record, extras: Extras) -> dict[str, Path]:
        name = output_name(record)
        return {"reconstruction": map_name(name, self.preprocessing.channels), "error": "errors" / name}

    def write(self, cases: Iterable[Case], folder: Path, extras: Extras) -> Iterator[list[Row]]:
        for case, images in self.outputs(cases):
            files, error = self.output_files(case.record, extras), abs(images - self._originals(case))
            write_map(folder / files["reconstruction"], self._on_grid(images, case), case)
            write_map(folder / files["error"], self._on_grid(error.mean(-1, keepdims=True), case), case)
            yield [{"mse": float(np.square(error).mean())}]

    def _answer(self, case: Case) -> np.ndarray:
        return like_input(self._on_grid(next(self.outputs([case]))[1], case), case)

    def _originals(self, case: Case) -> np.ndarray:
        """What the network should answer for each slice."""
        shape = self.model.head.shape
        slices = np.asarray(_resize(self.preprocessing.slices(case), shape[0]))
        return np.broadcast_to(slices, (len(slices), *shape))

    def _on_grid(self, images: np.ndarray, case: Case) -> np.ndarray:
        images = images.mean(-1, keepdims=True) if self.preprocessing.channels == 1 else images
        return to_grid(np.asarray(_resize(images, self.preprocessing.size)), case, self.preprocessing)
