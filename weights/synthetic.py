"""Seeded inputs and weights that the reference scripts and the tests both make, with NumPy alone."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

REFERENCES = Path(__file__).parents[1] / "tests" / "pretrained" / "references"


def _uniform(key: str, shape: tuple[int, ...]) -> np.ndarray:
    """Values in [-1, 1) that depend only on the key and the shape."""
    return 2 * np.random.default_rng(zlib.crc32(key.encode())).random(shape, np.float32) - 1


def image() -> np.ndarray:
    """(1, 66, 83, 3) in [0, 1]. One even and one odd side exercise every way of padding."""
    return (_uniform("image", (1, 66, 83, 3)) + 1) / 2


def tensor(key: str, shape: tuple[int, ...], *, outputs_last: bool = False) -> np.ndarray:
    """A stand-in for a trained tensor, scaled so that the image still shows in the deepest level."""
    values = _uniform(key, tuple(shape))
    if values.ndim == 4:
        fan_in = values.size / shape[-1 if outputs_last else 0]
        return values * (4.5 / fan_in) ** 0.5
    return 1 + values / 2 if key.endswith(("weight", "running_var")) else values / 10


def sample(level: np.ndarray) -> np.ndarray:
    """1,024 values from all over a level (N, H, W, C): enough to compare, few enough to store."""
    flat = np.ravel(level)
    return flat[((_uniform("sample", (1024,)).astype(float) + 1) / 2 * flat.size).astype(int)]


def save_reference(name: str, levels: list[np.ndarray], listing: Any) -> None:
    """Store each level's shape and sample, and a listing of what the weights file holds."""
    REFERENCES.mkdir(parents=True, exist_ok=True)
    shapes, samples = [level.shape for level in levels], [sample(level) for level in levels]
    np.savez_compressed(
        REFERENCES / f"{name}.npz", shapes=shapes, samples=samples, listing=json.dumps(listing).encode()
    )


def load_reference(name: str) -> tuple[np.ndarray, np.ndarray, Any]:
    """The shapes, the samples and the listing."""
    with np.load(REFERENCES / f"{name}.npz") as stored:
        return stored["shapes"], stored["samples"], json.loads(stored["listing"].item())
