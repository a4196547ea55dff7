"""The Dice benchmark's peer: a segmentation_models.pytorch U-Net, with a recipe tuned for brain MRI.

Arguments: a manifest, ResNet-18's weights, minutes, a seed, and a folder for the test masks and run.json.
"""

import csv
import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

SIZE, BATCH, DECODER = 128, 8, (128, 64, 32, 16, 8)
LEARNING_RATE, WARM_UP = 1e-3, 0.05
FOREGROUND_DRAWS = 4
HEAD_ABOVE = 20  # of 255
ROTATION, ZOOM, SHIFT = math.radians(15), 0.1, 0.1

Slices = Sequence[dict[str, str]]  # a patient's rows of the manifest, in order


@dataclass(frozen=True)
class Manifest:
    path: Path

    def patients(self, split: str) -> list[Slices]:
        found = defaultdict(list)
        with self.path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                if row["split"] == split:
                    found[row["patient"]].append(row)
        return list(found.values())

    def open(self, name: str) -> Image.Image:
        return Image.open(self.path.parent / name)

    def images(self, slices: Slices) -> Tensor:
        """(n, 3, SIZE, SIZE), each channel over its mean inside the head."""
        x = torch.stack([_shrunk(np.array(self.open(row["image"]).convert("RGB"))) for row in slices])
        head = x.amax(1, keepdim=True) > HEAD_ABOVE
        return x / ((x * head).sum((0, 2, 3), keepdim=True) / head.sum())

    def masks(self, slices: Slices) -> tuple[Tensor, set[int]]:
        """(n, 1, SIZE, SIZE) shares of foreground, and the values that mark it."""
        masks = [np.array(self.open(row["mask"]).convert("L")) for row in slices]
        values = {int(value) for mask in masks for value in np.unique(mask[mask > 0])}
        return torch.stack([_shrunk(mask[..., None] > 0) for mask in masks]), values


def _shrunk(pixels: np.ndarray) -> Tensor:
    return functional.adaptive_avg_pool2d(torch.from_numpy(pixels).permute(2, 0, 1).float(), SIZE)


def augmented(pairs: Tensor) -> Tensor:
    """A random left-right flip, rotation, zoom and shift of each image and the mask in its last channel."""
    angle, zoom, right, down, flip = 2 * torch.rand(5, len(pairs)) - 1
    cos, sin = (turn(ROTATION * angle) * (1 + ZOOM * zoom) for turn in (torch.cos, torch.sin))
    flip = torch.where(flip < 0, -1, 1)
    matrices = torch.stack([cos * flip, -sin, SHIFT * right, sin * flip, cos, SHIFT * down], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(pairs.shape), align_corners=False)
    return functional.grid_sample(pairs, grid, align_corners=False)


def logits(network: nn.Module, images: Tensor) -> Tensor:
    return network((images - 1).contiguous(memory_format=torch.channels_last))


def train(network: nn.Module, pairs: Tensor, seconds: float) -> dict[str, float]:
    """The schedule follows the clock, so it ends with the budget."""
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
    dice = smp.losses.DiceLoss("binary")
    odds = torch.where(pairs[:, -1].amax((1, 2)) > 0, float(FOREGROUND_DRAWS), 1.0)
    start, steps = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1:
        share = min(done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * share
        images, masks = augmented(pairs[torch.multinomial(odds, BATCH, replacement=True)]).split(3, 1)
        output, masks = logits(network, images), masks.contiguous()
        optimiser.zero_grad()
        (functional.binary_cross_entropy_with_logits(output, masks) + dice(output, masks)).backward()
        optimiser.step()
        steps += 1
    return {"steps": steps, "training_seconds": time.perf_counter() - start}


@torch.inference_mode()
def predict(network: nn.Module, images: Tensor, size: tuple[int, int]) -> np.ndarray:
    """(n, *size) booleans, from the mean of the plain and the flipped prediction."""
    both = [logits(network, x).sigmoid() + logits(network, x.flip(3)).sigmoid().flip(3) for x in images.split(BATCH)]
    return (functional.interpolate(torch.cat(both) / 2, size, mode="bilinear")[:, 0] > 0.5).numpy()


def largest_component(volume: np.ndarray) -> np.ndarray:
    components, count = ndimage.label(volume, np.ones((3, 3, 3)))
    return components == 1 + np.bincount(components[volume])[1:].argmax() if count else volume


def main(manifest: Manifest, weights: str, minutes: float, seed: int, out: Path) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = smp.Unet("resnet18", encoder_weights=None, decoder_channels=DECODER)
    network.encoder.load_state_dict(load_file(weights))
    network.to(memory_format=torch.channels_last)

    patients = manifest.patients("train")
    masks, values = zip(*map(manifest.masks, patients), strict=True)
    foreground, *others = set().union(*values)
    if others:
        sys.exit(f"The peer takes masks with one foreground value, and those of {manifest.path} have more.")
    pairs = torch.cat([torch.cat([manifest.images(p) for p in patients]), torch.cat(masks)], 1)
    figures = train(network, pairs, 60 * minutes)

    network.eval()
    for slices in manifest.patients("test"):
        volume = predict(network, manifest.images(slices), manifest.open(slices[0]["mask"]).size[::-1])
        for kind, kept in (("plain", volume), ("largest", largest_component(volume))):
            for row, mask in zip(slices, kept, strict=True):
                name = Path(row["image"])
                path = out / kind / name.relative_to(name.anchor).with_suffix(".png")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(mask * np.uint8(foreground)).save(path)
    version = f"segmentation_models.pytorch {smp.__version__} on PyTorch {torch.__version__}"
    (out / "run.json").write_text(json.dumps(figures | {"version": version}))


if __name__ == "__main__":
    main(Manifest(Path(sys.argv[1])), sys.argv[2], float(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]))
