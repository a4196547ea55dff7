"""A classifier's scores, beside those of nearest-neighbour on raw pixels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from jaxseg.errors import refuse
from jaxseg.evaluation import metrics
from jaxseg.evaluation.rows import mean, number
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Section, Table

_THUMBNAIL = 32
_QUERIES_AT_ONCE = 256


class ClassificationScores:
    """Accuracy, recall per class and its mean over the classes that occur (balanced accuracy).

    >>> scores = ClassificationScores(["cyst", "stone"])
    >>> scores.add(["a", "b", "c"], [0, 0, 1], [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]], baseline=[0, 0, 0])
    >>> scores.summary()["balanced_accuracy"], scores.summary()["baseline"]["balanced_accuracy"]
    (0.75, 0.5)
    """

    def __init__(self, class_names: Sequence[str]) -> None:
        self._names = list(class_names)
        self._rows: list[dict[str, Any]] = []
        self._counts = np.zeros((len(self._names),) * 2, int)
        self._baseline = np.zeros_like(self._counts)

    def add(
        self,
        names: Sequence[str],
        truth: ArrayLike,
        probabilities: ArrayLike,
        baseline: ArrayLike | None = None,
    ) -> None:
        """Score `probabilities` (n, classes) and `baseline` indices (n,) against `truth` indices (n,)."""
        truth, probabilities = np.asarray(truth), np.asarray(probabilities, np.float32)
        if probabilities.shape != (len(names), len(self._names)):
            raise ValueError(f"Expected {len(names)} x {len(self._names)} probabilities: {probabilities.shape}.")
        if self._rows and (baseline is not None) != self._baseline.any():
            raise ValueError("Give a baseline for every image or for none.")
        refuse(
            f"{name}: the class probabilities are NaN or infinite. Train again at a lower rate."
            for name, shares in zip(names, probabilities, strict=True)
            if not np.isfinite(shares).all()
        )
        for index, (name, true, shares) in enumerate(zip(names, truth, probabilities, strict=True)):
            row = {"name": name, "truth": self._names[true], "predicted": self._names[shares.argmax()]}
            self._counts[true, shares.argmax()] += 1
            if baseline is not None:
                guess = np.asarray(baseline)[index]
                row["baseline"] = self._names[guess]
                self._baseline[true, guess] += 1
            columns = (f"probability:{label}" for label in self._names)
            self._rows.append(row | dict(zip(columns, shares.tolist(), strict=True)))

    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows)

    def summary(self) -> dict[str, Any]:
        """Strict JSON. "confusion" is [truth][predicted]; "baseline", if given, has the same scores."""
        baseline = {"baseline": self._scores(self._baseline)} if self._baseline.any() else {}
        return {**self._scores(self._counts), **baseline, "classes": self._names, "images": len(self._rows)}

    def sections(self) -> list[Section]:
        matrices = {"Model": self._counts}
        text = "Balanced accuracy is the mean recall of the classes that occur."
        if self._baseline.any():
            matrices["Nearest neighbour"] = self._baseline
            text += (
                f" Nearest neighbour answers with the class of the closest training image, at {_THUMBNAIL} x "
                f"{_THUMBNAIL} grey pixels. A model that does not beat it has shown nothing."
            )
        scores = {title: self._scores(counts) for title, counts in matrices.items()}
        overall = [
            {
                "Classifier": title,
                "Balanced accuracy": score["balanced_accuracy"],
                "Accuracy": score["accuracy"],
            }
            for title, score in scores.items()
        ]
        recall = [
            {"Class": name, "Images": count} | {title: score["recall"][name] for title, score in scores.items()}
            for name, count in zip(self._names, self._counts.sum(1).tolist(), strict=True)
        ]
        images = [{key[0].upper() + key[1:]: cell for key, cell in row.items()} for row in self._rows]
        tables = [Table("Overall", overall), Table("Recall per class", recall), Table("Per image", images)]
        caption = "Confusion matrix: counts of images, shaded by their share of the true class."
        figure = Figure("confusion", caption, charts.confusion_matrices(matrices, self._names))
        return [Section("Scores", text, tables, [figure])]

    def _scores(self, counts: np.ndarray) -> dict[str, Any]:
        recall = metrics.sensitivity(counts)
        return {
            "accuracy": number(metrics.ccr(counts)),
            "balanced_accuracy": mean(recall),
            "recall": dict(zip(self._names, map(number, recall), strict=True)),
            "confusion": counts.tolist(),
        }


def thumbnails(images: Iterable[np.ndarray]) -> np.ndarray:
    """Images (H, W, C) as rows of 32 x 32 grey pixels: float32 (n, 1024).

    >>> thumbnails(np.ones((2, 100, 100, 3))).shape
    (2, 1024)
    """
    greys = (Image.fromarray(np.asarray(image, np.float32).mean(-1)) for image in images)
    small = [np.asarray(grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX)) for grey in greys]
    return np.array(small, np.float32).reshape(-1, _THUMBNAIL**2)


def nearest_neighbour(train_thumbs: np.ndarray, train_classes: ArrayLike, thumbs: np.ndarray) -> np.ndarray:
    """For each row of `thumbs` (n, d), the class of the closest row of `train_thumbs` (m, d).

    >>> nearest_neighbour(np.array([[0.0], [1.0]]), [3, 5], np.array([[0.9], [0.2]])).tolist()
    [5, 3]
    """
    train = np.asarray(train_thumbs, np.float64)  # near-identical slices differ by less than float32 resolves
    squares = np.einsum("md,md->m", train, train)
    blocks = np.array_split(thumbs, 1 + len(thumbs) // _QUERIES_AT_ONCE)
    closest = np.concatenate([(squares - 2 * block @ train.T).argmin(1) for block in blocks])
    return np.asarray(train_classes)[closest]
