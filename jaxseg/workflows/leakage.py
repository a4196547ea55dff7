"""Which cases of a data set an earlier run has already met."""

from collections import Counter
from dataclasses import replace
from os import PathLike, fspath

from jaxseg.data.dataset import Dataset
from jaxseg.data.listing import some
from jaxseg.data.partition import GROUP_PREFIX
from jaxseg.data.survey import Survey
from jaxseg.errors import JaxsegError
from jaxseg.files import read_csv
from jaxseg.inference.model_file import locate
from jaxseg.run_folder import SPLIT

_WORST_LAST = ("test", "val", "train")


def parts_in_run(run: str | PathLike[str], found: Survey) -> list[str | None] | None:
    """The part that each case, its pixels or its patient had in the run. None if the run's split is lost."""
    split = locate(run).with_name(SPLIT)
    if not split.exists():
        return None
    rows = sorted(read_csv(split), key=lambda row: _WORST_LAST.index(row["split"]))
    same_file = {(row["name"], row["image_digest"]): row["split"] for row in rows}
    same_pixels = {row["image_digest"]: row["split"] for row in rows if row["image_digest"]}
    same_patient = {row["patient"]: row["split"] for row in rows if not row["patient"].startswith(GROUP_PREFIX)}
    # Groups by content are numbered anew for each data set, so a known image speaks for its group.
    known = [same_pixels.get(digest or "") for digest in found.digests]
    for part in _WORST_LAST:
        same_patient |= {
            case.patient or "": part
            for case, seen in zip(found.records, known, strict=True)
            if seen == part and (case.patient or "").startswith(GROUP_PREFIX)
        }
    return [
        same_file.get((case.name, digest or "")) or seen or same_patient.get(case.patient or "")
        for case, digest, seen in zip(found.records, found.digests, known, strict=True)
    ]


def keep_parts(dataset: Dataset, earlier: str | PathLike[str]) -> Dataset:
    """Put the patients that an earlier run met where it had them, so that its weights leak into no score."""
    parts = parts_in_run(earlier, dataset)
    if parts is None:
        note = f"There is no {SPLIT} beside {fspath(earlier)}, so nothing shows that the held-out cases are new to it."
        return replace(dataset, notes=[*dataset.notes, note])
    met = sorted(zip(parts, dataset.records, strict=True), key=lambda pair: (None, *_WORST_LAST).index(pair[0]))
    if dataset.split_supplied:
        if leaked := [case.name for part, case in met if part == "train" != case.split]:
            raise JaxsegError(
                f"{fspath(earlier)} trained on cases that are held out here: {some(leaked)}. "
                "Move them to train, or use --allow-leaks."
            )
        return dataset
    if not dataset.part("val"):  # all train, so nothing can leak
        return dataset
    by_patient = {case.patient: part for part, case in met if part}
    if all(by_patient.get(case.patient, case.split) == case.split for case in dataset.records):
        return dataset
    new: dict[str | None, str | None] = {
        case.patient: case.split for case in dataset.records if case.patient not in by_patient
    }
    digests = Counter(digest for digest in dataset.digests if digest)
    linked = {
        case.patient for case, one in zip(dataset.records, dataset.digests, strict=True) if digests[one or ""] > 1
    }
    spare = [patient for patient, part in new.items() if part == "train" and patient not in linked]
    for part in ("val", "test"):  # a new patient replaces those that may no longer be held out, but one still trains
        if part not in (by_patient | new).values() and spare[1:]:
            new[spare.pop()] = part
    placed = new | by_patient
    if not ({"train"} if dataset.labels else {"train", "val"}) <= set(placed.values()):
        raise JaxsegError(f"What {fspath(earlier)} met leaves no case to train or validate on. Add patients.")
    note = f"Patients that {fspath(earlier)} met stay in the part they had there."
    records = [replace(case, split=placed[case.patient]) for case in dataset.records]
    return replace(dataset, records=records, notes=[*dataset.notes, note])
