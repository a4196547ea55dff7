"""Data sets laid out in folders: images/ with masks/, NAME_mask files, Decathlon, a folder per class."""

import re
from dataclasses import replace
from pathlib import Path

from jaxseg.data.case import MaskFile
from jaxseg.data.layouts.patients import name_by_folder
from jaxseg.data.layouts.places import Place, as_record, by_case, case_problems, list_places, with_channels
from jaxseg.data.listing import Listing, some

_HOW_TO_PAIR = (
    "Pair them as images/NAME with masks/NAME, as NAME with NAME_mask, or in a manifest.csv with image and "
    "mask columns. To check one pair, give the image and --mask."
)
_MASK_LIKE = re.compile(r"(?<![a-z])(seg|segmentation|mask|label|gt|truth)s?(?![a-z])", re.IGNORECASE)


def read_folder(folder: Path, *, masks: bool | None) -> Listing:
    """List a folder's cases. `masks` requires masks (True), ignores them (False) or takes any there are."""
    places = list_places(folder)
    truths = by_case(place for place in places if place.is_mask)
    images, notes = _images(places, truths)
    if masks is None:
        masks = bool(truths) or any(_MASK_LIKE.search(place.stem) for place in images)
    if masks and images and not truths:
        found = some([place.name for place in images])
        return Listing([], [f"{folder} holds {found}, but no mask is paired with an image. {_HOW_TO_PAIR}"])

    tests = [place for place in images if place.split == "test"]
    if masks and tests and not any(split == "test" for split, *_ in truths):
        notes.append(f"Left out because the test part has no masks: {some([p.name for p in tests])}.")
        images = [place for place in images if place.split != "test"]

    cases = by_case(images)
    faults = case_problems(cases) | (_pairing_problems(cases, truths) if masks else {})
    is_split = any(place.split for place in images)
    records = []
    for key, files in cases.items():
        if key not in faults:
            # imagesTr/ is the training part beside imagesTs/; alone it is a whole set.
            split = files[0].split or ("train" if is_split and files[0].in_decathlon else None)
            mask_files = (MaskFile(truths[key][0].scan.path),) if masks else ()
            records.append(replace(as_record(files), masks=mask_files, split=split))
    records, naming = name_by_folder(records, masked=bool(truths))
    return Listing(records, list(faults.values()), notes + naming)


def _images(places: list[Place], truths: dict[tuple, list[Place]]) -> tuple[list[Place], list[str]]:
    images, notes = [place for place in places if not place.is_mask], []
    if truths and any(place.in_images for place in images):
        strays = [place.name for place in images if not place.in_images and place.key not in truths]
        images = [place for place in images if place.in_images or place.key in truths]
        notes += [f"Left out because they lie outside the image folders: {some(strays)}."] if strays else []
    if all(place.in_decathlon for place in images):  # elsewhere _0001 counts slices or cases
        images = with_channels(images, truths)
    return images, notes


def _pairing_problems(cases: dict[tuple, list[Place]], truths: dict[tuple, list[Place]]) -> dict[tuple, str]:
    bare = {
        key: f"{files[0].scan.path} has no mask. Add {files[0].stem}_mask beside it or {files[0].stem} "
        "to the mask folder, or remove it."
        for key, files in cases.items()
        if key not in truths
    }
    orphans = {
        key: f"{files[0].scan.path} is a mask with no image named {files[0].stem}. Add one or remove it."
        for key, files in truths.items()
        if key not in cases
    }
    return bare | orphans | case_problems(truths)
