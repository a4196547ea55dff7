"""How well grouping by content finds the patients of a manifest whose ids are hidden from it.

    python bench/grouping.py DATA/manifest.csv [--scale 30000]

Slices count as adjacent when they follow each other within a patient, in the natural order of their names.
"""

import argparse
import time
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np

from jaxseg.data.groups import group_by_content, signature
from jaxseg.data.layouts import list_cases
from jaxseg.data.read import read_case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--scale", type=int, help="also time this many images, made by permuting signatures")
    arguments = parser.parse_args()

    records = list_cases(arguments.manifest, masks=False).records
    patients = [record.patient for record in records]
    adjacent = np.flatnonzero([one is not None and one == other for one, other in pairwise(patients)])
    if not len(adjacent):
        parser.error("the manifest needs a patient column, with several slices to a patient")
    signatures = np.array([signature(read_case(record).pixels[0]) for record in records])

    # Shuffled, so that the order of the files gives nothing away.
    rng = np.random.default_rng(0)
    order = rng.permutation(len(records))
    groups = group_by_content(list(signatures[order]), [None] * len(order)).groups[np.argsort(order)]
    print(f"{len(records)} images of {len(set(patients))} patients fall into {groups.max() + 1} groups")
    print(f"adjacent slices in one group: {np.mean(groups[adjacent] == groups[adjacent + 1]):.1%}")
    print(f"largest group: {np.bincount(groups).max() / len(groups):.1%} of the images")

    if count := arguments.scale:
        copies = [rng.permutation(signatures, axis=1) for _ in range(count // len(signatures) + 1)]
        many = list(np.concatenate(copies)[:count])
        start = time.perf_counter()
        group_by_content(many, [None] * count)
        seconds = time.perf_counter() - start
        tracemalloc.start()
        group_by_content(many, [None] * count)
        print(f"{count} images: {seconds:.1f} s, peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
