"""What several masks of one image are: structures, objects, or rival sets between which the user must choose."""

import difflib
from collections import Counter, defaultdict
from itertools import combinations

from jaxseg.data.layouts.links import Link
from jaxseg.data.layouts.looks import Look, look_at, same_outline
from jaxseg.data.layouts.names import DERIVED_WORDS, PREDICTION_WORDS, says_rater, words_of
from jaxseg.data.layouts.places import Place
from jaxseg.data.layouts.variants import (
    NUMBERED_STRUCTURES,
    Variant,
    has_code,
    spellings,
    structure_in,
    text_of,
    variant_of,
    without_numbers,
)

_NO_STRUCTURES = {"fov", "roi", "all", "combined", "merged", "old", "new", "final", "copy", "backup", "corrected", "v"}
_MOST_COMPARED = 8


class MaskSets:
    """The masks of all cases, sorted by variant. The objects of one case, such as numbered cells, share a variant."""

    def __init__(self, cases: list[list[Place]], links: dict[Place, Link]) -> None:
        self.cases = cases
        self._spelt = spellings([mask for masks in cases for mask in masks], links)
        self.variant: dict[Place, Variant] = {}
        self.objects: set[Variant] = set()
        groups: dict[Variant, list[list[Place]]] = defaultdict(list)
        for masks in cases:
            siblings = defaultdict(list)
            for mask in masks:
                siblings[self._variant(mask, numbers=False)].append(mask)
            for unnumbered, files in siblings.items():
                groups[unnumbered].append(files)
        for unnumbered, group in groups.items():
            numbered = self._numbers_matter(unnumbered, group, alone=len(groups) == 1)
            for files in group:
                self.variant |= {mask: self._variant(mask, numbers=True) if numbered else unnumbered for mask in files}
            self.objects |= set() if numbered else {unnumbered}
        self.files: dict[Variant, list[Place]] = defaultdict(list)
        for mask, variant in self.variant.items():
            self.files[variant].append(mask)

    def _variant(self, mask: Place, *, numbers: bool) -> Variant:
        if mask.format == "SEG":  # a file for each structure is common, and each names its own
            return Variant(tuple(word for word in sorted(mask.parsed.words) if says_rater([word])), mask.format)
        return variant_of(self._spelt[mask], mask.format, numbers)

    def _numbers_matter(self, unnumbered: Variant, group: list[list[Place]], *, alone: bool) -> bool:
        """Whether numbers name structures (L1, class_2, rib_3) or raters, and do not count objects."""
        if unnumbered.format:
            return False
        several = max(group, key=len)
        if any(has_code(part) for part in self._spelt[several[-1]]) and not alone:
            return True
        numberings = {frozenset(self._variant(mask, numbers=True) for mask in files) for files in group}
        if len(several) == 1:
            return len(numberings) == 1 or "class" in unnumbered.words
        if "class" in unnumbered.words:
            return True
        if len({self._variant(mask, numbers=True) for mask in several}) == 1:
            return False  # hashes
        looks = [look_at(mask.scan) for mask in several[:2]]
        if not all(look.binary for look in looks if look):
            return True  # maps of several labels are no objects
        last_word = unnumbered.parts[-1].rpartition("_")[2] if unnumbered.parts else ""
        coded = any(map(has_code, self._spelt[several[-1]]))
        return coded or (
            len(numberings) == 1 and (not alone or last_word in NUMBERED_STRUCTURES or same_outline(*looks))
        )

    def together(self) -> bool:
        """Whether any case has masks of several variants."""
        return any(len({self.variant[mask] for mask in masks}) > 1 for masks in self.cases)

    def names(self) -> dict[Variant, str]:
        """The structure that each variant names, as it is spelt. Empty where it names none."""
        everywhere = set.intersection(*(set(variant.parts) for variant in self.files))
        names = {}
        for variant, (first, *_) in self.files.items():
            spelt = without_numbers(self._spelt[first]) if variant in self.objects else self._spelt[first]
            own = [part for part in spelt if text_of(part) not in everywhere]
            names[variant] = "" if variant.format else next(filter(None, map(structure_in, own)), "")
        return names

    def are_told_apart(self, names: dict[Variant, str]) -> bool:
        """Whether each variant has a name, which it shares only with variants of other cases."""
        together = {frozenset(self.variant[mask] for mask in masks) for masks in self.cases}
        return all(names.values()) and all(len({names[variant] for variant in own}) == len(own) for own in together)

    def spelt_out(self) -> dict[Variant, str]:
        """Names that differ, where those of the structures do not."""
        everywhere = set.intersection(*(set(variant.parts) for variant in self.files))
        return {
            variant: "_".join(part for part in variant.parts if part not in everywhere) or "mask"
            for variant in self.files
        }

    def are_named_apart(self) -> bool:
        """Whether cases with one mask each show different structures, as in a_liver and b_spleen."""
        endings = {variant.parts[-1:] for variant in self.files}
        in_file_names = all(structure_in(self._spelt[files[0]][-1]) for files in self.files.values())
        return 1 < len(endings) == len(self.files) <= len(self.cases) / 2 and in_file_names and self.are_structures()

    def look(self, variant: Variant) -> Look | None:
        return look_at(self.files[variant][len(self.files[variant]) // 2].scan)

    def are_structures(self) -> bool:
        """Whether each variant is one structure of its own."""
        names = self.names()
        if not self.are_told_apart(names):
            return False
        if any(says_rater(variant.words) or words_of(name) & _NO_STRUCTURES for variant, name in names.items()):
            return False
        if not self.are_binary():
            return False
        compared = [masks for masks in self.cases if 1 < len(masks) <= _MOST_COMPARED][:3]
        alike = [
            any(same_outline(look_at(one.scan), look_at(other.scan)) for one, other in combinations(masks, 2))
            for masks in compared
        ]
        return 2 * sum(alike) <= len(alike)

    def are_binary(self) -> bool:
        return not any(variant.format for variant in self.files) and all(
            look.binary for look in map(self.look, self.files) if look
        )

    def misspelt(self) -> list[Place]:
        """Masks named like no other, in a case that lacks a usual name which is close, or is the only usual one."""
        usual = [variant for variant, files in self.files.items() if len(files) > max(1, len(self.cases) / 2)]
        odd = []
        for masks in self.cases:
            lacking = [variant for variant in usual if all(self.variant[mask] != variant for mask in masks)]
            for mask in masks if lacking else ():
                own = self.variant[mask]
                close = difflib.get_close_matches(own.parts[-1] if own.parts else "", _endings(lacking), cutoff=0.75)
                renamed = all(own.parts[-1:] != variant.parts[-1:] for variant in lacking)
                if len(self.files[own]) == 1 and renamed and (close or len(usual) == 1) and not own.format:
                    odd += [mask] * all(own.words != variant.words for variant in lacking)
        return odd

    def derived(self) -> set[Place]:
        """Predictions, and in the cases that have another mask, overlays and maps of instances."""
        shared = frozenset.intersection(*(variant.words for variant in self.files))
        secondary = {variant for variant in self.files if (variant.words - shared) & DERIVED_WORDS}
        cases = [masks for masks in self.cases if any(self.variant[mask] not in secondary for mask in masks)]
        predicted = {mask for mask, variant in self.variant.items() if (variant.words - shared) & PREDICTION_WORDS}
        return predicted | {mask for masks in cases for mask in masks if self.variant[mask] in secondary}

    def readings(self) -> list[list[Place]]:
        """The rival sets. Many variants in one folder are one set, with a file for each structure."""
        in_folder = Counter(variant.parts[:-1] for variant in self.files)
        sets: dict[object, list[Place]] = defaultdict(list)
        for variant, files in self.files.items():
            many = len(in_folder) > 1 and variant.parts[:-1] and in_folder[variant.parts[:-1]] > 1
            rivals_by_format = len({other.format for other in self.files}) > 1
            sets[(rivals_by_format and variant.format) or (variant.parts[:-1] if many else variant)] += files
        return list(sets.values())


def _endings(variants: list[Variant]) -> list[str]:
    return [variant.parts[-1] for variant in variants if variant.parts]
