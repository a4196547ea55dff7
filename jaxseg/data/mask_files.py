"""The files in which a predicted mask is written."""

import re
from collections import Counter
from importlib import import_module
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxseg.data.case import Case, Record
from jaxseg.data.label_values import COLOUR, value_name
from jaxseg.data.labels import LabelScheme
from jaxseg.data.scans import stem, suffix
from jaxseg.data.structures import BACKGROUND
from jaxseg.data.write import output_name, write_mask, write_pixels

MaskFormat = Literal["same", "seg", "rtstruct"]

_DICOM_WRITERS = {"seg": "dicom_seg_writer", "rtstruct": "rtstruct_writer"}
_LONGEST_NAME = 50  # letters, of up to four bytes each


def mask_files(record: Record, labels: LabelScheme, format: MaskFormat = "same") -> list[Path]:
    """Relative to the output folder. Where labels overlap and share no value, a folder holds a file for each.

    >>> labels = LabelScheme((0, 1, 2), titles=("background", "liver", "../cyst"), layered=True)
    >>> [file.as_posix() for file in mask_files(Record("ct.nii", ()), labels)]
    ['ct/liver.nii', 'ct/_cyst.nii']
    """
    name = output_name(record)
    if format in _DICOM_WRITERS:
        return [name.with_name(f"{stem(name)}.{format}.dcm")]
    if not labels.layered:
        return [name]
    return [name.with_name(stem(name)) / f"{label}{suffix(name)}" for label in _file_stems(labels)]


def write_mask_files(folder: Path, classes: np.ndarray, case: Case, labels: LabelScheme, format: MaskFormat) -> None:
    paths = [folder / file for file in mask_files(case.record, labels, format)]
    masks = (labels.covers(classes, label) for label in labels.foreground)
    if format in _DICOM_WRITERS:
        writer = import_module(f"jaxseg.data.formats.{_DICOM_WRITERS[format]}")
        writer.write(paths[0], case, zip(labels.names[1:], masks, strict=True))
    elif labels.layered:
        for path, mask in zip(paths, masks, strict=True):
            write_pixels(path, mask[..., None] * np.uint8(255 if suffix(path) == ".png" else 1), case)
    else:
        write_mask(paths[0], classes, case, labels)


def label_list(labels: LabelScheme) -> dict[str, Any]:
    """The names for the values in the masks, in the form of nnU-Net's dataset.json.

    >>> label_list(LabelScheme((0, 4), titles=("background", "liver")))
    {'labels': {'background': 0, 'liver': 4}}
    """
    values = [value if value < COLOUR else value_name(value) for value in labels.values]
    listed: dict[str, Any] = {BACKGROUND: values[0]}
    for name, classes in zip(labels.names[1:], labels.membership.T, strict=True):
        own = list(compress(values, classes))
        listed[name] = own if own[1:] else own[0]
    return {"labels": listed}


def require_format(record: Record, format: MaskFormat) -> None:
    """Refuse a scan whose mask the format cannot hold, before the work of predicting it."""
    if format in _DICOM_WRITERS:
        from jaxseg.data.formats.dicom_source import require_source

        require_source(record, format)


def _file_stems(labels: LabelScheme) -> list[str]:
    """The labels' names, without what a file's name cannot hold. Those that then coincide get their number."""
    stems = [re.sub(r"[^\w ()+,-]+", "_", name)[:_LONGEST_NAME].strip() for name in labels.names[1:]]
    counts = Counter(map(str.casefold, stems))
    return [text if counts[text.casefold()] == 1 else f"{text}.{label}" for label, text in enumerate(stems, 1)]
