"""The Dice benchmark's peer for volumes: a PyTorch 3D U-Net, on each scan's own voxels.

Arguments: a manifest of NIfTI files, minutes, a seed, and a folder for the test masks and run.json.
"""

import csv
import json
import sys
import time
from pathlib import Path

import nibabel
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from bench.workers.torch_3d import UNet3d

WIDTHS, PATCH, BATCH = (16, 32, 64, 96), 40, 2
LEARNING_RATE, WARM_UP, AROUND_A_LABEL = 1e-2, 0.03, 0.7
TURN, ZOOM, GAIN = 0.07, 0.1, 0.15
CT_WINDOWS = ((-150, 250), (-1000, 1500))
FORMAT = torch.channels_last_3d


class Scan:
    def __init__(self, image: Path, mask: Path) -> None:
        values = nibabel.load(image).get_fdata(dtype=np.float32)
        self.is_ct = values.min() < -900
        windows = [2 * values.clip(*ends) / np.ptp(ends) for ends in CT_WINDOWS]
        self.image = torch.tensor(np.stack(windows if self.is_ct else [values / values.std() - 1]), dtype=torch.float)
        self.mask = torch.tensor(nibabel.load(mask).get_fdata(dtype=np.float32))[None]
        self.tissue = np.argwhere(values > values.min())[::16]
        self.labels = [np.argwhere(self.mask[0].numpy() == label) for label in self.mask.unique()[1:].tolist()]

    def patch(self, shape: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Turned, zoomed and brightened at random, and inside the scan where it fits."""
        sides = np.array(self.mask.shape[1:])
        places = (
            self.labels[rng.integers(len(self.labels))]
            if self.labels and rng.random() < AROUND_A_LABEL
            else self.tissue
        )
        centre = rng.choice(places) + rng.uniform(-0.3, 0.3, 3) * shape
        centre = centre.clip(np.minimum(shape, sides) / 2, sides - np.minimum(shape, sides) / 2) + rng.normal(0, 2, 3)
        spin = rng.normal(0, TURN, (3, 3))
        turn = torch.matrix_exp(torch.tensor(spin - spin.T)).numpy() * shape * rng.uniform(1 - ZOOM, 1 + ZOOM, 3)
        matrix = np.column_stack([(turn / sides[:, None])[::-1, ::-1], (2 * centre / sides - 1)[::-1]])
        grid = functional.affine_grid(torch.tensor(matrix).float()[None], [1, 1, *shape], align_corners=False)
        image, mask = (
            functional.grid_sample(volume[None], grid, mode, "border", align_corners=False)[0]
            for volume, mode in ((self.image, "bilinear"), (self.mask, "nearest"))
        )
        return image * (1 if self.is_ct else rng.uniform(1 - GAIN, 1 + GAIN)), mask[0].long()


def train(network: UNet3d, scans: list[Scan], seconds: float, rng: np.random.Generator) -> dict[str, float]:
    sides = np.median([scan.mask.shape[1:] for scan in scans], axis=0)
    shape = 8 * np.rint(np.where(sides < 1.5 * PATCH, sides, PATCH) / 8).clip(min=1).astype(int)
    adam = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.97), fused=True)
    start, steps = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1:
        adam.param_groups[0]["lr"] = LEARNING_RATE * min(done / WARM_UP, 1, 2 * (1 - done))
        images, masks = map(
            torch.stack, zip(*(scan.patch(shape, rng) for scan in rng.choice(scans, BATCH)), strict=True)
        )
        logits = network.logits(images.contiguous(memory_format=FORMAT)).movedim(1, -1).flatten(0, -2)
        found, true = logits.softmax(1), functional.one_hot(masks.flatten(), logits.shape[1])
        dice = 2 * (found * true).sum(0) / (found.sum(0) + true.sum(0) + 1)
        adam.zero_grad()
        (functional.cross_entropy(logits, masks.flatten()) - dice[1:].mean()).backward()
        adam.step()
        steps += 1
    return {"steps": steps, "training_seconds": time.perf_counter() - start}


def largest_components(classes: np.ndarray) -> np.ndarray:
    kept = np.zeros_like(classes)
    for label in np.unique(classes[classes > 0]):
        pieces = ndimage.label(classes == label, np.ones((3, 3, 3)))[0]
        kept[pieces == np.bincount(pieces[pieces > 0]).argmax()] = label
    return kept


def main(manifest: Path, minutes: float, seed: int, out: Path) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    with manifest.open(newline="", encoding="utf-8-sig") as file:
        rows = [
            (row["split"], manifest.parent / row["image"], manifest.parent / row["mask"])
            for row in csv.DictReader(file)
        ]
    scans = [Scan(image, mask) for split, image, mask in rows if split == "train"]
    network = UNet3d(WIDTHS, len(scans[0].image), 1 + int(max(scan.mask.max() for scan in scans)))
    network.head.bias.data[0] = 3
    figures = train(network.to(memory_format=FORMAT), scans, 60 * minutes, np.random.default_rng(seed))

    network.eval()
    for _, image, mask in (row for row in rows if row[0] == "test"):
        volume, like = Scan(image, mask).image[None], nibabel.load(mask)
        padded = functional.pad(volume, [n for side in like.shape[::-1] for n in (0, -side % 8)], "replicate")
        with torch.inference_mode():
            found = network.logits(padded.contiguous(memory_format=FORMAT))[0].argmax(0)
        classes = found[tuple(map(slice, like.shape))].numpy().astype(np.uint8)
        for kind, kept in (("plain", classes), ("largest", largest_components(classes))):
            (out / kind).mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(kept, like.affine, like.header), out / kind / image.name)
    (out / "run.json").write_text(json.dumps(figures | {"version": f"PyTorch {torch.__version__}"}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
