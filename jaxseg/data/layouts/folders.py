"""The cases of a folder, with what was concluded about it and what is wrong."""

from collections import defaultdict
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.layouts.annotation_files import list_places
from jaxseg.data.layouts.channels import case_name, group_channels
from jaxseg.data.layouts.choose_images import channel_fault, choose_images, numbered_channels
from jaxseg.data.layouts.choose_masks import choose_masks
from jaxseg.data.layouts.globs import Globs
from jaxseg.data.layouts.leftovers import drop_strays, forgotten, pairing_problems, settle_orphans
from jaxseg.data.layouts.pairing import Pair, Pairing, pair_files
from jaxseg.data.layouts.parts import part_named, without_parts
from jaxseg.data.layouts.patients import name_by_folder, telling_folders
from jaxseg.data.layouts.places import Place, plain_folders
from jaxseg.data.layouts.unread import no_pairs, refuse_unreadable, unread_annotations
from jaxseg.data.layouts.visits import name_by_visit
from jaxseg.data.listing import Listing, by_cause, counted, some


def read_folder(folder: Path, *, masks: bool | None, globs: Globs) -> Listing:
    """List a folder's cases. `masks` requires masks (True), ignores them (False) or takes any there are."""
    places, others = list_places(folder)
    refuse_unreadable(folder, places, others)
    found = pair_files(folder, places, globs, by_pixels=masks is not False)
    settle_orphans(found)
    if not found.links:
        images = [image.name for image in found.bare]
        if (masks is not False or not images) and (problem := no_pairs(folder, images, found.orphans, others, masks)):
            return Listing([], [problem])
        masks = False
    choose_images(found)
    if masks is not False:
        choose_masks(found)
        found.notes += unread_annotations(folder, places, others)
    if found.problems and not found.pairs and found.links:
        return Listing([], found.problems)
    drop_strays(found)

    unpaired, faults = cases_without_masks(found.bare, found.channels)
    if masks is False:
        pairs = [replace(pair, labels={}) for pair in found.pairs] + [Pair(files, []) for files in unpaired]
        records, notes = _records(found, pairs)
        records = [replace(record, masks=()) for record in records]
        return Listing(records, found.problems + by_cause(faults), found.notes + notes, sorted_channels=found.channels)

    unlabelled = [replace(as_record(Pair(files, []), found.channels), split=files[0].split) for files in unpaired]
    known = {files[0] for files, record in zip(unpaired, unlabelled, strict=True) if record.name in globs.unlabelled}
    mistakes = [files[0] for files in forgotten(found, unpaired) if files[0] not in known]
    problems = pairing_problems(found, mistakes, [files[0] for files in unpaired])
    records, notes = _records(found, found.pairs)
    mistaken = set(mistakes)
    aside = [files[0] for files in unpaired if files[0] not in mistaken]
    notes = [*_conclusion(found), *found.notes, *_aside(aside, found), *notes]
    return Listing(records, found.problems + problems, notes, unlabelled=unlabelled, sorted_channels=found.channels)


def cases_without_masks(images: list[Place], channels: tuple[str, ...]) -> tuple[list[list[Place]], list]:
    """Each case's files in the order of its channels, and the faults of those that have too few or too many."""
    numbered = [image for image in images if image.channel]
    images = [image for image in images if not image.channel]
    groups, singles = group_channels(images, channels) if channels else ([], images)
    candidates = [(files, channels) for files in groups]
    numbers = numbered_channels(numbered) if numbered else ()
    for places, expected in ((numbered, numbers), (singles, ())):
        by_key: dict[tuple, dict[str, list[Place]]] = defaultdict(dict)
        for image in places:
            by_key[image.key].setdefault(image.channel or "", []).append(image)
        candidates += [(files, expected) for files in by_key.values()]
    cases, faults = [], []
    for files, expected in candidates:
        if fault := channel_fault(files, expected):
            faults.append(fault)
        else:
            cases.append([files[name][0] for name in expected or files])
    return cases, faults


def as_record(pair: Pair, channels: tuple[str, ...]) -> Record:
    first = pair.images[0]
    channel = first.channel or (channels[0] if len(pair.images) > 1 else None)
    return Record(
        name=case_name(first.name, channel) if channel else first.name,
        images=tuple(image.scan.path for image in pair.images),
        masks=tuple(MaskFile(mask.scan.path, pair.labels.get(mask), pair.items.get(mask)) for mask in pair.masks),
        series=first.scan.series,
    )


def _records(found: Pairing, pairs: list[Pair]) -> tuple[list[Record], list[str]]:
    """With their part of the split, their class and their patient."""
    by_convention = all(pair.same_name for pair in found.pairs)
    parts, notes = _parts(pairs, by_convention)
    records = [replace(as_record(pair, found.channels), split=part) for pair, part in zip(pairs, parts, strict=True)]
    folders = [plain_folders(record.name) for record in records]
    if notes or not by_convention:
        folders = without_parts(folders)
    if not by_convention:
        folders = telling_folders(folders, [pair.masks[0].parsed if pair.masks else None for pair in pairs])
    records, by_folder = name_by_folder(records, folders, masked=bool(found.links), one_each=not by_convention)
    records, by_visit = name_by_visit(records)
    return records, notes + by_folder + by_visit


def _parts(pairs: list[Pair], by_convention: bool) -> tuple[list[str | None], list[str]]:
    """Folders called train, val and test, or else names that hold those words, if they divide all cases."""
    firsts = [pair.images[0] for pair in pairs]
    is_split = any(first.split for first in firsts)
    # imagesTr/ is the training part beside imagesTs/; alone it is a whole set.
    parts = [first.split or ("train" if is_split and first.in_decathlon else None) for first in firsts]
    if all(parts):
        return parts, []
    for names in ([first.folder for first in firsts], [] if by_convention else [first.bare for first in firsts]):
        named = list(takewhile(bool, map(part_named, names)))
        if len(named) == len(firsts) and {"train"} < set(named):
            examples = dict(zip(reversed(named), reversed(names), strict=True))
            spelt = ", ".join(f"{name} is {part}" for part, name in sorted(examples.items(), key=lambda one: one[1]))
            return named, [f"The split is read from names: {spelt}."]
    return parts, []


def _conclusion(found: Pairing) -> list[str]:
    if all(pair.same_name for pair in found.pairs):
        return []
    pair = found.pairs[0]
    how = "by what the annotations say" if pair.items or pair.masks[0].scan.annotation else "by their names"
    return [f"Images and masks are paired {how}, such as {pair.images[0].name} with {pair.masks[0].name}."]


def _aside(images: list[Place], found: Pairing) -> list[str]:
    bare_test_part = all(pair.images[0].split != "test" for pair in found.pairs)
    tests = [image.name for image in images if bare_test_part and image.split == "test"]
    others = [image.name for image in images if not bare_test_part or image.split != "test"]
    return [
        *([f"Left out because the test part has no masks: {some(tests)}."] if tests else []),
        *([f"Left aside for having no mask: {counted(len(others), 'scan')}, {some(others)}."] if others else []),
    ]
