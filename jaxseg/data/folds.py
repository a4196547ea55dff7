"""Dividing patients into folds for cross-validation."""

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
    rng, by_class = np.random.default_rng(seed), strata(groups, [record.label for record in found.records])
    dealt = [stratum[index] for stratum in by_class for index in rng.permutation(len(stratum))]
    held_out = set(dealt[number - 1 :: folds])
    records = [
        replace(record, split="test" if group in held_out else "train")
        for record, group in zip(found.records, groups, strict=True)
    ]
    records, _ = partition(records, found.digests, seed=seed, allow_leaks=False, few=few)
    note = f"The test part is fold {number} of {folds}, drawn by patient."
    note += "" if few else " Validation is taken from the other folds."
    return replace(found, records=records, notes=[*found.notes, note], split_supplied=True)
