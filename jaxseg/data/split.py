"""Drawing an 80:10:10 split that keeps groups whole and classes in proportion."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

HELD_OUT_SHARE = 0.1


def draw_split(
    groups: Sequence[Hashable],
    labels: Sequence[str | None],
    *,
    seed: int,
    held_out: tuple[str, ...] = ("val", "test"),
) -> list[str]:
    """The part of each case, given its group and class. Needs more groups than held-out parts.

    >>> sorted(Counter(draw_split(range(20), [None] * 20, seed=0)).items())
    [('test', 2), ('train', 16), ('val', 2)]
    """
    sizes, rng = Counter(groups), np.random.default_rng(seed)
    # A class with too few groups for every part only trains, unless that is true of all classes.
    drawn = [stratum for stratum in strata(groups, labels) if len(stratum) > len(held_out)] or [list(sizes)]
    parts: dict[Hashable, str] = {}
    cases = 0
    for stratum in drawn:
        # Rounding the running total keeps the errors of many small classes from adding up.
        before, cases = cases, cases + sum(sizes[group] for group in stratum)
        target = round(cases * HELD_OUT_SHARE) - round(before * HELD_OUT_SHARE)
        free = [stratum[index] for index in rng.permutation(len(stratum))]
        free.remove(max(free, key=sizes.__getitem__))  # so that training is never the smallest part
        for done, part in enumerate(held_out):
            available = [sizes[group] for group in free]
            chosen = _nearest_subset(available, min(target, sum(available) // (len(held_out) - done)))
            parts |= {free[index]: part for index in chosen}
            free = [group for group in free if group not in parts]
    return [parts.get(group, "train") for group in groups]


def strata(groups: Sequence[Hashable], labels: Sequence[str | None]) -> list[list[Hashable]]:
    """The groups of each class. A group with several classes counts for the rarest."""
    pairs = dict.fromkeys(zip(groups, labels, strict=True))
    spread = Counter(label for _, label in pairs)
    rarest = dict(sorted(pairs, key=lambda pair: -spread[pair[1]]))
    by_class = defaultdict(list)
    for group, label in rarest.items():
        by_class[label].append(group)
    return list(by_class.values())


def _nearest_subset(sizes: list[int], target: int) -> list[int]:
    """Indices of at least one size whose sum is as near the target as can be, preferring early ones.

    >>> _nearest_subset([7, 6, 5, 4], 10)
    [1, 3]
    """
    limit = max(2 * target, min(sizes))
    reachable = [1]  # bit s of reachable[k] is set if some of the last k sizes add up to s
    for size in reversed(sizes):
        reachable.append((reachable[-1] | reachable[-1] << size) & ((2 << limit) - 1))
    totals = [total for total in range(1, limit + 1) if reachable[-1] >> total & 1]
    left = min(totals, key=lambda total: abs(total - target))
    chosen = []
    for index, size in enumerate(sizes):
        if size <= left and reachable[-2 - index] >> (left - size) & 1:
            chosen.append(index)
            left -= size
    return chosen
