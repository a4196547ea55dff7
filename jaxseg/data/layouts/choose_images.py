"""What several images with one mask are: its channels, files to leave out, or rivals between which to choose."""

from collections import defaultdict

from jaxseg.data.layouts.channels import name_channels, usual_channels
from jaxseg.data.layouts.globs import choices
from jaxseg.data.layouts.looks import look_at
from jaxseg.data.layouts.names import DERIVED_WORDS, words_of
from jaxseg.data.layouts.pairing import Pair, Pairing
from jaxseg.data.layouts.places import Place
from jaxseg.data.listing import by_cause, some

# Words for one scan at several stages, which are not its channels.
_VERSIONS = words_of(
    "raw orig original processed preprocessed resampled resized normalized normalised norm denoised corrected aug "
    "crop cropped masked stripped brain"
)


def choose_images(found: Pairing) -> None:
    """Leave each pair one image for each channel, in order, or else say why that cannot be done."""
    numbers = {image.channel for pair in found.pairs for image in pair.images}
    if numbers and None not in numbers:
        found.channels = numbered_channels([image for pair in found.pairs for image in pair.images])
        names = [[image.channel or "" for image in pair.images] for pair in found.pairs]
    else:
        if not found.globs.images:
            _drop_outsiders(found)
        names = _names(found.pairs)
        if not found.globs.images and _drop_misfits(found, names):
            names = _names(found.pairs)
        found.channels = usual_channels(names)
        if found.channels and (problem := _rivalry(found, names)):
            found.problems.append(problem)
            found.bare += [image for pair in found.pairs for image in pair.images]
            found.pairs, found.channels = [], ()
            return

    faults, whole = [], []
    for pair, own in zip(found.pairs, names, strict=True):
        by_name: dict[str, list[Place]] = defaultdict(list)
        for name, image in zip(own, pair.images, strict=True):
            by_name[name].append(image)
        if not found.channels and pair.same_name:  # others only begin with its name
            keys = {mask.key for mask in pair.masks}
            found.bare += [image for image in pair.images if image.key not in keys]
            by_name = {"": [image for image in pair.images if image.key in keys]}
        if fault := channel_fault(by_name, found.channels):
            faults.append(fault)
            continue
        kept = [by_name[name][0] for name in found.channels or by_name]
        found.spare += [image for image in pair.images if found.channels and image not in kept]
        pair.images = kept
        whole.append(pair)
    found.pairs = whole
    found.problems += by_cause(faults)
    if found.channels and whole:
        spelt = ", ".join(name or "no suffix" for name in found.channels)
        found.notes.append(f"Each case has {len(found.channels)} channels, in this order: {spelt}.")
    if found.spare:
        names_left = some([image.name for image in found.spare])
        found.notes.append(f"Left out as previews, or as channels of another size or of few cases: {names_left}.")


def numbered_channels(images: list[Place]) -> tuple[str, ...]:
    """None for _0000 alone."""
    last = max(int(image.channel or 0) for image in images)
    return tuple(f"{number:04d}" for number in range(last + 1)) if last else ()


def channel_fault(files: dict[str, list[Place]], channels: tuple[str, ...]) -> tuple[str, str, str] | None:
    """The cause, subject and message, unless a case has exactly one file for each channel."""
    everything = [image for images in files.values() for image in images]
    for images in files.values() if channels else [everything]:
        if len(images) > 1:
            paths = " and ".join(str(image.scan.path) for image in images[:4])
            if len({image.key for image in images}) == 1:
                return "stem", images[0].name, f"{paths} share a stem. Rename or remove one, or choose with --images."
            return "rivals", images[0].name, f"{paths} fit the same mask. Choose with --images, or in a manifest."
    if absent := [f"_{name}" if name.isdigit() else name for name in channels if name not in files]:
        first = everything[0]
        remedy = "Add it, remove the case, or choose with --images."
        return "absent", first.name, f"{first.scan.path}: channel {', '.join(absent)} is missing. {remedy}"
    return None


def _names(pairs: list[Pair]) -> list[list[str]]:
    if all(len(pair.images) == 1 for pair in pairs):
        return [[""] for _ in pairs]
    return name_channels([[image.name for image in pair.images] for pair in pairs])


def _drop_outsiders(found: Pairing) -> None:
    """Beside an images/ folder, other folders hold no channels."""
    for pair in found.pairs:
        if keys := {image.key for image in pair.images if image.role == "image"}:
            found.bare += [image for image in pair.images if image.role != "image" and image.key not in keys]
            pair.images = [image for image in pair.images if image.role == "image" or image.key in keys]


def _drop_misfits(found: Pairing, all_names: list[list[str]]) -> bool:
    """Whether there were overlays, or scans of another size than the mask. One case is looked at for each name."""
    fits: dict[str, bool] = {}
    for pair, names in zip(found.pairs, all_names, strict=True):
        if len({image.key for image in pair.images}) == 1 or len(pair.images) == 1:
            continue
        for name, image in zip(names, pair.images, strict=True):
            if name not in fits:
                fits[name] = not words_of(name) & DERIVED_WORDS and _has_size_of(image, pair.masks[0])
        if kept := [image for name, image in zip(names, pair.images, strict=True) if fits[name]]:
            found.spare += [image for image in pair.images if image not in kept]
            pair.images = kept
    return not all(fits.values())


def _has_size_of(image: Place, mask: Place) -> bool:
    if mask.format:
        return True
    own, other = look_at(image.scan), look_at(mask.scan)
    return not own or not other or sorted(own.shape) == sorted(other.shape)


def _rivalry(found: Pairing, names: list[list[str]]) -> str | None:
    """The refusal of files that may be channels, but as well copies of one image or scans of their own."""
    files = defaultdict(list)
    for pair, own in zip(found.pairs, names, strict=True):
        for name, image in zip(own, pair.images, strict=True):
            files[name].append(image)
    looks = [look for name in found.channels if (look := look_at(files[name][0].scan))]
    one_size = len({tuple(sorted(look.shape)) for look in looks}) < 2
    plainly_channels = (
        one_size
        and all(look.channels == 1 for look in looks)
        and not any(words_of(name) & _VERSIONS for name in found.channels)
        and not found.pairs[0].same_name
    )
    if plainly_channels or found.globs.images:
        return None
    readings = [files[name] for name in found.channels]
    flags = choices("--images", readings, found.places, "all, as channels" if one_size else None)
    return f"{found.folder} holds {len(readings)} sets of images for the same masks. Choose with{flags}"
