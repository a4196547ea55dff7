"""Synthetic brain-like phantoms with a lesion, for trying everything without any data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxseg.data.sources.cached import Example, cached_set

NOTE = "The data are synthetic phantoms, not scans. Scores on them say nothing about real patients."
SIZE, PATIENTS, SLICES = 128, 40, 3
_VERSION = 1  # raised whenever the phantoms change, so that no stale copy is read


def prepare() -> Path:
    return cached_set(f"synthetic-demo-{_VERSION}", _examples)


def _examples() -> Iterator[Example]:
    """The class says whether the lesion is solid or a ring."""
    for patient in range(PATIENTS):
        name, label = f"phantom{patient + 1:02d}", ("solid", "ring")[patient % 2]
        for index in range(SLICES):
            image, mask = phantom(patient, index, ring=label == "ring")
            yield Example(f"{name}_{index + 1}", {"image": image, "mask": mask}, {"patient": name, "label": label})


def phantom(patient: int, index: int, *, ring: bool) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 slice and its 0/255 mask, both (SIZE, SIZE). A patient's slices share their anatomy."""
    anatomy, noise = np.random.default_rng(patient), np.random.default_rng([patient, index, 1])
    height = index - SLICES // 2

    tilt = anatomy.uniform(-0.2, 0.2)
    x, y = np.meshgrid(*[np.linspace(-1, 1, SIZE)] * 2)
    x, y = x * np.cos(tilt) + y * np.sin(tilt), y * np.cos(tilt) - x * np.sin(tilt)
    scale = 1 - 0.025 * height
    x, y = x / (anatomy.uniform(0.68, 0.8) * scale), y / (anatomy.uniform(0.84, 0.93) * scale)
    radius = np.hypot(x, y) + 0.008 * _texture(anatomy, 3)

    folds = np.abs(_texture(anatomy, 9) + 0.25 * _texture(noise, 9)) + 4 * np.maximum(0.68 - radius, 0)
    image = np.interp(folds, [0.05, 0.25, 0.6, 0.9], [0.14, 0.33, 0.36, 0.48])
    image *= 1 - 0.6 * np.exp(-((x / 0.018) ** 2)) * (np.abs(y) > 0.3)  # the fissure between hemispheres
    ventricles = np.hypot((np.abs(x) - 0.08 - 1.3 * y**2) / (0.07 + 0.012 * height), y / 0.3)
    image = np.where(ventricles < 1, 0.1, image)

    angle, offset = anatomy.uniform(0, 2 * np.pi), anatomy.uniform(0.25, 0.48)
    extent = anatomy.uniform(0.2, 0.3) * (1 - 0.15 * abs(height))
    lesion = np.hypot(x - offset * np.cos(angle), 1.2 * (y - offset * np.sin(angle))) / extent
    lesion += 0.13 * _texture(anatomy, 6) + 0.04 * _texture(noise, 10)
    mask = (lesion < 1) & (radius < 0.84)
    core = np.interp(lesion, [0.45, 0.6], [0.6 if ring else 0.9, 0.9])
    image = np.where(mask, core + 0.02 * _texture(noise, 14), image)

    skull = np.interp(radius, [0.85, 0.87, 0.91, 0.94, 0.98, 1], [0.2, 0.08, 0.08, 0.58, 0.58, 0])
    image = np.where(radius < 0.85, image, skull) * (1 + 0.03 * _texture(anatomy, 1.5))
    image = np.abs(image + noise.normal(0, 0.02, image.shape))
    return (255 * image.clip(0, 1)).astype(np.uint8), 255 * mask.astype(np.uint8)


def _texture(rng: np.random.Generator, waves: float) -> np.ndarray:
    """Smooth noise of unit variance with about this many waves across the image."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIZE, 1 / SIZE), np.fft.fftfreq(SIZE, 1 / SIZE)))
    band = np.exp(-(((frequency - waves) / (0.4 * waves)) ** 2))
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(SIZE, SIZE))) * band)
    return field / field.std()
