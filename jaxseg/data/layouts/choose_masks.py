"""Leaving each case the masks of one reading, or refusing to choose between two."""

import re
from collections import defaultdict

from jaxseg.data.layouts.globs import choices
from jaxseg.data.layouts.mask_sets import MaskSets
from jaxseg.data.layouts.pairing import Pairing
from jaxseg.data.layouts.places import Place
from jaxseg.data.listing import by_cause, some

_MOST_READINGS = 6
_BIDS_LABEL = re.compile(r"_label-([A-Za-z0-9]+)_mask$")


def choose_masks(found: Pairing) -> None:
    _refuse_twins(found)
    if all(len(pair.masks) == 1 and (pair.same_name or pair.masks[0].format) for pair in found.pairs):
        return
    sets = _sets(found)
    if misspelt := sets.misspelt():
        found.orphans += misspelt
        sets = _without(found, set(misspelt))
    if not found.globs.masks and (derived := sets.derived()):
        left = some([mask.name for mask in found.places if mask in derived])
        found.notes.append(f"Left out as previews, predictions or maps of instances: {left}. --masks chooses them.")
        sets = _without(found, derived)

    listed = "{" in (found.globs.masks or "") and not any(variant.format for variant in sets.files)
    if not listed and ((sets.together() and not sets.are_structures()) or _split_by_channel(found, sets)):
        readings = sets.readings()
        together = "all, as a label each" if len(readings) <= _MOST_READINGS and sets.are_binary() else None
        flags = choices("--masks", readings[:_MOST_READINGS], found.places, together)
        found.problems.append(
            f"{found.folder} holds {len(readings)} sets of masks for the same images. Choose with{flags}"
        )
        found.pairs = []
    elif sets.together() or sets.are_named_apart():
        _label(found, sets)
    elif len(names := {_bids_label(mask) for mask in sets.variant}) == 1 and any(names) and sets.are_binary():
        for pair in found.pairs:
            pair.labels = {mask: name for mask in pair.masks for name in names if name}
    if united := [
        pair.images[0].name for pair in found.pairs if len(pair.masks) > max(1, len(set(pair.labels.values())))
    ]:
        found.notes.append(f"Several mask files are united for {some(united)}.")


def _split_by_channel(found: Pairing, sets: MaskSets) -> bool:
    """Whether different masks went to different scans of one case, as t2_lesion does to t2 and prostate to adc."""
    variants = defaultdict(set)
    for pair in found.pairs if len(sets.files) > 1 else ():
        variants[pair.images[0].folder, pair.images[0].parsed.ids].add(frozenset(map(sets.variant.get, pair.masks)))
    own_folders = len({folder for folder, _ in variants}) == len(variants)
    return own_folders and 2 * sum(len(own) > 1 for own in variants.values()) > len(variants)


def _bids_label(mask: Place) -> str | None:
    match = _BIDS_LABEL.search(mask.bare)
    return match[1] if match else None


def _sets(found: Pairing) -> MaskSets:
    return MaskSets([pair.masks for pair in found.pairs], found.links)


def _without(found: Pairing, masks: set[Place]) -> MaskSets:
    for pair in found.pairs:
        pair.masks = [mask for mask in pair.masks if mask not in masks]
    found.bare += [image for pair in found.pairs if not pair.masks for image in pair.images]
    found.pairs = [pair for pair in found.pairs if pair.masks]
    return _sets(found)


def _label(found: Pairing, sets: MaskSets) -> None:
    names = sets.names()
    if not sets.are_told_apart(names):
        names = sets.spelt_out()
    for pair in found.pairs:
        pair.labels = {mask: names[sets.variant[mask]] for mask in pair.masks}
    found.notes.append(f"Each mask file is one label, named by its path: {some(sorted(set(names.values())), 12)}.")


def _refuse_twins(found: Pairing) -> None:
    """Masks whose paths differ only in the extension, and whole annotations that differ only in numbers."""
    faults = {}
    for pair in found.pairs:
        by_path = defaultdict(list)
        for mask in pair.masks if len(pair.masks) > 1 else ():
            by_path[mask.format, mask.bare if mask.format in (None, "SEG") else mask.parsed.words].append(mask)
        if twins := next((masks for masks in by_path.values() if len(masks) > 1), None):
            paths = " and ".join(str(mask.scan.path) for mask in twins)
            cause = "annotate the same image" if twins[0].format else "share a stem"
            faults[pair] = (cause, twins[0].name, f"{paths} {cause}. Remove one, or choose with --masks or a manifest.")
    found.problems += by_cause(faults.values())
    found.pairs = [pair for pair in found.pairs if pair not in faults]
