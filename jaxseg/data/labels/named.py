"""The labels of a set whose files name their structures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from jaxseg.data.label_values import some_values, value_name
from jaxseg.data.labels import meanings
from jaxseg.data.labels.naming import aliases_for, shared_numbering
from jaxseg.data.labels.scheme import IGNORE, LabelScheme
from jaxseg.data.labels.shares import pixels_by_labels
from jaxseg.data.listing import some
from jaxseg.data.scans import natural_key
from jaxseg.data.structures import BACKGROUND, is_reserved, name_key
from jaxseg.data.summary import CaseSummary
from jaxseg.errors import JaxsegError

_SLIVER = 0.02  # labels that share less of their pixels than this only touch, as outlines drawn by hand do
_ALL_COMBINATIONS = 7  # those of this many labels fit in a byte

Pixels = Counter[tuple[int, ...]]


def fit_named(
    summaries: Sequence[CaseSummary], ignore: int | None, names: Mapping[str, str]
) -> tuple[LabelScheme, list[str]]:
    aliases = aliases_for(summaries, names)
    declared = _declared(summaries, aliases)
    aliases = _bare_values(summaries, declared, aliases, ignore) | aliases
    declared = list({name_key(name): name for name in [*declared, *aliases.values()][::-1]}.values())[::-1]

    def draft(titles: Sequence[str]) -> LabelScheme:
        """Enough of a scheme to read the masks by name."""
        classes = ((), *((label,) for label in range(1, len(titles) + 1)))
        pairs = tuple((old, new) for old, new in aliases.items() if old != new or old.isdigit())
        return LabelScheme(
            tuple(range(len(classes))), ignore, False, (BACKGROUND, *titles), classes, True, aliases=pairs
        )

    labels = draft([name for name in declared if not is_reserved(name)])
    seen = {labels.names[label] for found in _pixels(labels, summaries) for label in found}
    if not seen:
        raise JaxsegError("The masks have no foreground: nothing is drawn in any of them. Check the mask files.")
    if len(seen) >= IGNORE:
        raise JaxsegError(
            f"The masks name {len(seen)} labels, past the limit of {IGNORE - 1}. Merge some with --names."
        )
    unused = [name for name in labels.names[1:] if name not in seen]
    notes = [f"Left out because no mask shows them: the labels {some(unused, 6)}."] if unused else []
    labels, more = _shaped(draft(sorted(seen, key=declared.index)), summaries)
    return labels, notes + more


def _declared(summaries: Sequence[CaseSummary], aliases: Mapping[str, str]) -> list[str]:
    """The labels' names: in the files' own order where they agree on one, and else in natural order."""
    renamed = {name_key(old): new for old, new in aliases.items()}
    orders = list(dict.fromkeys(summary.legend.drawn for summary in summaries if summary.legend))
    structures = list(dict.fromkeys(name for order in orders for name in order))
    if len(orders) > 1:
        values = {name: value for value, own in shared_numbering(summaries).items() for name in own}
        structures.sort(key=lambda name: (values.get(name, 0), natural_key(name)))
    return list(dict.fromkeys(renamed.get(name_key(name), name) for name in structures))


def _bare_values(
    summaries: Sequence[CaseSummary], declared: Sequence[str], aliases: Mapping[str, str], ignore: int | None
) -> dict[str, str]:
    """The names for the values in those masks of the set that name nothing."""
    numbering, renamed = shared_numbering(summaries), {name_key(old): new for old, new in aliases.items()}
    labels = {name_key(name): name for name in declared if not is_reserved(name)}
    found = {}
    for summary in (one for one in summaries if not one.legend):
        for value in sorted(summary.label_counts.keys() - {0, ignore}):
            if len(numbering.get(value, ())) == 1:
                found[value_name(value)] = renamed.get(name_key(min(numbering[value])), min(numbering[value]))
            elif value_name(value) in labels or (len(labels) == 1 and value in (1, 255)):
                found[value_name(value)] = labels.get(value_name(value)) or min(labels.values())
            elif value_name(value) not in aliases:
                raise JaxsegError(
                    f"The mask of {summary.name} has the label {some_values([value])}, but other masks name theirs "
                    f"({some(list(labels.values()), 6)}). Say which it is, as in --names {value_name(value)}=NAME."
                )
    return found


def _pixels(labels: LabelScheme, summaries: Sequence[CaseSummary]) -> Pixels:
    total: Pixels = Counter()
    for case in pixels_by_labels(labels, summaries):
        total.update({found: count for found, count in case.items() if found is not None})
    return total


def _shaped(labels: LabelScheme, summaries: Sequence[CaseSummary]) -> tuple[LabelScheme, list[str]]:
    """Exclusive where that loses nothing, and with the files' own values where they have any."""
    pixels = _pixels(labels, summaries)
    sizes, shared = np.zeros((2, len(labels.names)))
    for found, count in pixels.items():
        sizes[list(found)] += count
        shared[list(found)] += count * (len(found) > 1)
    drawn = np.array([meanings.annotated(labels, one.legend) for one in summaries], np.float32)
    apart = [(int(one) + 1, int(other) + 1) for one, other in np.argwhere(np.triu(drawn.T @ drawn == 0))]
    own = _own_values(labels, summaries)
    overlap = [labels.names[label] for label in np.flatnonzero(shared > _SLIVER * sizes)]
    note = "so each has an output of its own"

    if shared.any() and own and all(one.legend and one.legend.source for one in summaries):  # nnU-Net's regions
        regions = replace(labels, values=tuple(own.values()), combinations=tuple(own), layered=False)
        return regions, [f"The labels are regions that overlap, {note}."]
    if overlap or apart:
        table = _combinations(labels.foreground, pixels, sizes, apart)
        notes = [f"The labels {some(overlap, 6)} overlap, {note}."]
        if not overlap:
            notes = [f"No case has both {' and '.join(labels.names[n] for n in apart[0])}, which may overlap, {note}."]
        if rare := sum(count for found, count in pixels.items() if found not in table):
            notes.append(f"{rare:,} pixels lie in rare overlaps. They are scored, but do not train.")
        return replace(labels, values=tuple(range(len(table))), combinations=table), notes
    values = labels.values
    if all(found in own for found in labels.class_labels):
        values = tuple(own[found] for found in labels.class_labels)
    elif labels.count == 2 and all(one.shape[0] == 1 for one in summaries):
        values = (0, 255)  # a picture of 0 and 1 looks black
    slivers = sum(count for found, count in pixels.items() if len(found) > 1)
    notes = [f"Labels touch in {slivers:,} pixels, which are scored for each but do not train."] if slivers else []
    return replace(labels, values=values, combinations=(), layered=False), notes


def _own_values(labels: LabelScheme, summaries: Sequence[CaseSummary]) -> dict[tuple[int, ...], int]:
    """The files' value for the background and for each combination of labels, if all use the same ones."""
    numbering = shared_numbering(summaries)
    found: dict[tuple[int, ...], int] = {(): 0} if numbering else {}
    for value in sorted(numbering, reverse=True):
        own = {meanings.label_named(labels, name) or 0 for name in numbering[value]} - {0}
        is_dropped = not own and not all(map(is_reserved, numbering[value]))  # made background by the user
        if min(own, default=0) >= 0 and value != labels.ignore and not is_dropped:
            found[tuple(sorted(own))] = value
    return dict(sorted(found.items(), key=lambda pair: (pair[0] != (), pair[1])))


def _combinations(
    labels: range, pixels: Pixels, sizes: np.ndarray, apart: Sequence[tuple[int, ...]]
) -> tuple[tuple[int, ...], ...]:
    """Each label alone, then as many overlaps as there are classes for, by what they mean to their smallest label."""
    if len(labels) <= _ALL_COMBINATIONS:
        return tuple(found for size in range(len(labels) + 1) for found in combinations(labels, size))
    met = sorted((found for found in pixels if found), key=lambda found: -pixels[found] / sizes[list(found)].min())
    return tuple(dict.fromkeys([(), *((label,) for label in labels), *met, *apart]))[:IGNORE]
