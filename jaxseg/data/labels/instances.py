"""Telling masks that give each cell or lesion its own number from masks of many labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from jaxseg.data.labels.scheme import IGNORE
from jaxseg.data.summary import CaseSummary

_MOSTLY = 0.85
_ALIKE = 4  # the most by which the upper quartile of the numbers' typical sizes exceeds the lower
_MANY = 40  # more numbers than teeth, ribs or vertebrae have


def are_instances(summaries: Sequence[CaseSummary]) -> bool:
    """Each number is one piece, they are alike in size, and images hold as many as they happen to have."""
    examined = [summary.lone_pieces for summary in summaries if summary.lone_pieces is not None]
    if not examined or np.mean(examined) < _MOSTLY:
        return False
    cases = [sizes for one in summaries if (sizes := {v: n for v, n in one.label_counts.items() if v})]
    by_number = defaultdict(list)
    for sizes in cases:
        for number, size in sizes.items():
            by_number[number].append(size)
    if len(by_number) >= IGNORE:
        return True
    small, large = np.percentile([np.median(sizes) for sizes in by_number.values()], [25, 75])
    counts = Counter(map(len, cases))
    varied = len(counts) > 2 and 2 * max(counts.values()) <= len(cases)
    counted_up = np.mean([max(sizes) == len(sizes) for sizes in cases]) >= _MOSTLY  # anatomy leaves gaps
    crowded = len(by_number) > _MANY and max(counts) >= 1.5 * min(counts) and len(counts) > 1
    return bool((large <= _ALIKE * small and varied and counted_up) or (large <= 2 * small and crowded))
