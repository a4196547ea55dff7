"""Store synthetic mask pairs with MONAI's scores for them, in monai_reference.npz beside this file.

Run it in an environment that has monai, torch and scipy: python tests/evaluation/make_monai_reference.py
"""

from pathlib import Path

import numpy as np

TOLERANCE = 2.0
CLASSES = 3
# name: shape, spacing, how far the prediction strays
CASES = {
    "pixels": ((64, 48), None, 0.3),
    "pixels_poor": ((57, 91), None, 1.5),
    "millimetres": ((80, 80), (0.47, 0.47), 0.5),
    "oblong_pixels": ((40, 70), (1.3, 0.45), 0.6),
    "voxels": ((20, 24, 28), None, 0.5),
    "volume": ((24, 32, 32), (1.0, 1.0, 1.0), 1.0),
    "thick_slices": ((7, 48, 40), (5.0, 0.7, 0.9), 0.7),
}


def mask_pair(shape, noise, rng):
    """Smooth random blobs of two classes: several parts, holes, and some against the edge."""
    from scipy.ndimage import gaussian_filter

    field, error = (gaussian_filter(rng.standard_normal(shape), 3) for _ in range(2))
    return [
        np.select([values > values.std(), values < -1.2 * values.std()], [1, 2]).astype(np.uint8)
        for values in (field + noise * error, field)
    ]


def monai_scores(predicted, truth, spacing):
    import torch
    from monai import metrics

    pair = [torch.tensor(np.stack([mask == c for c in range(CLASSES)])[None]) for mask in (predicted, truth)]
    options = {"include_background": False}
    counts = metrics.get_confusion_matrix(*(mask.float() for mask in pair), **options)
    scores = {
        "dice": metrics.compute_dice(*pair, **options),
        "iou": metrics.compute_iou(*pair, **options),
        "sensitivity": metrics.compute_confusion_matrix_metric("sensitivity", counts),
        "precision": metrics.compute_confusion_matrix_metric("precision", counts),
        "hd95": metrics.compute_hausdorff_distance(*pair, percentile=95, spacing=spacing, **options),
        "surface_dice": metrics.compute_surface_dice(*pair, [TOLERANCE] * 2, spacing=spacing, **options),
    }
    return {key: values[0].numpy() for key, values in scores.items()}


def main():
    import monai

    rng = np.random.default_rng(0)
    stored = {"monai_version": monai.__version__, "tolerance": TOLERANCE, "cases": list(CASES)}
    for name, (shape, spacing, noise) in CASES.items():
        predicted, truth = mask_pair(shape, noise, rng)
        case = {"predicted": predicted, "truth": truth, "spacing": spacing or ()}
        stored |= {f"{name}.{key}": value for key, value in (case | monai_scores(predicted, truth, spacing)).items()}
    np.savez_compressed(Path(__file__).with_name("monai_reference.npz"), **stored)


if __name__ == "__main__":
    main()
