"""Links that do not rest on names alone: files that say what they annotate, and pictures for a DICOM series."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from jaxseg.data.layouts.annotation_files import described_images
from jaxseg.data.layouts.links import Link
from jaxseg.data.layouts.places import Place, place, slices_of
from jaxseg.data.scans import Scan, natural_key, without_suffix


def link_by_reference(annotations: list[Place], images: list[Place]) -> dict[Place, list[Link]]:
    """DICOM annotations name their series, and a COCO file its images. Those that find none are left out."""
    by_uid, by_stem = defaultdict(list), defaultdict(list)
    for image in images if annotations else ():
        by_stem[image.bare.rpartition("/")[2]].append(image)
        for uid in image.scan.uids:
            by_uid[uid].append(image)
    links = {}
    for annotation in annotations:
        if annotation.format == "COCO":
            items = described_images(annotation.scan.path)
            found = [(_nearest(item, annotation.name, by_stem[_stem(item)]), item) for item in items]
            links[annotation] = [Link([image], item=item) for image, item in found if image]
        else:
            named = [image for uid in sorted(annotation.scan.uids) for image in by_uid[uid]]
            # A localiser often shares the UID of its series.
            links[annotation] = [Link([max(named, key=lambda image: image.scan.slices)])] if named else []
    return {annotation: own for annotation, own in links.items() if own}


def absent_images(annotation: Place, links: list[Link]) -> list[str]:
    linked = {link.item for link in links}
    listed = described_images(annotation.scan.path) if annotation.format == "COCO" else []
    return [item for item in listed if item not in linked]


def _nearest(item: str, annotation: str, images: list[Place]) -> Place | None:
    """Of the images with an item's stem, the one whose path shares most with the item's and the annotation's."""
    if len(images) < 2:
        return images[0] if images else None
    stated = PurePosixPath(item.replace("\\", "/"))
    around = place(Scan(Path(annotation)), Path(), "COCO").parsed

    def likeness(image: Place) -> tuple[int, int, bool]:
        own = PurePosixPath(image.name)
        near = len(image.parsed.words & around.words) + len(set(own.parts) & set(annotation.split("/")))
        return len(set(own.parent.parts) & set(stated.parent.parts)), near, own.name == stated.name

    first, second, *_ = sorted(images, key=likeness, reverse=True)
    return first if likeness(first) > likeness(second) else None


def _stem(item: str) -> str:
    return without_suffix(item.replace("\\", "/").rpartition("/")[2])


def with_series_matched(places: list[Place], masks: set[Place], source: Path) -> tuple[list[Place], set[Place]]:
    """Make DICOM series and mask pictures fit: a folder with a picture for each slice is one mask.

    Where the pictures are named as the files are, or are not one folder a series, each slice is a 2D image.
    """
    series = [one for one in places if one.scan.slices and one not in masks]
    pictures = [one for one in places if series and one in masks and one.is_picture]
    image_keys = {one.key for one in places if one not in masks}
    pictures = [picture for picture in pictures if picture.key not in image_keys]
    if not pictures:
        return places, masks
    folders = defaultdict(list)
    for picture in pictures:
        folders[picture.folder].append(picture)
    mask_keys = {mask.key for mask in masks}
    slices = {one: slices_of(one, source) for one in series if one.key not in mask_keys}
    conventional = {picture.key for picture in pictures if picture.role == "mask"}
    named = {one: own for one, own in slices.items() if any(file.key in conventional for file in own)}

    longest = max(one.scan.slices for one in series)
    apart = not folders.keys() & {"", *(one.name for one in series)}
    for_each_series = len(folders) > 1 or len(series) == 1
    if not named and apart and for_each_series and 1 < max(map(len, folders.values())) <= longest:
        wholes = {place(Scan(source / folder, slices=len(files)), source) for folder, files in folders.items()}
        return _replaced(places, pictures, list(wholes)), (masks - set(pictures)) | wholes
    if not named and len(pictures) <= len(series):
        return places, masks  # a stack in one TIFF for each series
    expanded = named or slices
    files = {file.name: file for own in expanded.values() for file in own}
    known = {one.name for one in places}
    return _replaced(places, list(expanded), [file for name, file in files.items() if name not in known]), masks


def _replaced(places: list[Place], old: list[Place], new: list[Place]) -> list[Place]:
    gone = set(old)
    return sorted([one for one in places if one not in gone] + new, key=lambda one: natural_key(one.name))
