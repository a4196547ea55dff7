"""Writing a stream of arrays to the cache as pictures with a manifest: whole, or not at all."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from jaxseg.errors import JaxsegError
from jaxseg.files import write_csv
from jaxseg.runtime.cache import cache_dir


@dataclass(frozen=True, eq=False)
class Example:
    stem: str
    arrays: dict[str, np.ndarray]  # "image" and perhaps "mask", each (H, W) or (H, W, C)
    columns: dict[str, str]  # any of patient, split and label


def cached_set(name: str, examples: Callable[[], Iterable[Example]]) -> Path:
    """The folder of a data set, which is written on first use."""
    folder = cache_dir() / "data" / name
    if folder.exists():
        return folder
    scratch = folder.with_name(f".partial-{name}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{name}.lock")):
            if not folder.exists():  # another process may have written it meanwhile
                shutil.rmtree(scratch, ignore_errors=True)
                write_csv(scratch / "manifest.csv", [_save(scratch, example) for example in examples()])
                scratch.rename(folder)
    except OSError as error:
        raise JaxsegError(f"Cannot write {folder}: {error}. Make room, or set JAXSEG_CACHE.") from error
    return folder


def _save(folder: Path, example: Example) -> dict[str, str]:
    row = {}
    for role, array in example.arrays.items():
        pixels = _storable(array[..., 0] if array.shape[2:] == (1,) else array)
        row[role] = f"{role}s/{example.stem}{'.tif' if pixels.dtype.kind == 'f' else '.png'}"
        (folder / row[role]).parent.mkdir(parents=True, exist_ok=True)
        if pixels.ndim == 3 and pixels.dtype == np.uint16:
            import imagecodecs  # Pillow has no 16-bit colour

            (folder / row[role]).write_bytes(imagecodecs.png_encode(pixels, level=1))
        else:
            Image.fromarray(pixels).save(folder / row[role], compress_level=1)
    return row | example.columns


def _storable(array: np.ndarray) -> np.ndarray:
    """The same values in a type that a picture can hold."""
    if array.ndim == 2:
        if array.dtype.kind == "f" or not 0 <= array.min() <= array.max() < 2**16:
            return array.astype(np.float32)
        return array.astype(np.uint8 if array.itemsize == 1 else np.uint16)
    if array.dtype in (np.uint8, np.uint16) and array.shape[2:] in ((3,), (4,)):
        return array
    raise JaxsegError(
        f"An example is {array.dtype} of shape {array.shape}, neither a grey nor a colour picture. "
        "Save such data as NIfTI files."
    )
