"""The size of each label in a mask, and of each of its pieces."""

from math import prod
from typing import Any

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.components import Pieces
from jaxseg.data.labels import LabelScheme
from jaxseg.data.lattice import affine, canonical


def measure(classes: np.ndarray, case: Case, labels: LabelScheme) -> list[dict[str, Any]]:
    """A row for each label."""
    by_class = np.sum([np.bincount(plane[plane > 0], minlength=labels.count) for plane in classes], axis=0)
    return [
        {"label": name, **sizes(count, case), "label_name": name}
        for name, count in zip(labels.names[1:], (by_class @ labels.membership).tolist(), strict=True)
    ]


def measure_objects(classes: np.ndarray, case: Case, labels: LabelScheme) -> list[dict[str, Any]]:
    """A row for each connected piece of each label, the largest first. Its centre is in the file's own pixels."""
    lattice, rows = case.geometry.grid, []
    to_file = np.linalg.inv(affine(lattice)) @ affine(canonical(lattice)) if lattice else np.eye(4)
    for label in labels.foreground:
        pieces = Pieces.of(labels.covers(classes, label))
        sums = np.array([*map(pieces.sums, pieces.places[::-1]), pieces.sizes])
        centres = (to_file @ (sums / pieces.sizes))[:3].T.round(2) + 0
        for number, piece in enumerate(np.argsort(-pieces.sizes, kind="stable").tolist(), 1):
            centre = dict(zip(("centre_x", "centre_y", "centre_z"), centres[piece].tolist(), strict=True))
            rows.append(
                {"label": labels.names[label], "object": number, **sizes(int(pieces.sizes[piece]), case), **centre}
            )
    return rows


def sizes(pixels: int, case: Case) -> dict[str, Any]:
    """With a volume's millilitres or a picture's area, where the spacing is known."""
    spacing, is_volume = case.geometry.spacing, case.geometry.is_volume
    pixel = prod(spacing[1:]) if spacing and not is_volume else None
    voxel = _voxel_volume(case) if spacing and is_volume else None
    return {
        "pixels": pixels,
        "area_mm2": pixel and round(pixels * pixel, 6),
        "volume_mm3": voxel and round(pixels * voxel, 6),
        "volume_ml": voxel and round(pixels * voxel / 1000, 9),
    }


def _voxel_volume(case: Case) -> float:
    """Less than the product of the spacings where a tilted gantry shears the voxels."""
    grid = case.geometry.grid
    shear = abs(float(np.linalg.det(np.reshape(grid.direction, (3, 3))))) if grid else 1.0
    return shear * prod(case.geometry.spacing or ())
