"""Which images each mask belongs to, from their names.

A word that only images or only masks have (ct, gt, flair, liver) says what a file is. The other words say whose it
is, and so do the numbers on which images and masks agree. Files that say the same about whose they are belong together.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePosixPath

from jaxseg.data.layouts.names import DERIVED_WORDS, MASK_WORDS, parse
from jaxseg.data.layouts.places import Place
from jaxseg.data.limits import MAX_CHANNELS

_SHARED_WORD = "="  # in place of an anchor that both sides have
_MOST_LOOSE_CHANNELS = 8


@dataclass(frozen=True)
class Link:
    images: list[Place]
    ids: frozenset[int] | None = None  # which of the mask's ids name the case; None if it was not found by them
    item: str | None = None  # of a file that annotates many images


@dataclass(frozen=True)
class _Column:
    """The ids at one position in the names of a table, or at several if they repeat there."""

    values: tuple[str, ...]
    distinct: frozenset[str]
    positions: frozenset[int]
    anchors: frozenset[str]


class _Table:
    """Files with the same sequence of ids in their names."""

    def __init__(self, places: list[Place], anchors: tuple[str, ...], shared: frozenset[str]) -> None:
        self.places = places
        self.words = [place.parsed.words & shared for place in places]
        self.families = set(self.words)
        positions = defaultdict(set)
        for position, values in enumerate(zip(*(place.parsed.ids for place in places), strict=True)):
            positions[values].add(position)
        self.columns = [
            _Column(values, frozenset(values), frozenset(at), frozenset(anchors[position] for position in at))
            for values, at in positions.items()
        ]

    def keys(self, columns: Sequence[_Column]) -> list[Hashable]:
        return list(zip(self.words, *(column.values for column in columns), strict=True))


def link_by_name(masks: list[Place], images: list[Place], fixed: frozenset[str] = frozenset()) -> dict[Place, Link]:
    """For each mask that has any, the images that agree with it in the most ids. `fixed` words name no case."""
    # An overlay is often named after the mask that it shows, which must not make it that mask's image.
    originals = [image for image in images if image.parsed.words.isdisjoint(DERIVED_WORDS)] or images
    counts = Counter(word for image in originals for word in image.parsed.words)
    shared = frozenset(word for mask in masks for word in mask.parsed.words if word in counts)
    telling = frozenset(word for word in shared - fixed - MASK_WORDS if counts[word] < len(originals))
    image_tables = _tables(images, shared, telling)
    links: dict[Place, Link] = {}
    for table in _tables(masks, shared, telling):
        joins = [(other, *join) for other in image_tables if (join := _join(table, other))]
        finest: dict[Hashable, int] = {}
        for other, own, _ in joins:
            for family in table.families & other.families:
                finest[family] = max(finest.get(family, 0), len(own))
        for other, own, theirs in joins:
            by_key = defaultdict(list)
            for key, image in zip(other.keys(theirs), other.places, strict=True):
                by_key[key].append(image)
            ids = frozenset(position for column in own for position in column.positions)
            for mask, family, key in zip(table.places, table.words, table.keys(own), strict=True):
                if key in by_key and len(own) == finest[family] and (own or family or _is_one_case(images)):
                    links.setdefault(mask, Link([], ids)).images.extend(by_key[key])
    return _without_coincidences(links)


def link_by_folder(masks: list[Place], images: list[Place], others: dict[Place, Link]) -> dict[Place, Link]:
    """A mask with no number in its name belongs to the only scan of its patient's folder, whatever that is called."""
    below = defaultdict(list)
    for image in images if masks else ():
        for folder in PurePosixPath(image.name).parents[:-1]:
            below[folder].append(image)
    taken = {image for link in others.values() for image in link.images}
    links = {}
    for mask in masks:
        near = next((below[folder] for folder in PurePosixPath(mask.name).parents if folder in below), [])
        if len(near) == 1 and near[0] not in taken and not parse(mask.bare.rpartition("/")[2]).ids:
            links[mask] = Link(near)
    return links if len(links) < len(others) else {}  # the exceptions to a pairing, and no pairing by itself


def _tables(places: list[Place], shared: frozenset[str], telling: frozenset[str]) -> list[_Table]:
    groups = defaultdict(list)
    for place in places:
        groups[tuple(_SHARED_WORD if anchor in shared else anchor for anchor in place.parsed.anchors)].append(place)
    return [_Table(group, anchors, telling) for anchors, group in groups.items()]


def _join(masks: _Table, images: _Table) -> tuple[list[_Column], list[_Column]] | None:
    """The columns of each table that hold the same ids, or None if the two do not belong together."""
    if masks.families.isdisjoint(images.families):
        return None
    own: list[_Column] = []
    theirs: list[_Column] = []
    free = list(product(masks.columns, images.columns))
    cases, paired = _matches(masks.keys(own), images.keys(theirs))
    while True:
        options = []
        for one, other in free:
            if not one.distinct.isdisjoint(other.distinct):
                more_cases, still_paired = _matches(masks.keys([*own, one]), images.keys([*theirs, other]))
                aligned, finer = _aligned(one, other), more_cases > cases
                alone = not own and len(one.distinct | other.distinct) > 1  # one label7 among many images
                if 2 * still_paired >= (paired if own else 1) and (aligned or finer or alone):
                    options.append(((aligned, more_cases, still_paired), one, other))
        if not options:
            break
        (_, cases, paired), one, other = max(options, key=lambda option: option[0])
        own.append(one)
        theirs.append(other)
        free = [pair for pair in free if pair[0] is not one and pair[1] is not other]

    # Ids in the same place that disagree, as in frame1 and frame2_gt, unless both are a fixed part of the names.
    if any(_aligned(*pair) and (cases < 2 or any(len(column.distinct) > 1 for column in pair)) for pair in free):
        return None
    image_keys = images.keys(theirs)
    if max(Counter(image_keys).values()) > MAX_CHANNELS:
        return None
    return None if _counts_on(masks, own) and _counts_on(images, theirs) else (own, theirs)


def _matches(mask_keys: list[Hashable], image_keys: list[Hashable]) -> tuple[int, int]:
    """How many cases have both an image and a mask, and how many masks have an image."""
    both = set(image_keys).intersection(mask_keys)
    return len(both), sum(key in both for key in mask_keys)


def _aligned(one: _Column, other: _Column) -> bool:
    """Whether both follow a word that both sides have, or both stand in a file's name after no word."""
    return not (one.anchors & other.anchors).isdisjoint((_SHARED_WORD, ""))


def _counts_on(table: _Table, used: list[_Column]) -> bool:
    """Whether further ids tell the files of a case apart. If they do on both sides, which goes with which is open."""
    return len(set(table.keys(table.columns))) > len(set(table.keys(used)))


def _is_one_case(images: list[Place]) -> bool:
    """Whether images and masks may belong together although their names share nothing."""
    if len(images) > _MOST_LOOSE_CHANNELS:
        return False
    return len(images) == 1 or all(not image.folder and not image.is_picture for image in images)


def _without_coincidences(links: dict[Place, Link]) -> dict[Place, Link]:
    """Keep what differs in a fixed part, and leave an image to the mask that names it in more detail."""
    detail: dict[Place, int] = defaultdict(int)
    lacking = {}
    for mask, link in links.items():
        for image in link.images:
            detail[image] = max(detail[image], len(link.ids or ()))
            lacking[image] = image.file_words - mask.parsed.words
    counts = Counter(lacking.values())
    odd = {image for image, words in lacking.items() if words and counts[words] == 1}
    if 2 * len(odd) > len(lacking):
        odd = set()  # no part is fixed, as in the names of DICOM series
    kept = {}
    for mask, link in links.items():
        images = [image for image in link.images if image not in odd]
        if images:
            kept[mask] = Link([image for image in images if detail[image] == len(link.ids or ())] or images, link.ids)
    return kept
