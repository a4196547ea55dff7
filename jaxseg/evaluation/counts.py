"""Counting where two masks agree, whether or not their labels overlap."""

import numpy as np

from jaxseg.data.labels import Coverage

_PIXELS_AT_ONCE = 1 << 22


def label_counts(truth: Coverage, predicted: Coverage) -> np.ndarray:
    """(1 + labels, 2, 2): a confusion matrix [truth, predicted] for each label, with zeros if it was not drawn.

    The first is for all labels together. A pixel lies on its diagonal only if every label is right there.

    >>> from jaxseg.data.labels import LabelScheme
    >>> masks = (LabelScheme((0, 1, 2)).coverage(np.array(mask)) for mask in ([0, 1, 2, 255], [0, 2, 2, 1]))
    >>> label_counts(*masks).tolist()
    [[[1, 0], [1, 1]], [[2, 0], [1, 0]], [[1, 1], [0, 1]]]
    """
    kinds = len(truth.table) * len(predicted.table)
    pairs = truth.rows.astype(np.min_scalar_type(kinds)) * len(predicted.table) + predicted.rows
    blocks = np.array_split(pairs.ravel(), 1 + pairs.size // _PIXELS_AT_ONCE)  # bincount copies to 64 bits
    pixels = np.sum([np.bincount(block, minlength=kinds) for block in blocks], axis=0).reshape(len(truth.table), -1)
    rows, columns = (pixels * truth.known[:, None]).nonzero()
    true, found = truth.table[rows] & truth.annotated, predicted.table[columns] & truth.annotated
    labelled, wrong = true.any(1), (true != found).any(1)
    cells = 2 * np.column_stack([labelled, true]) + np.column_stack([labelled != wrong, found])
    counts = np.tensordot(pixels[rows, columns], cells[..., None] == np.arange(4), 1).reshape(-1, 2, 2)
    counts[1:][~truth.annotated] = 0
    return counts
