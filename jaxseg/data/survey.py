"""Reading a whole data set once: small facts about each case, and everything that is wrong."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import numpy as np

from jaxseg.data.arrays import Arrays
from jaxseg.data.case import Geometry, Record
from jaxseg.data.groups import group_by_content, signature
from jaxseg.data.labels import LabelScheme, Names, fit_labels, match_labels, parse_names
from jaxseg.data.layouts import Globs
from jaxseg.data.layouts.patients import name_by_pattern
from jaxseg.data.layouts.visits import with_copies_joined
from jaxseg.data.listing import LeakNote, Listing, by_cause, series_suffix, some
from jaxseg.data.partition import GROUP_PREFIX, is_grouped, straddling
from jaxseg.data.preprocessing import widest_case
from jaxseg.data.read import read_case
from jaxseg.data.sources import DEMO, list_source
from jaxseg.data.summary import CaseSummary, summarise
from jaxseg.errors import JaxsegError, unknown
from jaxseg.runtime.resources import cores

_MOST_THREADS = 8  # each holds a whole case


@dataclass(frozen=True)
class Survey:
    """The readable cases of a data set, in natural order."""

    records: list[Record]  # each with its patient: the id, a volume's own name, or a group by content
    summaries: list[CaseSummary]
    digests: list[str | None]  # of the pixels; None for a blank image
    mask_digests: list[str | None]
    labels: LabelScheme | None
    problems: list[str]
    notes: list[str]
    patients_known: bool
    synthetic: bool
    listing: Listing = field(
        default_factory=lambda: Listing([]), kw_only=True, repr=False
    )  # as found, bad files included

    @property
    def unlabelled(self) -> list[Record]:
        """The scans that were left aside unread, for having no mask."""
        return self.listing.unlabelled

    @property
    def class_names(self) -> list[str]:
        return sorted({record.label for record in self.records if record.label})

    @property
    def geometries(self) -> dict[str, Geometry]:
        """By each case's name."""
        return {one.name: Geometry(one.shape, one.spacing, pixel_size=one.pixel_size) for one in self.summaries}

    def part(self, name: str) -> list[Record]:
        return [record for record in self.records if record.split == name]

    def summaries_of(self, part: str) -> list[CaseSummary]:
        return [one for one, record in zip(self.summaries, self.records, strict=True) if record.split == part]


@dataclass(frozen=True, eq=False)
class Reading:
    record: Record
    summary: CaseSummary
    digest: str | None
    mask_digest: str | None
    signature: np.ndarray | None  # only where the patient is unknown


def read_all(records: Sequence[Record]) -> list[Reading | str]:
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        return list(pool.map(_read, records))


reader = ContextVar("reader", default=read_all)  # the leader of several processes sets one that shares the work


def survey(
    source: str | Arrays,
    *,
    masks: bool | None,
    globs: Globs = Globs(),
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
    ignore_label: int | None = None,
    pixel_size: float | None = None,
    labels: LabelScheme | None = None,
    names: Names = (),
) -> Survey:
    """Read a data set without splitting it or refusing its bad files.

    `masks` requires masks (True), ignores them (False) or takes them if there are any (None). `labels`
    are a trained model's, in place of those the masks suggest. `names` are those of --names.
    """
    listing = with_options(list_source(source, masks=masks, globs=globs), classes, patient_pattern, pixel_size)
    return replace(survey_listing(listing, ignore_label, labels, names), synthetic=source == DEMO)


def with_options(
    listing: Listing, classes: Sequence[str], patient_pattern: str | None, pixel_size: float | None
) -> Listing:
    """Only the cases of `classes`, if any are named, with their patients named by the pattern."""
    chosen = _chosen(listing, classes)
    if pixel_size:
        chosen = replace(chosen, records=[replace(record, pixel_size=pixel_size) for record in chosen.records])
    return name_by_pattern(chosen, patient_pattern) if patient_pattern else chosen


def survey_listing(
    listing: Listing, ignore_label: int | None = None, labels: LabelScheme | None = None, names: Names = ()
) -> Survey:
    outcomes = reader.get()(listing.records)
    readings = [outcome for outcome in outcomes if isinstance(outcome, Reading)]
    failures = [(record, one) for record, one in zip(listing.records, outcomes, strict=True) if isinstance(one, str)]
    problems = listing.problems + by_cause(_fault(record, message) for record, message in failures)
    summaries = [replace(one.summary, modality=one.summary.modality or listing.modality) for one in readings]

    label_notes: list[str] = []
    named = parse_names(listing.label_names) | parse_names(names)
    if any(reading.mask_digest for reading in readings):
        with _collecting(problems):
            ignore = listing.ignore_label if ignore_label is None else ignore_label
            labels, label_notes = (
                match_labels(labels, summaries, named) if labels else fit_labels(summaries, ignore, named)
            )
    if summaries:
        with _collecting(problems):
            widest_case(summaries)  # refuses channels that differ, in whichever part they lie

    records, group_notes = _with_groups(readings)
    records, copy_notes = with_copies_joined(records)
    return Survey(
        records=records,
        summaries=summaries,
        digests=[reading.digest for reading in readings],
        mask_digests=[reading.mask_digest for reading in readings],
        labels=labels,
        problems=problems,
        notes=listing.notes + label_notes + group_notes + copy_notes,
        patients_known=not any(map(is_grouped, records)),
        synthetic=False,
        listing=listing,
    )


@contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except JaxsegError as error:
        problems += str(error).split("\n  ")[1:] or [str(error)]


def _chosen(listing: Listing, classes: Sequence[str]) -> Listing:
    if not classes:
        return listing
    known = sorted({record.label for record in listing.records if record.label})
    if not known:
        raise JaxsegError("--classes needs a folder per class or a label column, and these data have neither.")
    for name in classes:
        if name not in known:
            raise unknown("class", name, known)
    return replace(listing, records=[record for record in listing.records if record.label in classes])


def _read(record: Record) -> Reading | str:
    """What is kept of a case, or its problem."""
    try:
        case = read_case(record)
        summary = summarise(case)
    except JaxsegError as error:
        return str(error)
    if record.patient is None and case.geometry.is_volume:
        record = replace(record, patient=record.name.removesuffix(series_suffix(record.series)))
    digest = _digest(case.pixels)
    blank = all(channel.min() == channel.max() for channel in np.moveaxis(case.pixels, -1, 0))
    mask_digest = None if case.mask is None else _digest(case.mask)
    likeness = None if record.patient else signature(case.pixels[0])
    return Reading(record, summary, None if blank else digest, mask_digest, likeness)


def _fault(record: Record, message: str) -> tuple[str, str, str]:
    """A message without its case's paths is its cause, and the first of them is its subject."""
    paths = sorted((str(path) for path in (*record.images, *(mask.path for mask in record.masks))), key=len)
    cause = message
    for path in (*reversed(paths), record.name):
        cause = cause.replace(path, "")
    named = [path for path in paths if message.startswith(path)]
    return cause, named[-1] if named else record.name, message


def _digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(str(array.shape).encode())
    for plane in array:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()[:32]


def _with_groups(readings: list[Reading]) -> tuple[list[Record], list[str]]:
    """Give each case that has no patient a group of similar images in its place."""
    records = [reading.record for reading in readings]
    signatures = {index: one.signature for index, one in enumerate(readings) if one.signature is not None}
    if not signatures:
        return records, []
    nameless = [records[index] for index in signatures]
    grouping = group_by_content(list(signatures.values()), [record.label for record in nameless])
    for index, group in zip(signatures, grouping.groups, strict=True):
        records[index] = replace(records[index], patient=f"{GROUP_PREFIX}{group + 1}")

    sizes = np.bincount(grouping.groups)
    notes = [
        f"No patient ids: {len(nameless)} images are grouped by content into {len(sizes)} groups, which "
        f"stand in for patients (largest: {sizes.max()}; similarity over {grouping.threshold} always joins). "
        "Ids from a manifest or --patient-pattern are safer."
    ]
    if crossing := list(straddling(nameless, grouping.near_identical.tolist())):
        pairs = some([" ~ ".join(case.name for case in cases) for cases in crossing])
        notes.append(LeakNote(f"Near-identical images lie in different parts, so scores may be optimistic: {pairs}."))
    return records, notes
