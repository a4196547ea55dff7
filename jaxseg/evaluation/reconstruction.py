"""An autoencoder's error, beside that of always answering with the mean training image."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from jaxseg.errors import refuse
from jaxseg.evaluation.rows import column, mean
from jaxseg.reporting import figures
from jaxseg.reporting.gallery import Gallery
from jaxseg.reporting.page import Figure, Section, Table, format_cell

_PICTURES = 12
_TILE = 192


class ReconstructionScores:
    """Mean squared errors of images in [0, 1]. `mean_image` (H, W, C) comes from the training part.

    >>> scores = ReconstructionScores(np.zeros((2, 2, 1)))
    >>> scores.add(["a.png"], np.ones((1, 2, 2, 1)), np.full((1, 2, 2, 1), 0.5))
    >>> scores.summary()
    {'mse': 0.25, 'mean_image_mse': 1.0, 'images': 1}
    """

    def __init__(self, mean_image: np.ndarray) -> None:
        self._mean_image = np.asarray(mean_image, np.float32)
        self._rows: list[dict[str, Any]] = []
        self._gallery: Gallery[tuple[str, Image.Image]] = Gallery(_PICTURES)

    def add(
        self, names: Sequence[str], inputs: np.ndarray, outputs: np.ndarray, valid: np.ndarray | None = None
    ) -> None:
        """Score `outputs` against `inputs`, both (n, H, W, C), where `valid` (n, H, W) is true."""
        inputs, outputs = np.asarray(inputs, np.float32), np.asarray(outputs, np.float32)
        valid = np.ones(inputs.shape[:3], bool) if valid is None else np.asarray(valid, bool)
        expected = (len(names), *self._mean_image.shape)
        if not (inputs.shape == outputs.shape == expected and valid.shape == expected[:3]):
            raise ValueError(f"Expected {expected}, not {inputs.shape}, {outputs.shape} and {valid.shape}.")
        refuse(
            f"{name}: the reconstruction holds NaN or infinite values. Train again at a lower rate."
            for name, output in zip(names, outputs, strict=True)
            if not np.isfinite(output).all()
        )
        for name, image, output, kept in zip(names, inputs, outputs, valid, strict=True):
            mse, baseline = (float(np.square(guess - image)[kept].mean()) for guess in (output, self._mean_image))
            self._rows.append({"name": name, "mse": mse, "mean_image_mse": baseline})
            caption = f"{name}: MSE {format_cell(mse)} (mean image {format_cell(baseline)})"
            self._gallery.offer(-mse, partial(_example, caption, image, output))

    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows)

    def summary(self) -> dict[str, Any]:
        means = {key: mean(column(self._rows, key)) for key in ("mse", "mean_image_mse")}
        return {**means, "images": len(self._rows)}

    def sections(self, *, held_out: bool = True) -> list[Section]:
        def scores(row: dict[str, Any]) -> dict[str, Any]:
            return {
                "Held-out MSE" if held_out else "MSE": row["mse"],
                "Mean image's MSE": row["mean_image_mse"],
            }

        tables = [
            Table("Means", [{"Images": len(self._rows), **scores(self.summary())}]),
            Table("Per image", [{"Image": row["name"], **scores(row)} for row in self._rows]),
        ]
        pictures = [
            Figure(f"reconstruction-{rank:02}", caption, figures.png(picture), small=True)
            for rank, (caption, picture) in enumerate(self._gallery.examples, start=1)
        ]
        return [
            Section(
                "Scores",
                "The mean squared error means something only below that of always answering with the mean "
                "training image.",
                tables,
            ),
            Section(
                "Examples",
                "Input, reconstruction and absolute error, spread from the worst MSE to the best.",
                figures=pictures,
            ),
        ]


def _example(caption: str, image: np.ndarray, output: np.ndarray) -> tuple[str, Image.Image]:
    # One fixed scale, since stretching would flatter a washed-out reconstruction.
    panels = (np.rint(255 * panel.clip(0, 1)).astype(np.uint8) for panel in (image, output, abs(output - image)))
    size = _TILE, max(1, _TILE * image.shape[0] // image.shape[1])
    return caption, figures.montage([Image.fromarray(figures.to_rgb(panel)).resize(size) for panel in panels], 3)
