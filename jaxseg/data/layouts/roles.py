"""Telling masks from images. Files that are named alike are of one kind, and a few of each kind are looked at."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor

from jaxseg.data.layouts.looks import look_at
from jaxseg.data.layouts.names import MASK_WORDS
from jaxseg.data.layouts.places import Place
from jaxseg.data.scans import Scan, dicom_files, suffix
from jaxseg.runtime.resources import cores

_FEW_KINDS, _MOST_KINDS = 24, 256
_MOST_THREADS = 4  # each holds a whole scan


def find_masks(places: list[Place]) -> set[Place]:
    """Annotation files, masks by convention, and the kinds of file whose pixels are a mask's."""
    masks = {place for place in places if place.format or place.role == "mask"}
    keys = {place.key for place in masks}
    unknown = [place for place in places if place not in masks and place.key not in keys]
    kinds = list(_kinds(unknown))
    if len(kinds) < 2 and len(masks) + len(unknown) == len(places):
        return masks  # these are the only files that can be images

    everywhere = frozenset.intersection(*(place.parsed.words for place in unknown)) if len(kinds) > 1 else frozenset()
    named = [
        bool(kind[0].file_words & MASK_WORDS or (kind[0].parsed.words - everywhere) & MASK_WORDS) for kind in kinds
    ]
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        verdicts = list(pool.map(_is_mask, kinds, named))
    if False not in verdicts and len(masks) + len(unknown) == len(places):  # phantoms are as flat as their masks
        verdicts = list(named)
    # A blank file is an empty structure if others beside it are masks.
    beside = {place.folder for kind, verdict in zip(kinds, verdicts, strict=True) if verdict for place in kind}
    for kind, verdict in zip(kinds, verdicts, strict=True):
        if verdict or (verdict is None and kind[0].folder in beside):
            masks.update(kind)
    return masks


def _is_mask(kind: list[Place], named: bool) -> bool | None:
    """None if the samples are all blank. A name that says mask decides where the pixels do not."""
    if not named and (series := kind[0].scan).slices:  # slow to read, so one slice stands for it
        files = dicom_files(series.path)
        look = look_at(Scan(files[len(files) // 2]))
        return bool(look and look.flat and not series.series)
    votes = []
    for place in dict.fromkeys([kind[len(kind) // 2], kind[0], kind[-1]]):
        look = look_at(place.scan)
        if look is None:
            votes.append(named)
        elif not look.blank:
            # JPEG blurs a mask of several labels into many values. It is refused when it is read.
            votes.append(look.flat or (named and suffix(place.scan.path) in (".jpg", ".jpeg") and look.calm))
        if votes == [named] and look:
            return named
    return 2 * sum(votes) > len(votes) if votes else named or None


def _kinds(places: list[Place]) -> Iterator[list[Place]]:
    """Files whose names differ only in numbers, and in words so rare that they name cases."""
    counts = Counter(word for place in places for word in place.parsed.words)
    least, limit = 1, _FEW_KINDS
    while True:
        common = MASK_WORDS | {word for word, count in counts.items() if count >= least}
        kinds: dict[Hashable, list[Place]] = defaultdict(list)
        for place in places:
            kinds[place.parsed.words & common, place.name[len(place.bare) :], bool(place.scan.slices)].append(place)
        if len(kinds) <= limit or least > len(places):
            break
        least, limit = 2 * least, _MOST_KINDS
    for kind in kinds.values():
        yield from _by_last_number(kind)


def _by_last_number(kind: list[Place]) -> list[list[Place]]:
    """NAME_0 and NAME_1 may be an image and its mask."""
    groups = defaultdict(list)
    for place in kind:
        groups[place.parsed.ids[-1:]].append(place)
    return list(groups.values()) if len(groups) == 2 < len(kind) else [kind]
