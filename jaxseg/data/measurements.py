"""The size of each label in a mask."""

from math import prod
from typing import Any

import numpy as np

from jaxseg.data.case import Case
from jaxseg.data.labels import LabelScheme


def measure(classes: np.ndarray, case: Case, labels: LabelScheme) -> list[dict[str, Any]]:
    """A row for each label: its pixels, and its area or volume where the spacing is known."""
    by_class = np.sum([np.bincount(plane[plane > 0], minlength=labels.count) for plane in classes], axis=0)
    spacing, is_volume = case.geometry.spacing, case.geometry.is_volume
    pixel = prod(spacing[1:]) if spacing and not is_volume else None
    voxel = _voxel_volume(case) if spacing and is_volume else None
    return [
        {
            "label": name,
            "pixels": count,
            "area_mm2": pixel and round(count * pixel, 3),
            "volume_mm3": voxel and round(count * voxel, 3),
            "volume_ml": voxel and round(count * voxel / 1000, 6),
            "label_name": name,
            "patient": case.record.patient,
        }
        for name, count in zip(labels.names[1:], (by_class @ labels.membership).tolist(), strict=True)
    ]


def _voxel_volume(case: Case) -> float:
    """Less than the product of the spacings where a tilted gantry shears the voxels."""
    grid = case.geometry.grid
    shear = abs(float(np.linalg.det(np.reshape(grid.direction, (3, 3))))) if grid else 1.0
    return shear * prod(case.geometry.spacing or ())
