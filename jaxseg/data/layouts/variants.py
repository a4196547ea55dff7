"""What a mask's path says besides whose it is: a structure, a rater, the number of an object, or nothing."""

from functools import lru_cache
from typing import NamedTuple

from jaxseg.data.layouts.links import Link
from jaxseg.data.layouts.names import MASK_WORDS, chunks, is_hash, is_id, tokens, words_of
from jaxseg.data.layouts.places import Place
from jaxseg.data.listing import PART_SPELLINGS

NUMBERED_STRUCTURES = {"class", "cls", "label", "structure", "segment", "organ"}
_PLAIN_WORDS = MASK_WORDS | {*PART_SPELLINGS, "derivatives", "desc", "set", "tr", "ts", "va", "png", "nii", "nifti"}

Part = tuple[tuple[str, ...], ...]  # the tokens of each chunk of a folder's or a file's name
Spelling = tuple[Part, ...]


class Variant(NamedTuple):
    parts: tuple[str, ...]  # in lower case
    format: str | None

    @property
    def words(self) -> frozenset[str]:
        return words_of("/".join(self.parts))


def spellings(masks: list[Place], links: dict[Place, Link]) -> dict[Place, Spelling]:
    """Each path without what names its case. It is worked out once for all that are named alike."""
    known: dict[tuple, Spelling] = {}
    found = {}
    in_all = frozenset.intersection(*{links[mask].images[0].parsed.words for mask in masks}) if masks else frozenset()
    for mask in masks:
        name, image, naming = mask.parsed, links[mask].images[0], links[mask].ids
        if naming is None:
            naming = frozenset(position for position, value in enumerate(name.ids) if value in image.parsed.ids)
        numbers = tuple(value for at, value in enumerate(name.ids) if at not in naming and not is_hash(value))
        alike = (name.words, name.file_words, name.anchors, naming, numbers, image.parsed.words)
        if alike not in known:
            known[alike] = _spelling(mask, image, naming, in_all)
        found[mask] = known[alike]
    return found


def _spelling(mask: Place, image: Place, naming: frozenset[int], in_all: frozenset[str]) -> Spelling:
    """A word that every image has names the case only beside its number: liver_7/liver keeps the second."""
    parts, ids = [], 0
    for part in mask.bare.split("/"):
        own = [tokens(chunk) for chunk in chunks(part)]
        count = sum(is_id(token) for chunk in own for token in chunk)
        names_case = part in image.bare.split("/") or not naming.isdisjoint(range(ids, ids + count))
        case_words = set(image.parsed.words if names_case else image.parsed.words - in_all)
        kept = []
        for chunk in own:
            rest = []
            for token in chunk:
                if is_id(token):
                    rest += [] if ids in naming or is_hash(token) else [token]
                    ids += 1
                elif token.casefold() in case_words:
                    case_words.remove(token.casefold())
                else:
                    rest.append(token)
            kept += [tuple(rest)] if rest else []
        parts.append(tuple(kept))
    return tuple(parts)


@lru_cache(maxsize=4096)
def variant_of(spelling: Spelling, format: str | None, numbers: bool) -> Variant:
    return Variant(tuple(filter(None, map(text_of, spelling if numbers else without_numbers(spelling)))), format)


def text_of(part: Part) -> str:
    return "_".join(token for chunk in part for token in chunk).casefold()


def without_numbers(spelling: Spelling) -> Spelling:
    return tuple(tuple(tuple(token for token in chunk if not token.isdigit()) for chunk in part) for part in spelling)


def has_code(part: Part) -> bool:
    """A capital with a number, such as the vertebra L3."""
    return any(len(chunk) == 2 and len(chunk[0]) == 1 and chunk[0].isupper() and chunk[1].isdigit() for chunk in part)


def structure_in(part: Part) -> str:
    """
    >>> structure_in((("left", "Mask"),)), structure_in((("manual", "1"),))
    ('left', '')
    >>> structure_in((("2",), ("Optic",), ("Disc",)))
    'Optic_Disc'
    """
    own = [token.casefold() for chunk in part for token in chunk]
    numbered = len(own) == 2 and own[0] in NUMBERED_STRUCTURES and own[1].isdigit()
    kept = ["".join(token for token in chunk if numbered or token.casefold() not in _PLAIN_WORDS) for chunk in part]
    return "_".join(filter(None, kept)).lstrip("0123456789_")
