"""A classifier's scores, beside those of nearest-neighbour on raw pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxseg.errors import refuse
from jaxseg.evaluation import metrics
from jaxseg.evaluation.bootstrap import RESAMPLES, interval_text, intervals_within_classes
from jaxseg.evaluation.neighbours import THUMBNAIL
from jaxseg.evaluation.rows import Row, mean, number
from jaxseg.reporting import charts
from jaxseg.reporting.page import Figure, Section, Table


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
        patients: Sequence[str] | None = None,
    ) -> None:
        """Score `probabilities` (n, classes) and `baseline` indices (n,) against `truth` indices (n,).

        Without `patients`, each image is its own.
        """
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
            row |= dict(zip(columns, shares.tolist(), strict=True))
            self._rows.append(row | {"patient": patients[index] if patients else name})

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Take in the `rows()` of other scores of these classes, baseline included, fresh or from a CSV file."""
        self.add(
            [row["name"] for row in rows],
            [self._names.index(row["truth"]) for row in rows],
            [[float(row[f"probability:{label}"]) for label in self._names] for row in rows],
            [self._names.index(row["baseline"]) for row in rows],
            [row["patient"] for row in rows],
        )

    def rows(self) -> list[dict[str, Any]]:
        return list(self._rows)

    def summary(self) -> dict[str, Any]:
        """Strict JSON. "confusion" is [truth][predicted]; "baseline", if given, has the same scores.

        "intervals" are of balanced accuracy: the model's, the baseline's, and the first less the second.
        """
        baseline = {"baseline": self._scores(self._baseline)} if self._baseline.any() else {}
        sizes = {"images": len(self._rows), "patients": len({row["patient"] for row in self._rows})}
        scores = {**self._scores(self._counts), **baseline, "intervals": self._intervals()}
        return {**scores, "classes": self._names, **sizes}

    def sections(self) -> list[Section]:
        matrices = {"Model": self._counts}
        text = "Balanced accuracy is the mean recall of the classes that occur."
        if self._baseline.any():
            matrices["Nearest neighbour"] = self._baseline
            text += (
                f" Nearest neighbour answers with the class of the closest training image, at {THUMBNAIL} x "
                f"{THUMBNAIL} grey pixels. A model that does not beat it has shown nothing."
            )
        text += (
            f" Intervals come from {RESAMPLES:,} resamples of whole patients or groups, within each class. "
            "They are too narrow where those are few, and missing where a class has one."
        )
        scores, intervals = {title: self._scores(counts) for title, counts in matrices.items()}, self._intervals()
        if intervals.get("difference"):
            text += f" That of the model less nearest neighbour is {interval_text(intervals['difference'])}."
        overall = [
            {
                "Classifier": title,
                "Balanced accuracy": score["balanced_accuracy"],
                "95% interval": interval_text(interval),
                "Accuracy": score["accuracy"],
            }
            for (title, score), interval in zip(scores.items(), intervals.values(), strict=False)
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

    def _intervals(self) -> dict[str, list[float] | None]:
        guessers = ("predicted", "baseline") if self._baseline.any() else ("predicted",)
        right = np.array([[row[guesser] == row["truth"] for row in self._rows] for guesser in guessers])
        classes = [row["truth"] for row in self._rows]
        truth = np.unique(classes, return_inverse=True)[1]

        def balanced(drawn: np.ndarray) -> list[float]:
            found = [np.mean(np.bincount(truth, drawn * hits) / np.bincount(truth, drawn)) for hits in right]
            return [*found, *-np.diff(found)]

        keys = ("balanced_accuracy", "baseline", "difference") if len(guessers) > 1 else ("balanced_accuracy",)
        found = intervals_within_classes(balanced, [row["patient"] for row in self._rows], classes)
        return dict(zip(keys, found, strict=True)) if found else dict.fromkeys(keys)

    def _scores(self, counts: np.ndarray) -> dict[str, Any]:
        recall = metrics.sensitivity(counts)
        return {
            "accuracy": number(metrics.ccr(counts)),
            "balanced_accuracy": mean(recall),
            "recall": dict(zip(self._names, map(number, recall), strict=True)),
            "confusion": counts.tolist(),
        }
