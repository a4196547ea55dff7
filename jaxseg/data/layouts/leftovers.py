"""Images without a mask and masks without an image: which are meant to be so, and which are mistakes."""

import difflib
from collections import Counter

from jaxseg.data.layouts.names import MASK_WORDS
from jaxseg.data.layouts.pairing import Pairing
from jaxseg.data.layouts.parts import part_named
from jaxseg.data.layouts.places import Place
from jaxseg.data.listing import MOST_NAMED, some

_MOST_COMPARED = 200


def settle_orphans(found: Pairing) -> None:
    """A few files that only look like masks, away from those that are, count as images."""
    mask_folders = {mask.folder for mask in found.links}
    tidy = _has_image_folders(found)
    sure = [
        mask
        for mask in found.orphans
        if mask.role == "mask"
        or mask.format
        or mask.folder in mask_folders
        or (not tidy and mask.parsed.words & MASK_WORDS)
    ]
    images = len(found.pairs) + len(found.bare)
    if len(found.orphans) - len(sure) < max(3, images / 2):
        kept = set(sure)
        found.bare += [mask for mask in found.orphans if mask not in kept]
        found.orphans = sure


def drop_strays(found: Pairing) -> None:
    if _has_image_folders(found) and not found.globs.images:
        labelled = {None, *(pair.images[0].split for pair in found.pairs)}
        strays = [image.name for image in found.bare if image.role != "image" and image.split in labelled]
        found.bare = [image for image in found.bare if image.role == "image" or image.split not in labelled]
        found.notes += [f"Left out because they lie outside the image folders: {some(strays)}."] if strays else []


def _has_image_folders(found: Pairing) -> bool:
    return bool(found.pairs) and all(pair.images[0].role == "image" for pair in found.pairs)


def other_kinds(found: Pairing) -> set[Place]:
    """Scans of labelled subjects that are named like no scan with a mask, such as a cine beside its frames."""

    def kind(image: Place) -> tuple:
        return image.file_words, len(image.parsed.ids)

    def subject(image: Place) -> tuple:
        return (image.parsed.anchors[0], image.parsed.ids[0]) if image.parsed.ids else (image.folder,)

    labelled = [image for pair in found.pairs for image in pair.images] if found.bare else []
    kinds, subjects = set(map(kind, labelled)), set(map(subject, labelled))
    related = Counter(kind(image) for image in found.bare if subject(image) in subjects)
    # An annotation that names its own series leaves the study's other series aside.
    studies = {image.folder for pair in found.pairs for image in pair.images if pair.masks[0].scan.annotation}
    return {
        image
        for image in found.bare
        if image.folder in studies - {""} or (kind(image) not in kinds and related[kind(image)] > 1)
    }


def forgotten(found: Pairing, cases: list[list[Place]]) -> list[list[Place]]:
    """Of the cases without a mask, those that are not plainly meant to have none."""
    labelled = Counter(pair.images[0].folder for pair in found.pairs)
    others = other_kinds(found)
    cases = [files for files in cases if files[0] not in others]
    bare = Counter(files[0].folder for files in cases)
    parts = {part_named(pair.images[0].bare) for pair in found.pairs} if cases else set()
    doubtful = [files for files in cases if part_named(files[0].bare) in parts or not part_named(files[0].bare)]
    if len(doubtful) == 1 and _depth(doubtful[0][0]) in {_depth(pair.images[0]) for pair in found.pairs}:
        return doubtful  # even where its folder holds nothing else
    return [files for files in doubtful if bare[files[0].folder] <= labelled[files[0].folder]]


def pairing_problems(found: Pairing, bare: list[Place], unlabelled: list[Place]) -> list[str]:
    """One message for likely misspellings, one for images without a mask, and one for masks without an image."""
    orphans = list(found.orphans)
    candidates = {image.bare: image for image in [*bare, *unlabelled][:_MOST_COMPARED]}
    misspelt = []
    for mask in orphans[:_MOST_COMPARED] if len(orphans) < len(found.pairs) else ():
        close = difflib.get_close_matches(_stem(mask), list(map(_stem, candidates.values())), n=1, cutoff=0.7)
        if image := next((image for image in candidates.values() if _stem(image) in close), None):
            misspelt.append((mask, candidates.pop(image.bare)))
    problems = []
    if misspelt:
        names = some([f"{mask.scan.path} and {image.name}" for mask, image in misspelt], MOST_NAMED)
        problems.append(f"A mask with no image is named nearly like an image with no mask: {names}. Correct the names.")
    settled = {place for pair in misspelt for place in pair}
    if bare := [image for image in bare if image not in settled]:
        example = found.pairs[0] if found.pairs else None
        like = f", as {example.masks[0].name} is for {example.images[0].name}" if example else ""
        problems.append(
            f"{_listed(bare)} {'has' if len(bare) == 1 else 'have'} no mask. Add one{like}, empty if there is nothing "
            "to mark. To go on without, train from the table that check --manifest writes."
        )
    if orphans := [mask for mask in orphans if mask not in settled]:
        verb = "is a mask" if len(orphans) == 1 else "are masks"
        problems.append(f"{_listed(orphans)} {verb} with no image. Add the image, or remove the mask.")
    return problems


def _depth(place: Place) -> int:
    return place.name.count("/")


def _stem(place: Place) -> str:
    return "/".join((*place.key[1][-1:], place.key[2]))


def _listed(places: list[Place]) -> str:
    return some([str(places[0].scan.path), *(place.name for place in places[1:])], MOST_NAMED)
