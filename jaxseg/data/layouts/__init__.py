"""Finding the cases in a manifest or a folder. Only a few files are opened, to tell masks from images."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from jaxseg.data.case import Record
from jaxseg.data.layouts.decathlon import describe
from jaxseg.data.layouts.folders import read_folder
from jaxseg.data.layouts.globs import Globs
from jaxseg.data.layouts.inputs import list_inputs
from jaxseg.data.layouts.looks import look_at
from jaxseg.data.layouts.manifest import manifest_of, read_manifest
from jaxseg.data.listing import Listing
from jaxseg.data.scans import natural_key
from jaxseg.errors import JaxsegError, refuse

__all__ = ["Globs", "find_inputs", "list_cases"]


@contextmanager
def _listing_files() -> Iterator[None]:
    """A listing keeps every small object that it makes, so the collector's passes over them only double its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        look_at.cache_clear()
        if collecting:
            gc.enable()


@_listing_files()
def list_cases(path: Path, *, masks: bool | None, globs: Globs = Globs()) -> Listing:
    """The cases of a data set in natural order, whatever its layout."""
    if manifest := manifest_of(path):
        if globs:
            raise JaxsegError(f"--images and --masks choose files in a folder, but {manifest} lists them. Drop either.")
        listing = read_manifest(manifest, masks=masks)
    else:
        listing = read_folder(path, masks=masks, globs=globs)
        if (path / "dataset.json").is_file():
            listing = replace(listing, description=path / "dataset.json")
    if listing.description:
        listing = describe(listing, listing.description)
    return replace(listing, records=sorted(listing.records, key=lambda record: natural_key(record.name)))


@_listing_files()
def find_inputs(
    paths: Iterable[str | Path],
    channels: Sequence[str] = (),
    images: str | None = None,
    tell: Callable[[str], None] | None = None,
) -> list[Record]:
    """The cases to predict: files, DICOM series, manifests, and the images but not the masks in folders.

    `channels` name the files of a case, where it has several. The glob `images` counts in the folders where it
    matches. `tell` is given a note on the files that are skipped.
    """
    listing = list_inputs(paths, channels, images)
    refuse(listing.problems)
    if tell and listing.notes:
        tell("\n".join(listing.notes))
    return listing.records
