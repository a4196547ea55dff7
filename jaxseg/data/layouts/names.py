"""A path as words and ids, and the words to which people give a meaning in file names."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_CHUNK = re.compile(r"[^\W_]+")
_HASH = re.compile(r"(?=.*[0-9])(?:[0-9a-f]{8,}|(?:[0-9]*[a-z]+[0-9]){4}[0-9a-z]*)")
_SHORTEST_HASH = 8
_RATER = r"(?:rater|reader|observer|annotator|expert|grader|radiologist|doctor)"
# The digits of T1, 2nd and rater2 count no cases, so they stay in their word.
_TOKEN = re.compile(
    rf"(?i:t[12](?![0-9])|(?:1st|2nd|3rd|[4-9]th)|{_RATER}[0-9]+)|[0-9]+|[A-Z]+(?![a-z])|[A-Z]?[^\W0-9_A-Z]+|[^\W_]"
)
_SAYS_RATER = re.compile(rf"{_RATER}s?[0-9]*|1st|2nd|3rd|[4-9]th|first|second|consensus|staple")


def _set(text: str) -> frozenset[str]:
    return frozenset(word + plural for word in text.split() for plural in ("", "s"))


MASK_WORDS = _set(
    "mask msk label lbl labelmap seg segm segmentation gt groundtruth ground truth annotation annot anno manual contour"
)
PREDICTION_WORDS = _set("pred predicted prediction inference")
# With the pictures that were made from an image or a mask, and the same mask with a number for each object.
DERIVED_WORDS = PREDICTION_WORDS | _set(
    "overlay preview thumbnail screenshot snapshot viz vis visualization visualisation color colour bbox superpixel "
    "object instance inst"
)


class Name(NamedTuple):
    words: frozenset[str]
    ids: tuple[str, ...]  # numbers without their leading zeros, and hashes
    anchors: tuple[str, ...]  # the word before each id. Without one: "" in the file's name, "/" in a folder's
    file_words: frozenset[str]


def chunks(text: str) -> list[str]:
    """What lies between separators."""
    return _CHUNK.findall(text)


@lru_cache(maxsize=4096)
def tokens(chunk: str) -> tuple[str, ...]:
    """
    >>> tokens("leftMask01"), tokens("T1ce"), tokens("5f82c2d9")
    (('left', 'Mask', '01'), ('T1', 'ce'), ('5f82c2d9',))
    """
    return (chunk,) if is_hash(chunk) else tuple(_TOKEN.findall(chunk))


def is_hash(token: str) -> bool:
    return len(token) >= _SHORTEST_HASH and not token.isdigit() and not token.isalpha() and bool(_HASH.fullmatch(token))


def is_id(token: str) -> bool:
    return token.isdigit() or is_hash(token)


def says_rater(words: Iterable[str]) -> bool:
    return any(map(_SAYS_RATER.fullmatch, words))


def parse(path: str) -> Name:
    """Take apart a relative path without its extension.

    >>> name = parse("7/case_007_gt")
    >>> name.ids, name.anchors
    (('7', '7'), ('/', 'case'))
    """
    folders, _, file = path.rpartition("/")
    above, own = _parse_folders(folders), _parse_part(file, "")
    return Name(_union(above.words, own.words), above.ids + own.ids, above.anchors + own.anchors, own.words)


def words_of(text: str) -> frozenset[str]:
    return _parse_folders(text).words


@lru_cache(maxsize=4096)
def _union(words: frozenset[str], more: frozenset[str]) -> frozenset[str]:
    """Cached, so that the many files with the same words share one set."""
    return words | more


@lru_cache(maxsize=4096)
def _parse_folders(folders: str) -> Name:
    outer, _, last = folders.rpartition("/")
    own = _parse_part(last, "/")
    if not outer:
        return own
    above = _parse_folders(outer)
    return Name(above.words | own.words, above.ids + own.ids, above.anchors + own.anchors, own.words)


def _parse_part(part: str, no_anchor: str) -> Name:
    words, ids, anchors = [], [], []
    anchor = no_anchor
    for chunk in _CHUNK.findall(part):
        for token in (chunk,) if chunk.isdigit() else tokens(chunk):
            if token.isdigit() or (len(token) >= _SHORTEST_HASH and is_hash(token)):
                ids.append(token.lstrip("0"))
                anchors.append(anchor)
                anchor = no_anchor
            else:
                anchor = token.casefold()
                words.append(anchor)
    own = frozenset(words)
    return Name(own, tuple(ids), tuple(anchors), own)
