"""A data set that is ready to train on: read, free of problems, and split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxseg.data.arrays import Arrays
from jaxseg.data.labels import Names, label_shares
from jaxseg.data.layouts import Globs
from jaxseg.data.listing import LeakNote, some
from jaxseg.data.partition import leaks, missing_classes, partition, unplaced
from jaxseg.data.survey import Survey, survey
from jaxseg.errors import refuse

__all__ = ["Dataset", "Survey", "open_dataset", "survey", "with_split"]

_WITHOUT_A_CASE = {
    "train": "the model cannot learn it",
    "val": "validation cannot tell whether it is being learnt",
    "test": "there is no test score for finding it",
}


@dataclass(frozen=True)
class Dataset(Survey):
    """A survey without problems, whose records each lie in train, val or test."""

    split_supplied: bool


def open_dataset(
    source: str | Arrays,
    *,
    masks: bool,
    globs: Globs = Globs(),
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
    ignore_label: int | None = None,
    names: Names = (),
    pixel_size: float | None = None,
    allow_leaks: bool = False,
    seed: int = 0,
    few: int = 0,
) -> Dataset:
    """Read and split a folder, a manifest, "tfds:NAME", "brain-tumor-cheng" or "demo".

    `masks` requires masks or ignores them. All problems are refused at once.
    """
    found = survey(
        source,
        masks=masks,
        globs=globs,
        classes=classes,
        patient_pattern=patient_pattern,
        ignore_label=ignore_label,
        pixel_size=pixel_size,
        names=names,
    )
    supplied = any(record.split for record in found.records)
    found = with_split(found, seed=seed, allow_leaks=allow_leaks, few=few)
    refuse(found.problems)
    return Dataset(**vars(found), split_supplied=supplied)


def with_split(found: Survey, *, seed: int = 0, allow_leaks: bool = False, few: int = 0) -> Survey:
    """The survey with every case in a part, or with its problems. See `partition` for `few`."""
    records = found.records
    leaked = leaks(records, found.digests)
    problems = found.problems + unplaced(records) + ([] if allow_leaks else leaked)
    if problems:  # a split of what is left would only add misleading problems
        return replace(found, problems=problems)
    records, notes = partition(records, found.digests, seed=seed, allow_leaks=allow_leaks, few=few)
    if leaked:
        notes.append(LeakNote("The split leaks, as allowed, so scores are optimistic."))
    found = replace(found, records=records)
    return replace(found, notes=found.notes + notes + missing_classes(records) + _missing_labels(found))


def _missing_labels(found: Survey) -> list[str]:
    notes = []
    for part, consequence in _WITHOUT_A_CASE.items():
        cases = found.summaries_of(part)
        shares = label_shares(found.labels, cases) if found.labels and cases else []
        if absent := [share.name for share in shares if not share.cases]:
            notes.append(f"No {part} case shows label {some(absent, 8)}, so {consequence}.")
    return notes
