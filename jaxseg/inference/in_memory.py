"""One scan as a Python program holds it, and its answer in the same form."""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxseg.data.arrays import Spacing, as_case, as_numbers, with_spacing
from jaxseg.data.case import Case, Record
from jaxseg.data.layouts import find_inputs
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.read import read_case
from jaxseg.data.write import write_pixels
from jaxseg.errors import JaxsegError

_UNORIENTED = (
    "An array says nothing of its orientation, so it is taken as (slices, rows, columns), the way up that a "
    "radiologist views it. nibabel's arrays are not in that order: give the nibabel or SimpleITK image itself."
)


def answer(
    compute: Callable[[Case], Any],
    image: Any,
    spacing: Spacing,
    preprocessing: Preprocessing,
    remark: Callable[[str, str], None],
) -> Any:
    """See `Predictor.predict`."""
    if library := _library_of(image):
        if spacing is not None:
            raise JaxsegError("The image has a spacing of its own. Set it there, or give an array.")
        return _through_a_file(compute, image, *library)
    if isinstance(image, str | os.PathLike):
        records = find_inputs([Path(image)], preprocessing.channel_names)
        if len(records) != 1:
            raise JaxsegError(f"{image} holds {len(records)} cases. Give one, or use jaxseg.predict for many.")
        case = with_spacing(read_case(records[0]), spacing)
    else:
        case = as_case(as_numbers(image, "The image"), "array", spacing, channels=preprocessing.channels)
        if case.geometry.is_volume and preprocessing.grid.spacing:
            remark(case.record.name, _UNORIENTED)
    result = compute(case)
    return result[0] if isinstance(result, np.ndarray) and not case.geometry.is_volume else result


def _library_of(image: Any) -> tuple[str, Callable[[Any, Path], None], Callable[[Path], Any]] | None:
    """The suffix, writer and reader of an image's library. One that was never imported made no image."""
    if (nibabel := sys.modules.get("nibabel")) and isinstance(image, nibabel.spatialimages.SpatialImage):

        def load(path: Path) -> Any:
            return type(stored := nibabel.load(path)).from_bytes(stored.to_bytes())

        def save(image: Any, path: Path) -> None:  # the values as they are, whatever type its header names
            values = np.asanyarray(image.dataobj)
            copy = nibabel.Nifti1Image(values, image.affine, image.header, dtype=values.dtype)
            copy.to_filename(path)

        return ".nii", save, load
    if (itk := sys.modules.get("SimpleITK")) and isinstance(image, itk.Image):
        return ".mha", itk.WriteImage, itk.ReadImage
    return None


def _through_a_file(
    compute: Callable[[Case], Any], image: Any, suffix: str, save: Callable[..., None], load: Callable[[Path], Any]
) -> Any:
    """So that an image is read, and its answer written, by the very code that serves its file."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = (Path(folder, name + suffix) for name in ("image", "answer"))
        save(image, source)
        case = read_case(Record("image", (source,)))
        result = compute(replace(case, pixels=np.array(case.pixels)))
        if not isinstance(result, np.ndarray):
            return result
        result = result.astype(np.int8) if result.dtype == bool else result  # three uint8 flags would be a colour
        write_pixels(target, result.reshape(*case.geometry.shape, -1), case)
        return load(target)
