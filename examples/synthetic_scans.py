"""Write a folder of synthetic CT scans for the tutorial: python examples/synthetic_scans.py FOLDER

Each scan shows an oval organ with a darker lesion in it. They come from no patient, and are far easier than real scans.
"""

import argparse
import csv
from pathlib import Path

import nibabel
import numpy as np

SHAPE = (56, 48, 32)  # voxels along x, y and z
SPACING = (2.5, 2.5, 3.0)  # millimetres
LABELLED, NEW = 30, 3
LABELS = {"organ": 1, "lesion": 2}


def phantom(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A scan in Hounsfield units, and its mask."""
    rng = np.random.default_rng(seed)
    axes = [(np.arange(size) - size / 2) * step for size, step in zip(SHAPE, SPACING, strict=True)]
    position = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)

    def ellipsoid(centre, radii) -> np.ndarray:
        return np.linalg.norm((position - centre) / radii, axis=-1) < 1

    centre, radii = rng.uniform(-8, 8, 3), rng.uniform(24, 36, 3)
    body = ellipsoid(0, (66, 56, np.inf))
    spine = ellipsoid((0, -45, 0), (9, 7, np.inf))
    organ = ellipsoid(centre, radii)
    lesion = organ & ellipsoid(centre + rng.uniform(-0.3, 0.3, 3) * radii, rng.uniform(9, 16, 3))

    scan = np.select([lesion, organ, spine, body], [40, 130, 500, 10], -1000) + rng.normal(0, 20, SHAPE)
    mask = np.select([lesion, organ], [LABELS["lesion"], LABELS["organ"]])
    return scan.astype(np.int16), mask.astype(np.uint8)


def save(voxels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(voxels, np.diag([*SPACING, 1]))
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)


def write(folder: Path) -> None:
    volumes = [("name", "label_name", "volume_ml")]
    for number in range(1, LABELLED + NEW + 1):
        name = f"case{number:02d}.nii.gz"
        scan, mask = phantom(number)
        if number <= LABELLED:
            save(scan, folder / "scans" / "images" / name)
            save(mask, folder / "scans" / "masks" / name)
        else:
            save(scan, folder / "new" / name)
            for label, value in LABELS.items():
                volumes.append((name, label, f"{np.sum(mask == value) * np.prod(SPACING) / 1000:.1f}"))
    with (folder / "true_volumes.csv").open("w", newline="") as file:
        csv.writer(file).writerows(volumes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write synthetic CT scans for the tutorial.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write(folder)
    print(f"Wrote {LABELLED} synthetic scans with masks to {folder / 'scans'}, and {NEW} without to {folder / 'new'}.")
