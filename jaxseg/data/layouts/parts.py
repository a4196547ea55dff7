"""The part of the split that a name speaks of, such as Training400 or test_set."""

from collections import Counter
from functools import lru_cache

from jaxseg.data.layouts.names import words_of
from jaxseg.data.listing import PART_SPELLINGS, PARTS

_PART_WORDS = {
    **{word + end: part for word, part in PART_SPELLINGS.items() if word != "dev" for end in ("", "set", "data")},
    "trainval": "train",
}
_DECATHLON = {"imagests": "test", "imagesva": "val"}


@lru_cache(maxsize=4096)
def part_named(path: str) -> str | None:
    """The innermost name counts.

    >>> part_named("train_and_test/a. Testing Set"), part_named("contest")
    ('test', None)
    """
    for name in reversed(path.split("/")):
        named = {_PART_WORDS.get(word) for word in words_of(name)} | {_DECATHLON.get(name.lower())}
        if part := next((part for part in PARTS if part in named), None):
            return part
    return None


def without_parts(paths: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Without the folders that name a part. Three or more that differ only in numbers are cases.

    >>> without_parts([("Training Batch 1", f"training0{n}") for n in (1, 2, 3)])[0]
    ('training01',)
    """
    named = {folder for path in paths for folder in path if part_named(folder)}
    alike = Counter(map(words_of, named))
    parts = {folder for folder in named if alike[words_of(folder)] < 3}
    return [tuple(folder for folder in path if folder not in parts) for path in paths]
