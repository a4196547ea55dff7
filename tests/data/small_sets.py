"""Tiny generated data sets."""

import zlib

import numpy as np
import SimpleITK as sitk
from PIL import Image


def noise(key, shape=(16, 16)):
    return np.random.default_rng(zlib.crc32(str(key).encode())).integers(0, 256, shape, np.uint8)


def square(shape=(16, 16)):
    mask = np.zeros(shape, np.uint8)
    mask[..., 4:8, 4:8] = 1
    return mask


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.name.endswith((".nii.gz", ".nrrd")):
        sitk.WriteImage(sitk.GetImageFromArray(array), path)
    else:
        Image.fromarray(array).save(path)


def write(root, *names):
    """Write each file: a square if its name speaks of a mask or label, otherwise noise of its own."""
    for name in names:
        shape = (3, 16, 16) if name.endswith((".nii.gz", ".nrrd")) else (16, 16)
        is_mask = any(word in name.lower() for word in ("mask", "label", "seg"))
        save(root / name, square(shape) if is_mask else noise(name, shape))
    return root


def pairs(root, *stems):
    return write(root, *[f"{stem}{end}.png" for stem in stems for end in ("", "_mask")])


def manifest(root, header, *rows):
    """A manifest of image, mask and further columns, with its files. A row starts with the stem."""
    pairs(root, *[row.split(",")[0] for row in rows])
    lines = [",".join([f"{stem}.png", f"{stem}_mask.png", *rest]) for stem, *rest in (r.split(",") for r in rows)]
    (root / "manifest.csv").write_text("\n".join([f"image,mask,{header}", *lines]))
    return str(root)


def column(records, field):
    return [getattr(record, field) for record in records]
