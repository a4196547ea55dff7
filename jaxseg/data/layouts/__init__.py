"""Finding the cases in a manifest or a folder, without reading their pixels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jaxseg.data.case import Record
from jaxseg.data.layouts.decathlon import describe
from jaxseg.data.layouts.folders import read_folder
from jaxseg.data.layouts.manifest import read_manifest
from jaxseg.data.layouts.places import Place, as_record, by_case, case_problems, list_places, with_channels
from jaxseg.data.listing import Listing
from jaxseg.data.scans import format_of, natural_key
from jaxseg.errors import JaxsegError, refuse

_NO_SCANS = "holds no images. Give PNG, JPEG, TIFF, NIfTI, NRRD, MetaImage or DICOM files."


def list_cases(path: Path, *, masks: bool | None) -> Listing:
    """The cases of a data set in natural order, whatever its layout."""
    if manifest := _manifest(path):
        listing = read_manifest(manifest, masks=masks)
    else:
        listing = read_folder(path, masks=masks)
        if (path / "dataset.json").is_file():
            listing = describe(listing, path / "dataset.json")
    if not listing.records and not listing.problems:
        raise JaxsegError(f"{path} {_NO_SCANS}")
    return replace(listing, records=sorted(listing.records, key=lambda record: natural_key(record.name)))


def find_inputs(paths: Iterable[str | Path]) -> list[Record]:
    """The cases to predict: files, DICOM series, manifests, and the images but not the masks in folders."""
    records: list[Record] = []
    places: list[Place] = []
    truths: set[tuple] = set()
    problems: list[str] = []
    for path in map(Path, paths):
        if not path.exists():
            problems.append(f"{path} does not exist. Check the path.")
        elif _manifest(path):
            listing = list_cases(path, masks=False)
            records += listing.records
            problems += listing.problems
        else:
            found = list_places(path)
            images = [one for one in found if one.scan.path == path or not (one.is_mask or one.scan.is_seg)]
            places += images
            truths |= {place.key for place in found if place.is_mask}
            problems += [] if images else [f"{path} {_NO_SCANS}"]

    # Loose pictures numbered from _0000 are slices; volumes are channels, as nnU-Net has it.
    if all(place.in_decathlon or format_of(place.scan.path) in ("nifti", "itk") for place in places):
        places = with_channels(places, truths)
    if any(place.channel is not None for place in places):
        cases = by_case(places)
        problems += case_problems(cases).values()
        records += map(as_record, cases.values())
    else:
        records += [as_record([place]) for place in places]
    refuse(problems)
    return records


def _manifest(path: Path) -> Path | None:
    if path.is_dir():
        return next((file for file in path.iterdir() if file.name.lower() == "manifest.csv"), None)
    return path if path.suffix.lower() in (".csv", ".tsv", ".txt") else None
