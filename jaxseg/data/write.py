"""Writing results on the input's own grid, with its geometry and nothing else from its header."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from jaxseg.data.case import Case, Record
from jaxseg.data.formats import by_content
from jaxseg.data.formats.raster import reading
from jaxseg.data.labels import LabelScheme
from jaxseg.data.lattice import canonical, from_affine, reorient
from jaxseg.data.scans import FORMATS, format_of, stem, suffix
from jaxseg.errors import JaxsegError
from jaxseg.files import replacing

_IN_ONE_FILE = {".nhdr": ".nrrd", ".mhd": ".mha"}
_WRITABLE = (".png", ".tif", ".tiff", ".nii", ".nii.gz", ".nrrd", ".mha")


def output_name(record: Record) -> Path:
    """The same stem and sub-folder: PNG for a picture, NIfTI for DICOM, and a volume's own format.

    >>> output_name(Record("left/scan.JPG", (Path("data/left/scan.JPG"),))).as_posix()
    'left/scan.png'
    """
    name = Path(record.name)
    source = record.images[0] if record.images else name
    kind, extension = "dicom" if source.is_dir() else by_content(source, format_of(source)), ".png"
    if kind == "dicom":
        extension = ".nii.gz"
    elif kind in ("nifti", "itk"):
        extension = _IN_ONE_FILE.get(suffix(source), suffix(source))
    elif kind == "tiff":
        from jaxseg.data.formats.tiff import is_stack

        with reading(source):
            if is_stack(source):
                extension = ".tiff" if suffix(source) == ".tiff" else ".tif"
    return name.with_name(stem(name) + extension)


def write_mask(path: Path, classes: np.ndarray, case: Case, labels: LabelScheme) -> None:
    """Write classes (D, H, W) as the user's own values or colours."""
    write_pixels(path, labels.decode(classes).reshape(*classes.shape, -1), case)


def map_name(path: Path, channels: int) -> Path:
    """A PNG has room for one or three channels; other counts go to a float TIFF."""
    return path.with_suffix(".tif") if suffix(path) == ".png" and channels not in (1, 3) else path


def write_map(path: Path, values: np.ndarray, case: Case) -> Path:
    """Write floats (D, H, W, K), such as probabilities, and return the file's path. A PNG's 255 is 1."""
    path = map_name(path, values.shape[-1])
    if suffix(path) == ".png":
        write_pixels(path, np.rint(values.clip(0, 1) * 255).astype(np.uint8), case)
    else:
        write_pixels(path, values.astype(np.float32, copy=False), case)
    return path


def write_pixels(path: Path, pixels: np.ndarray, case: Case) -> None:
    if suffix(path) not in _WRITABLE:
        raise JaxsegError(f"{path} is in no format that can be written. Use {', '.join(_WRITABLE)}.")
    kind, grid = FORMATS[suffix(path)], case.geometry.grid
    if grid:
        pixels = reorient(pixels, canonical(grid), grid)
    if kind == "pictures" and (len(pixels) > 1 or pixels.dtype.kind == "i"):
        raise JaxsegError(f"{path} cannot hold several slices, or labels outside 0 to 65535. Use TIFF or NIfTI.")
    geometry: tuple[Any, ...] = ()
    if kind in ("nifti", "itk"):
        like = next((source for source in case.record.images[:1] if FORMATS.get(suffix(source)) == kind), None)
        geometry = (grid or from_affine(pixels.shape[2::-1], np.eye(4)), like)
    with replacing(path) as scratch:
        import_module(f"jaxseg.data.formats.{kind}").write(scratch, pixels, *geometry)
