"""The part of the split that a name speaks of, such as Training400 or test_set."""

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
