"""A listing as a manifest that reads back as the same cases."""

import os
from collections.abc import Mapping
from pathlib import Path

from jaxseg.data.case import Record
from jaxseg.data.label_values import value_name
from jaxseg.data.layouts.channels import channel_names
from jaxseg.data.layouts.manifest import SEVERAL, UNLABELLED
from jaxseg.data.listing import Listing
from jaxseg.files import write_csv


def write_manifest(path: Path, listing: Listing, patients: Mapping[str, str | None]) -> None:
    """`patients` gives, by a case's name, the patient that was found by reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    home = path.parent.resolve()  # .. leads out of where a link points

    def cell(file: Path) -> str:
        return Path(os.path.relpath(file.parent.resolve() / file.name, home)).as_posix()

    count = max(len(record.images) for record in listing.records)
    channels = channel_names(listing.records) or [str(number) for number in range(1, count + 1)]
    image_columns = [f"image_{channel}".rstrip("_") for channel in channels] if count > 1 else ["image"]
    labels = dict.fromkeys(mask.label for record in listing.records for mask in record.masks)

    def row(record: Record) -> dict[str, str | None]:
        cells: dict[str, str | None] = dict(zip(image_columns, map(cell, record.images), strict=False))
        for label in labels:
            files = SEVERAL.join(cell(mask.path) for mask in record.masks if mask.label == label)
            cells[f"mask_{label}" if label else "mask"] = files or (None if label else UNLABELLED)
        patient = patients.get(record.name) or record.patient or record.name
        return cells | {"patient": patient, "split": record.split, "label": record.label, "series": record.series}

    records = listing.records + [record for record in listing.unlabelled if len(record.images) == count]
    rows = [row(record) | {"case_name": record.name} for record in records]
    if listing.description:
        rows[0]["dataset_json"] = cell(listing.description)
    elif listing.label_names:
        rows[0]["label_names"] = " ".join(f"{value_name(v)}={name}" for v, name in listing.label_names.items())
    filled = {column for cells in rows[: len(listing.records)] for column, value in cells.items() if value}
    if all(cells["case_name"] == cells[image_columns[0]] for cells in rows):
        filled.remove("case_name")
    write_csv(path, ({column: value for column, value in cells.items() if column in filled} for cells in rows))
