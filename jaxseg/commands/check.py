"""What a data set holds, and what is wrong with it."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.dataset import with_split
from jaxseg.data.labels import Names, label_shares
from jaxseg.data.layouts import Globs
from jaxseg.data.layouts.write_manifest import write_manifest
from jaxseg.data.listing import PARTS, Listing, counted, some
from jaxseg.data.partition import FEW_PATIENTS
from jaxseg.data.read import read_case
from jaxseg.data.survey import Survey, survey, survey_listing
from jaxseg.errors import JaxsegError
from jaxseg.reporting.figures import SHEET_CASES, contact_sheet


@dataclass(frozen=True)
class CheckResult:
    text: str  # to print as it is; it ends with the problems
    problems: list[str]
    sheet: Path | None
    summary: dict[str, Any]  # what --json prints


def check(
    source: str | Path,
    *,
    out: Path | None = None,
    mask: Path | None = None,
    manifest: str | Path | None = None,
    images: str | None = None,
    masks: str | None = None,
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
    ignore_label: int | None = None,
    names: Names = (),
    pixel_size: float | None = None,
    allow_leaks: bool = False,
    split_seed: int = 0,
) -> CheckResult:
    """Describe a data set, or one image with its `mask`. `out` is the contact sheet's folder or PNG file.

    `manifest` is a new CSV file for the cases that were found.
    """
    if manifest and (Path(manifest).exists() or Path(manifest).suffix.lower() != ".csv"):
        raise JaxsegError(f"--manifest {manifest} is not the name of a new .csv file. Choose another.")
    if mask is None:
        found = survey(
            str(source),
            masks=None,
            globs=Globs(images, masks),
            classes=classes,
            patient_pattern=patient_pattern,
            ignore_label=ignore_label,
            names=names,
            pixel_size=pixel_size,
        )
    else:
        record = Record(Path(source).absolute().name, (Path(source),), (MaskFile(Path(mask)),))
        found = survey_listing(Listing([record]), ignore_label, names=names)

    written = [str(manifest)] if manifest and found.listing.records else []
    if written:
        write_manifest(Path(written[0]), found.listing, {record.name: record.patient for record in found.records})

    lines: dict[str, list[str]] = {}
    if found.records:
        try:
            found = with_split(found, seed=split_seed, allow_leaks=allow_leaks, few=FEW_PATIENTS if found.labels else 0)
            split = _split(found) or ["none until the problems are solved"]
        except JaxsegError as error:  # still fit to predict and evaluate, so no problem
            split = [f"none. {error}"] if len(found.records) > 1 else []
        lines = _contents(found) | {"Split": split}
    sheet = _draw(found, Path(out)) if out and found.records else None
    lines |= {"Notes": found.notes, "Sheet": [str(sheet)] if sheet else [], "Manifest": written}
    lines["Problems"] = found.problems or ["none"]
    blocks = [
        title.ljust(12) + textwrap.indent("\n".join(rows), " " * 12).lstrip() for title, rows in lines.items() if rows
    ]
    return CheckResult("\n".join(blocks), found.problems, sheet, _summary(found))


def _summary(found: Survey) -> dict[str, Any]:
    shares = label_shares(found.labels, found.summaries) if found.labels else []
    return {
        "cases": len(found.records),
        "patients": len({record.patient for record in found.records}),
        "channels": max((summary.channels for summary in found.summaries), default=0),
        "labels": [{"name": one.name, "share": one.share} for one in shares],
        "unlabelled": len(found.unlabelled),
        "problems": found.problems,
    }


def _contents(found: Survey) -> dict[str, list[str]]:
    summaries = found.summaries
    patients = len({record.patient for record in found.records})
    unlabelled = f"; {len(found.unlabelled)} more without a mask" if found.unlabelled else ""
    low, high = min(one.low for one in summaries), max(one.high for one in summaries)
    return {
        "Cases": [f"{len(summaries)}, with {counted(sum(one.shape[0] for one in summaries), 'slice')}{unlabelled}"],
        "Patients": [f"{patients}" if found.patients_known else f"unknown; {patients} groups by content"],
        "Sizes": [_tally(_product(one.shape if one.shape[0] > 1 else one.shape[1:]) for one in summaries)],
        "Spacing": [_tally(f"{_product(one.spacing)} mm" if one.spacing else "unknown" for one in summaries)],
        "Pixels": [_tally(f"{one.channels}-channel {one.dtype}" for one in summaries) + f", {low:g} to {high:g}"],
        "Classes": [_classes(found.records)] if found.class_names else [],
        "Labels": _labels(found),
        "Duplicates": [_duplicates(found)],
    }


def _labels(found: Survey) -> list[str]:
    """Each class with its share of all pixels and the number of cases that show it."""
    if found.labels is None:
        return [] if any(record.masks for record in found.listing.records) else ["no masks"]
    return [
        f"{one.name}: {100 * one.share:.4g}% of pixels, in {one.cases} of {one.drawn} cases"
        for one in label_shares(found.labels, found.summaries, rest=True)
    ]


def _duplicates(found: Survey) -> str:
    names = defaultdict(list)
    for record, digest in zip(found.records, found.digests, strict=True):
        names[digest].append(record.name)
    blank = names.pop(None, [])
    copies = [" = ".join(same[:2]) for same in names.values() if len(same) > 1]
    text = f"{len(copies)} under several names: {some(copies)}" if copies else "none"
    return text + (f"; {len(blank)} blank" if blank else "")


def _split(found: Survey) -> list[str]:
    rows, unit = [], "patient" if found.patients_known else "group"
    for part in PARTS:
        if records := found.part(part):
            cases = f"{counted(len(records), 'case')} ({len(records) / len(found.records):.0%})"
            owners = counted(len({record.patient for record in records}), unit)
            classes = f"; {_classes(records)}" if found.class_names else ""
            rows.append(f"{part}: {cases}, {owners}{classes}")
    return rows


def _draw(found: Survey, out: Path) -> Path:
    """Cases from across the set, with foreground before those without."""
    path = out if out.suffix.lower() == ".png" else out / "contact_sheet.png"
    inputs = (file for record in found.records for file in (*record.images, *(mask.path for mask in record.masks)))
    if path.exists() and any(map(path.samefile, inputs)):
        raise JaxsegError(f"{path} is one of the files being checked. Choose another --out.")
    marked = [r for r, one in zip(found.records, found.summaries, strict=True) if len(one.label_counts) > 1]
    pool = marked if len(marked) >= SHEET_CASES else found.records
    shown = np.unique(np.linspace(0, len(pool) - 1, SHEET_CASES).round().astype(int))
    contact_sheet(path, (read_case(pool[index]) for index in shown), found.labels)
    return path


def _classes(records: list[Record]) -> str:
    return _tally(record.label or "no class" for record in records)


def _tally(values: Iterable[str]) -> str:
    return some([f"{value} ({count})" for value, count in Counter(values).most_common()], 6)


def _product(numbers: Iterable[float]) -> str:
    return " x ".join(f"{round(number, 2):g}" for number in numbers)
