"""Synthetic CT of a trunk, with a liver and a spine."""

from pathlib import Path

import numpy as np

_SIDE, _PIXEL, _LENGTH = 512, 0.8, 450  # the last two in millimetres
_PATIENTS, _TRAINING_SLICES = 8, 12
_AIR, _FAT, _MUSCLE, _LIVER, _BONE, _NOISE = -1000, -100, 40, 120, 500, 15


def write_ct_scans(folder: Path, slices: int) -> tuple[Path, Path]:
    """A folder of thick-sliced scans with masks, to train on, and one scan of `slices`."""
    import nibabel

    def save(array: np.ndarray, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(array.T, np.diag([_PIXEL, _PIXEL, _LENGTH / len(array), 1])), path)

    training, scan = folder / "ct scans", folder / "ct.nii.gz"
    for patient in range(_PATIENTS):
        for kind, array in zip(("images", "masks"), _trunk(patient, _TRAINING_SLICES), strict=True):
            save(array, training / kind / f"patient{patient}.nii.gz")
    save(_trunk(_PATIENTS, slices)[0], scan)
    return training, scan


def _trunk(seed: int, slices: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    y, x = (along * rng.uniform(0.9, 1.1) for along in np.ogrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j])
    body, liver, spine = np.hypot(x / 0.8, y / 0.6), np.hypot((x + 0.3) / 0.35, y / 0.3), np.hypot(x, y - 0.35) < 0.08
    tissue = np.select([body < 0.9, body < 1], [_MUSCLE, _FAT], _AIR)
    image, mask = np.empty((slices, _SIDE, _SIDE), np.int16), np.empty((slices, _SIDE, _SIDE), np.uint8)
    for index, z in enumerate(np.linspace(-1, 1, slices)):
        mask[index] = np.select([spine, np.hypot(liver, z / 0.45) < 1], [2, 1])
        image[index] = np.choose(mask[index], [tissue, _LIVER, _BONE]) + _NOISE * rng.standard_normal(tissue.shape)
    return image, mask
