"""From the files of a folder to its cases: masks are told from images, linked to them, and sorted out."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from jaxseg.data.layouts.globs import Globs, matching
from jaxseg.data.layouts.links import Link, link_by_folder, link_by_name
from jaxseg.data.layouts.names import MASK_WORDS, words_of
from jaxseg.data.layouts.places import Place, with_channels
from jaxseg.data.layouts.references import absent_images, link_by_reference, with_series_matched
from jaxseg.data.layouts.roles import find_masks
from jaxseg.data.layouts.unread import is_label_studio
from jaxseg.data.listing import some
from jaxseg.errors import JaxsegError


@dataclass(eq=False)
class Pair:
    """The files of one case."""

    images: list[Place]
    masks: list[Place]
    items: dict[Place, str] = field(default_factory=dict)  # the image's name in a file that annotates many
    labels: dict[Place, str] = field(default_factory=dict)  # where each file is a structure

    @property
    def same_name(self) -> bool:
        """Whether it follows the convention of NAME with masks/NAME or NAME_mask."""
        return any(mask.key == image.key and mask.role == "mask" for mask in self.masks for image in self.images)


@dataclass
class Pairing:
    """Each later step moves files between these lists, and says why."""

    folder: Path
    globs: Globs
    places: list[Place]  # every file, chosen or not
    links: dict[Place, Link] = field(default_factory=dict)
    pairs: list[Pair] = field(default_factory=list)
    bare: list[Place] = field(default_factory=list)  # images without a mask
    orphans: list[Place] = field(default_factory=list)  # masks without an image
    spare: list[Place] = field(default_factory=list)  # images that belong to a case, but are none of its channels
    channels: tuple[str, ...] = ()
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def pair_files(folder: Path, places: list[Place], globs: Globs, *, by_pixels: bool = True) -> Pairing:
    """Without `by_pixels`, only files that are also called masks can be masks."""
    with_channels(places)
    masks = {mask for mask in find_masks(places) if by_pixels or mask.is_called_mask}
    places, masks = with_series_matched(places, masks, folder)
    globs = globs.for_files(places, folder)
    found = Pairing(folder, globs, places)
    images, chosen_masks, passed_over = _chosen(found, masks)
    chosen_masks = _without_sources(found, chosen_masks, images)

    references = link_by_reference([mask for mask in chosen_masks if mask.format], images)
    for mask in references:
        if absent := absent_images(mask, references[mask]):
            found.notes.append(f"{mask.name} lists images that are not here, or not once: {some(absent)}.")
    by_name = [mask for mask in chosen_masks if mask not in references and mask.format != "COCO"]
    found.spare = _previews(by_name, images, globs)
    previews = set(found.spare)
    images = [image for image in images if image not in previews]
    links = _links(by_name, images, globs, search_all=not references)
    found.links = links | {mask: linked[0] for mask, linked in references.items() if linked}
    found.pairs = _pairs(images, {mask: [link] for mask, link in links.items()} | references)

    paired = {image for pair in found.pairs for image in pair.images}
    found.bare = [image for image in images if image not in paired]
    unlinked = [mask for mask in chosen_masks if mask not in found.links]
    of_others = link_by_name(unlinked, images + passed_over) if passed_over and unlinked else {}
    found.orphans = [mask for mask in unlinked if mask not in of_others]
    return found


def _chosen(found: Pairing, masks: set[Place]) -> tuple[list[Place], list[Place], list[Place]]:
    """The images and the masks that --images and --masks leave, and the images that they pass over."""

    def matches(flag: str, glob: str) -> set[Place]:
        if not (files := matching(glob, found.places, found.folder)):
            examples = some([place.name for place in found.places])
            raise JaxsegError(f"{flag} {glob!r} matches no file in {found.folder}, which holds {examples}. Correct it.")
        return set(files)

    globs, wanted = found.globs, masks
    if globs.masks:
        wanted = matches("--masks", globs.masks)
    images = scans = {place for place in found.places if place not in masks and place not in wanted}
    if globs.images:
        given = matches("--images", globs.images)
        plainly_masks = {mask for mask in masks if mask.format or mask.role == "mask" or mask.file_words & MASK_WORDS}
        images = given - (wanted if globs.masks else plainly_masks)
    if globs and not images:
        raise JaxsegError(f"--images and --masks leave no image in {found.folder}, only masks. Correct them.")
    return (
        [place for place in found.places if place in images],
        [place for place in found.places if place in wanted and place not in images],
        [place for place in found.places if place in scans and place not in images],
    )


def _without_sources(found: Pairing, masks: list[Place], images: list[Place]) -> list[Place]:
    """Masks under the images' own names count before the outlines from which they were drawn."""
    drawings = [mask.name for mask in masks if mask.format]
    if found.globs.masks or not drawings:
        return masks
    keys = {mask.key for mask in masks if mask.role == "mask" and not mask.format}
    if 2 * sum(image.key in keys for image in images) <= len(images):
        return masks
    found.notes.append(f"The mask files are used in place of {some(drawings)}. --masks chooses those instead.")
    return [mask for mask in masks if not mask.format]


def _previews(masks: list[Place], images: list[Place], globs: Globs) -> list[Place]:
    """The pictures, where the masks are volumes and each has a scan without them."""
    pictures = [image for image in images if image.is_picture]
    if not 0 < len(pictures) < len(images) or not masks or any(mask.is_picture or mask.format for mask in masks):
        return []
    scans = [image for image in images if not image.is_picture]
    keys = {mask.key for mask in masks}
    all_linked = len(_links(masks, scans, globs, search_all=False)) == len(masks)
    return pictures if all_linked and not any(picture.key in keys for picture in pictures) else []


def _links(masks: list[Place], images: list[Place], globs: Globs, *, search_all: bool) -> dict[Place, Link]:
    """By equal names, and if that leaves any file over, by names that differ in a fixed part."""
    by_key = defaultdict(list)
    for image in images:
        by_key[image.key].append(image)
    exact = {mask: Link(by_key[mask.key]) for mask in masks if mask.key in by_key}
    if len(exact) == len(masks) and (not search_all or not masks or len({mask.key for mask in exact}) == len(by_key)):
        return exact

    searched = [mask for mask in masks if not is_label_studio(mask)]
    links = link_by_name(searched, images)
    if globs.images or "{" in (globs.masks or ""):  # a mask that is named after one channel is that of all
        wider = link_by_name(searched, images, fixed=words_of(f"{globs.images or ''} {globs.masks or ''}"))
        links = wider if _is_wider(wider, links) else links
    taken = {image for link in exact.values() for image in link.images}
    for mask, link in exact.items():
        more = [image for image in links[mask].images if image not in taken] if mask in links else []
        links[mask] = Link(link.images + more)
    links |= link_by_folder([mask for mask in searched if mask not in links], images, links)
    return {mask: links[mask] for mask in masks if mask in links}


def _is_wider(wider: dict[Place, Link], links: dict[Place, Link]) -> bool:
    """Whether images join a mask that had none, or that had another mask than the scans in their own folder."""
    linked = {image for link in links.values() for image in link.images}
    if linked < {image for link in wider.values() for image in link.images}:
        return True
    spellings = {mask.file_words - link.images[0].file_words for mask, link in links.items()}
    in_one_folder = all(len({image.folder for image in link.images}) == 1 for link in wider.values())
    return wider.keys() == links.keys() and len(spellings) > 1 and in_one_folder


def _pairs(images: list[Place], links: dict[Place, list[Link]]) -> list[Pair]:
    """Images with the same masks are one case."""
    annotated = defaultdict(list)
    for mask, own in links.items():
        for link in own:
            for image in link.images:
                annotated[image].append((mask, link.item))
    pairs: dict[tuple, Pair] = {}
    for image in images:
        if masks := tuple(annotated.get(image, ())):
            if masks not in pairs:
                pairs[masks] = Pair([], [mask for mask, _ in masks], {mask: item for mask, item in masks if item})
            pairs[masks].images.append(image)
    return list(pairs.values())
