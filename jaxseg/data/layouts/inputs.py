"""The cases to predict: the images but not the masks of what the user names, in the model's channels."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxseg.data.case import Record
from jaxseg.data.layouts.annotation_files import list_places
from jaxseg.data.layouts.channels import in_model_order
from jaxseg.data.layouts.choose_images import choose_images
from jaxseg.data.layouts.folders import as_record, cases_without_masks
from jaxseg.data.layouts.globs import Globs
from jaxseg.data.layouts.leftovers import other_kinds, settle_orphans
from jaxseg.data.layouts.looks import look_at
from jaxseg.data.layouts.manifest import manifest_of, read_manifest
from jaxseg.data.layouts.pairing import Pair, pair_files
from jaxseg.data.layouts.places import Place, with_channels
from jaxseg.data.layouts.unread import no_scans
from jaxseg.data.listing import Listing, by_cause, some
from jaxseg.data.scans import format_of, natural_key


def list_inputs(paths: Iterable[str | Path], channels: Sequence[str], glob: str | None) -> Listing:
    records: list[Record] = []
    images: list[Place] = []
    masks: list[Place] = []
    problems, notes = [], []
    for path in map(Path, paths):
        if not path.exists():
            problems.append(f"{path} does not exist. Check the path.")
        elif manifest := manifest_of(path):
            listing = in_model_order(read_manifest(manifest, masks=False), channels)
            records += sorted(listing.records, key=lambda record: natural_key(record.name))
            problems += listing.problems
        else:
            places, others = list_places(path)
            own, skipped = _images(path, places, glob) if path.is_dir() and places else (places, [])
            images += own
            masks += [place for place in places if place.role == "mask" and path.is_dir()]
            problems += [] if own else [no_scans(path, others)]
            notes += [f"Left out, as they are unlike the scans that have masks: {some(skipped)}."] if skipped else []

    # Loose pictures numbered from _0000 are slices; volumes are channels, as nnU-Net has it.
    if all(image.in_decathlon or format_of(image.scan.path) in ("nifti", "itk") for image in images):
        with_channels([*images, *masks], anywhere=True)
    if channels or any(image.channel for image in images):
        cases, faults = cases_without_masks(images, tuple(channels))
        problems += by_cause(faults)
    else:
        cases = [[image] for image in images]
    return Listing(records + [as_record(Pair(files, []), tuple(channels)) for files in cases], problems, notes)


def _images(folder: Path, places: list[Place], glob: str | None) -> tuple[list[Place], list[str]]:
    """A folder's images in natural order, and the names of those that are skipped although they are no masks."""
    found = pair_files(folder, places, Globs(otherwise=Globs(images=glob)))
    # Without an image to belong to, only its name makes a file a mask.
    settle_orphans(found)
    doubtful = [one for one in found.orphans if not one.is_called_mask]
    images = {image for pair in found.pairs for image in pair.images} | {*found.bare, *doubtful}
    cines = _with_other_channels(other_kinds(found), found.pairs)
    choose_images(found)
    skipped = {*found.spare, *cines}
    return (
        [place for place in found.places if place in images and place not in skipped],
        [place.name for place in found.places if place in skipped],
    )


def _with_other_channels(images: set[Place], pairs: list[Pair]) -> list[Place]:
    usual = look_at(pairs[0].images[0].scan) if images else None
    samples = {image.file_words: image for image in sorted(images, key=lambda image: image.name)}
    looks = {words: look_at(image.scan) for words, image in samples.items()}
    return [image for image in images if usual and (own := looks[image.file_words]) and own.channels != usual.channels]
