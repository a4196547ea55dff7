"""Inputs for the data benchmark: a larger copy of a set, a synthetic CT, and headers that claim too much."""

import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from bench.harness import BenchError
from jaxseg.data.layouts import list_cases
from jaxseg.files import write_csv


def enlarge(manifest: Path, folder: Path, copies: int) -> Path:
    """A manifest of `copies` times the pictures. Each copy has its own patients and shifted pixels."""
    records, rows = list_cases(manifest, masks=True).records, []
    for copy in range(copies):
        for index, record in enumerate(records):
            files = {f"image_{channel}": path for channel, path in enumerate(record.images)}
            row = {"patient": record.patient and f"{record.patient}-{copy}", "split": record.split}
            for column, source in (files | {"mask": record.masks[0].path}).items():
                row[column] = name = f"{copy}/{index}_{column}{source.suffix}"
                _shift(source, folder / name, copy)
            rows.append({column: cell for column, cell in row.items() if cell})
    write_csv(folder / "manifest.csv", rows)
    return folder / "manifest.csv"


def _shift(source: Path, target: Path, pixels: int) -> None:
    if source.suffix.lower() not in Image.registered_extensions():
        raise BenchError(f"{source} is not a picture. Give a manifest of PNG, JPEG or TIFF slices.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with Image.open(source) as image:
        # A JPEG keeps its quality, which decides how long it takes to decode.
        ImageChops.offset(image, pixels, 0).save(target, qtables=getattr(image, "quantization", None))


def synthetic_ct(folder: Path, slices: int) -> tuple[Path, Path]:
    """A 512 x 512 x `slices` NIfTI of noise in Hounsfield units, and its mask. Written a slice at a time."""
    plane = np.random.default_rng(0).integers(-1000, 1000, (512, 512), np.int16)
    paths = folder / "ct.nii", folder / "ct_mask.nii"
    for path, pixels in zip(paths, (plane, (plane > 900).astype(np.uint8)), strict=True):
        _write_nifti(path, (512, 512, slices), pixels.dtype, [pixels.data] * slices)
    return paths


def oversized_files(folder: Path) -> list[Path]:
    """Tiny files whose headers claim many gigabytes."""
    png, nifti, nrrd = (folder / f"oversized.{suffix}" for suffix in ("png", "nii", "nrrd"))
    Image.new("L", (1, 1)).save(png)
    stored = bytearray(png.read_bytes())
    struct.pack_into(">II", stored, 16, 100_000, 100_000)
    struct.pack_into(">I", stored, 29, zlib.crc32(stored[12:29]))
    png.write_bytes(stored)
    _write_nifti(nifti, (4000, 4000, 4000), np.dtype(np.int16), [])
    nrrd.write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n")
    return [png, nifti, nrrd]


def _write_nifti(path: Path, shape: tuple[int, ...], dtype: np.dtype, planes: Iterable[memoryview]) -> None:
    import nibabel  # not at the top, where every timed process would pay for it

    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_sform(np.eye(4), code="scanner")
    with path.open("wb") as file:
        header.write_to(file)
        file.writelines(planes)
