"""Why a folder gives no pairs, and the annotations in it that cannot be read."""

import re
from collections import defaultdict
from pathlib import Path

from jaxseg.data.annotations import annotated_images
from jaxseg.data.layouts.names import MASK_WORDS, words_of
from jaxseg.data.layouts.places import Place
from jaxseg.data.listing import some
from jaxseg.errors import JaxsegError

_HOW_TO_PAIR = (
    "Name each mask like its image, as in NAME with NAME_mask, point to the files with --images and --masks, or pair "
    "them in a manifest.csv with image and mask columns. To check one pair, give the image and --mask."
)
_AS_SCANS = "Save each image and each mask as a NIfTI, TIFF or PNG file of its own."
_AS_MASKS = "Export them as mask pictures or volumes, or as COCO JSON."
_CONTAINERS = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "HDF5"),
    **dict.fromkeys((".npz", ".npy"), "NumPy arrays"),
    ".mat": "MATLAB arrays",
}
_OTHER_FORMATS = {
    **dict.fromkeys((".hdr", ".img"), "Analyze"),
    **dict.fromkeys((".mgz", ".mgh"), "FreeSurfer"),
    ".mnc": "MINC",
    **dict.fromkeys((".svs", ".ndpi", ".mrxs"), "whole-slide"),
    **dict.fromkeys((".czi", ".lif", ".nd2", ".lsm"), "microscope"),
    **dict.fromkeys((".avi", ".mp4", ".mov"), "video"),
}
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_OUTLINES = (".xml", ".geojson", ".roi", ".qpdata", ".ndpa", ".annotations", ".stl", ".vtk", ".con")
_TEXT = (".json", ".jsonl", ".txt", ".csv", ".zip")
_DRAWING_KEYS = re.compile(
    rb'"(regions|shapes|polygons?|points|coordinates|segmentation|rle)"\s*:|encoded_?pixels|[,;]rle', re.IGNORECASE
)
_LABEL_STUDIO = re.compile(r"task-\d+-annotation-\d+")
_MOST_OPENED = 50


def is_label_studio(mask: Place) -> bool:
    """Its brush masks are numbered by task, and a task's number is not its image's."""
    return bool(_LABEL_STUDIO.search(mask.name))


def unreadable(path: Path) -> str | None:
    """The message for a kind of file that holds data, but is not read."""
    suffix = path.suffix.lower()
    if suffix in _SPREADSHEETS:
        return f"{path} is a spreadsheet, which is not read. To use it as a manifest, save it as CSV UTF-8."
    if suffix in _CONTAINERS:
        return f"{path} holds {_CONTAINERS[suffix]}, where nothing says which is an image or how it lies. {_AS_SCANS}"
    if suffix in _OTHER_FORMATS:
        return f"{path} is in a format that is not read ({_OTHER_FORMATS[suffix]}). {_AS_SCANS}"
    return None


def no_scans(source: Path, files: list[Path]) -> str:
    """One message for all the files that hold arrays, or else for the spreadsheets."""
    for suffixes in (_CONTAINERS, _OTHER_FORMATS, _SPREADSHEETS):
        if found := [file for file in files if file.suffix.lower() in suffixes]:
            more = f" The same holds for {some([file.name for file in found[1:]])}." if found[1:] else ""
            return f"{unreadable(found[0])}{more}"
    return f"{source} holds no images. Give PNG, JPEG, TIFF, NIfTI, NRRD, MetaImage or DICOM files."


def refuse_unreadable(folder: Path, places: list[Place], others: list[Path]) -> None:
    """A folder without scans, or with a manifest whose patients and split would be passed over."""
    if not places:
        raise JaxsegError(no_scans(folder, others))
    for file in others:
        if file.stem.lower() == "manifest" and file.parent == folder and file.suffix.lower() in _SPREADSHEETS:
            raise JaxsegError(unreadable(file))


def no_pairs(
    folder: Path, images: list[str], masks: list[Place], others: list[Path], needed: bool | None
) -> str | None:
    """None if the folder is rightly taken to have no masks."""
    if any(map(is_label_studio, masks)):
        return (
            f"{folder} holds Label Studio's brush masks, such as {masks[0].name}, and nothing in their names links "
            "them to an image. Export the project as COCO ('Brush labels to COCO' for brushes) beside the images."
        )
    if not images and any(file.suffix.lower() in _CONTAINERS | _OTHER_FORMATS for file in others):
        return no_scans(folder, others)
    if masks:
        found = f"images such as {some(images, 2)}" if images else "no images"
        return (
            f"{folder} holds masks such as {some([mask.name for mask in masks], 2)} and {found}, "
            f"but no mask is paired with an image. {_HOW_TO_PAIR}"
        )
    if drawings := _drawings(folder, images, others, by_name=True):
        annotated_images(folder / drawings[0])  # refuses a damaged COCO file with its own cause
        return f"{folder} holds annotations in a form that is not read: {some(drawings)}. {_AS_MASKS}"
    if needed or any(words_of(name.rpartition("/")[2]) & MASK_WORDS for name in images):
        return f"{folder} holds {some(images)}, but no mask is paired with an image. {_HOW_TO_PAIR}"
    return None


def unread_annotations(folder: Path, places: list[Place], others: list[Path]) -> list[str]:
    """A note on further annotations beside the masks that are read."""
    drawings = _drawings(folder, [place.name for place in places], others, by_name=False)
    return [f"The masks are used, and not these files, whose form is not read: {some(drawings)}."] if drawings else []


def _drawings(folder: Path, scans: list[str], others: list[Path], *, by_name: bool) -> list[str]:
    """Files of outlines or arrays that are named as masks or like a scan, and text whose start speaks of outlines.

    `by_name` adds any text that is named both as a mask and like a scan.
    """
    if not others:
        return []
    stems = {name.rpartition("/")[2].partition(".")[0] for name in scans}
    kinds = defaultdict(list)
    for file in others:
        name = file.as_posix().removeprefix(folder.as_posix()).lstrip("/")
        kinds[re.sub(r"[0-9]+", "0", name.rpartition("/")[0]), file.suffix.lower()].append((file, name))
    found = []
    for number, ((_, suffix), files) in enumerate(kinds.items()):
        named = [name for _, name in files if words_of(name) & (MASK_WORDS | {"roi"})]
        alike = [name for file, name in files if file.name.partition(".")[0] in stems]
        if suffix in _OUTLINES or suffix in _CONTAINERS | _OTHER_FORMATS:
            found += named or alike
        elif suffix == ".zip":
            found += named
        elif suffix in _TEXT and number < _MOST_OPENED:
            speaking = [name for file, name in files[:_MOST_OPENED] if _speaks_of_outlines(file)]
            found += speaking or (sorted(set(named) & set(alike)) if by_name else [])
    return found


def _speaks_of_outlines(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return bool(_DRAWING_KEYS.search(stream.read(65_536)))
