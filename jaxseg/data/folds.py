"""Dividing patients into folds for cross-validation."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxseg.data.dataset import Dataset
from jaxseg.data.partition import linked, partition
from jaxseg.data.split import strata
from jaxseg.errors import JaxsegError


def pooled(dataset: Dataset) -> Dataset:
    """Every case as a training case, but for a test part that the user supplied."""
    kept = "test" if dataset.split_supplied else None
    return replace(
        dataset, records=[replace(one, split=kept if one.split == kept else "train") for one in dataset.records]
    )


def fold(dataset: Dataset, number: int, folds: int, seed: int) -> Dataset:
    """Fold `number`, from 1, as the test part. Validation is taken from the other folds, so it selects nothing."""
    used = [index for index, record in enumerate(pooled(dataset).records) if record.split == "train"]
    columns = ("records", "summaries", "digests", "mask_digests")
    chosen: dict[str, Any] = {name: [getattr(dataset, name)[index] for index in used] for name in columns}
    found = replace(dataset, **chosen)
    groups = linked([record.patient for record in found.records], found.digests)
    few = 0 if dataset.part("val") else len(groups)  # too few to validate on, even before a fold is left out
    if len(set(groups)) < (needed := 4 if folds == 2 and not few else folds):
        raise JaxsegError(
            f"--folds {folds} needs {needed} patients, and there are {len(set(groups))}. Give fewer folds."
        )
    sizes = Counter(set(groups) if found.labels else groups)  # a segmenter is scored by scan, a classifier by image
    held_out = _deal(strata(groups, [record.label for record in found.records]), sizes, folds, seed)[number - 1]
    records = [
        replace(record, split="test" if group in held_out else "train")
        for record, group in zip(found.records, groups, strict=True)
    ]
    records, _ = partition(records, found.digests, seed=seed, allow_leaks=False, few=few)
    note = f"The test part is fold {number} of {folds}, drawn by patient."
    note += "" if few else " Validation is taken from the other folds."
    return replace(found, records=records, notes=[*found.notes, note], split_supplied=True)


def _deal(
    by_class: Sequence[Sequence[Hashable]], sizes: Mapping[Hashable, int], folds: int, seed: int
) -> list[set[Hashable]]:
    """Each group, the largest first, joins the fold that has least of its class, and of those the smallest.

    >>> [sorted(one) for one in _deal(["abc", "de"], {"a": 5, "b": 3, "c": 1, "d": 4, "e": 2}, 2, seed=0)]
    [['a', 'e'], ['b', 'c', 'd']]
    """
    rng, totals = np.random.default_rng(seed), np.zeros(folds, int)
    dealt: list[set[Hashable]] = [set() for _ in range(folds)]
    for stratum in by_class:
        shuffled, of_class = [stratum[index] for index in rng.permutation(len(stratum)).tolist()], np.zeros(folds, int)
        for group in sorted(shuffled, key=lambda group: -sizes[group]):
            emptiest = np.lexsort((totals, of_class))[0]
            dealt[emptiest].add(group)
            of_class[emptiest] += sizes[group]
            totals[emptiest] += sizes[group]
    return dealt
