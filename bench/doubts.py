"""Whether a run's confidence and warnings find its bad masks. See bench/README.md."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage, stats

import jaxseg
from bench.fields import dice, some_scans
from bench.record import aligned
from jaxseg.data.case import Case
from jaxseg.data.layouts import find_inputs
from jaxseg.data.read import read_case
from jaxseg.inference.confidence import Review
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.run_folder import Run

FAILED = 0.7


def changes() -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Of a case's pixels (D, H, W, C)."""
    rng = np.random.default_rng(0)
    return {
        "familiar": lambda pixels: pixels,
        "mirrored": lambda pixels: pixels[:, :, ::-1],
        "noisy": lambda pixels: pixels + rng.normal(0, 0.7 * pixels.std(), pixels.shape),
        "blurred": lambda pixels: ndimage.gaussian_filter(pixels, (0, *[pixels.shape[1] / 64] * 2, 0)),
    }


def reviewed(predictor: SegmentationPredictor, scan: Sequence[Case]) -> tuple[np.ndarray, Review, float]:
    """The mask, its review, and the share of the time that the review took."""
    start = time.perf_counter()
    predictions = list(predictor.predictions(scan))
    middle = time.perf_counter()
    review = predictor.review(predictions)
    return (
        np.concatenate([one.classes for one in predictions]),
        review,
        (time.perf_counter() - middle) / (middle - start),
    )


def own_scans(predictor: SegmentationPredictor, scans: list[list[Case]]) -> Iterator[tuple[str, float, Review, float]]:
    for scan in scans:
        truth = np.concatenate([predictor.labels.encode(case) for case in scan])
        for name, change in changes().items():
            limits = np.iinfo(dtype) if (dtype := scan[0].pixels.dtype).kind in "iu" else np.finfo(dtype)
            pixels = (change(case.pixels).clip(limits.min, limits.max).astype(dtype) for case in scan)
            found, *rest = reviewed(
                predictor, [replace(case, pixels=own) for case, own in zip(scan, pixels, strict=True)]
            )
            yield name, dice(found, change(truth) if name == "mirrored" else truth, predictor.labels), *rest


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.doubts", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder, whose data are still where it found them")
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="manifests or folders of other data")
    parser.add_argument("--split", default="test", choices=["val", "test"])
    parser.add_argument(
        "--scans", type=int, default=20, help="the most from the split; a fifth as many of each other set"
    )
    options = parser.parse_args(argv)
    predictor = replace(jaxseg.load(options.run), remark=lambda *_: None)
    assert isinstance(predictor, SegmentationPredictor)
    own = some_scans(Run(options.run), predictor, options.split, options.scans)
    kinds, scores, reviews, shares = map(np.array, zip(*own_scans(predictor, own), strict=True))
    warned = np.array([bool(review.warnings) for review in reviews])
    lines = [["", "scans", "warned", f"Dice under {FAILED}"]]
    lines += [
        [kind, *(str(np.sum(flags & (kinds == kind))) for flags in (True, warned, scores < FAILED))]
        for kind in changes()
    ]
    for other in options.others:
        records = find_inputs([other])
        try:
            strangers = [
                reviewed(predictor, [read_case(one)])[1] for one in records[:: -(-5 * len(records) // options.scans)]
            ]
        except jaxseg.JaxsegError:
            lines.append([str(other), "refused", "", ""])
        else:
            lines.append([str(other), str(len(strangers)), str(sum(bool(one.warnings) for one in strangers)), ""])
    print(aligned(lines))
    good, bad = (
        np.array([one.confidence for one in reviews[chosen]]) for chosen in (scores >= FAILED, scores < FAILED)
    )
    if len(good) and len(bad):
        print(f"AUROC of confidence: {stats.mannwhitneyu(good, bad).statistic / (len(good) * len(bad)):.3f}")
    print(f"Reviewing adds {np.median(shares):.1%} to the time of predicting a scan that is in memory.")


if __name__ == "__main__":
    try:
        main()
    except jaxseg.JaxsegError as error:
        sys.exit(str(error))
