"""An encoder and data sets small enough to train in a moment."""

import flax.linen as nn
import numpy as np
from PIL import Image
from scipy import ndimage

from jaxseg.encoders import Encoder

QUICK = {"size": 16, "epochs": 3, "batch_size": 4, "learning_rate": 1e-2}


class Tiny(Encoder):
    strides = (1, 2)

    def stage(self, stage, x):
        x = stage.conv("conv", x, 4 * stage.number, stride=stage.number, use_bias=False)
        return nn.relu(stage.norm("norm", x))


def scan(seed, values=(255,), shape=(24, 32)):
    """A noisy image and its mask, with a square of its own brightness for each label value."""
    rng = np.random.default_rng(seed)
    image, mask = rng.integers(0, 40, shape, np.uint8), np.zeros(shape, np.uint8)
    for index, value in enumerate(values):
        top, left = rng.integers(0, shape[0] - 10), index * shape[1] // 2 + rng.integers(0, 6)
        image[top : top + 10, left : left + 10] += np.uint8(210 // (index + 1))
        mask[top : top + 10, left : left + 10] = value
    return image, mask


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def patients(folder, count=10, seed=0, **options):
    """A folder for each patient, with three slices and their masks."""
    for number in range(seed, seed + 3 * count):
        image, mask = scan(number, **options)
        save(folder / f"p{number // 3}/{number}.png", image)
        save(folder / f"p{number // 3}/{number}_mask.png", mask)
    return folder


def stack(seed, depth=8, lesions=1, side=32):
    """A scan whose texture drifts from slice to slice, and its mask: bright boxes across the middle slices."""
    rng = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(rng.normal(size=(depth + 16, side, side)), (4, 2, 2))[8:-8]
    images, masks = 60 + 8 * texture / texture.std(), np.zeros((depth, side, side), np.uint8)
    for index in range(lesions):
        top = index * side // 2 + rng.integers(1, side // lesions - 9)
        left = rng.integers(1, side - 9)
        masks[2 : depth - 2 - index, top : top + 8, left : left + 8] = 255
    return ((images + masks / 2) * rng.uniform(0.5, 1.2)).astype(np.uint8), masks


def stacks(folder, count=10, seed=0, **options):
    """A folder for each patient, with a scan as numbered slices."""
    for patient in range(seed, seed + count):
        for number, (image, mask) in enumerate(zip(*stack(patient, **options), strict=True), start=5):
            save(folder / f"p{patient}/slice_{number}.png", image)
            save(folder / f"p{patient}/slice_{number}_mask.png", mask)
    return folder


def two_classes(folder):
    """A manifest of images that have a bright square on the left or a dim one on the right."""
    rows = ["image,patient,label"]
    for number in range(40):
        image, label = scan(number, shape=(16, 32))[0], ("left", "=right")[number % 2]
        save(folder / f"{number}.png", image[:, ::-1] // 2 if number % 2 else image)
        rows.append(f"{number}.png,p{number},{label}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder
