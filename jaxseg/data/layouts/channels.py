"""Several files for one case: which channel each is, by the part of its name that the others lack."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from jaxseg.data.case import Record
from jaxseg.data.layouts.places import Place
from jaxseg.data.listing import Listing
from jaxseg.data.scans import natural_key, without_suffix
from jaxseg.errors import JaxsegError

# Between separators, and after a number but for that of T1 and T2: well3a holds channel a, and t1ce is one.
_CHUNK = re.compile(r"[tT][12][^\W0-9_]*(?![0-9])|[^\W0-9_]*[0-9]+|[^\W0-9_]+")


def name_channels(cases: Sequence[Sequence[str]]) -> list[list[str]]:
    """A name for each path of each case. What few cases have, such as a serial number, is no part of it.

    >>> name_channels([["a/t1_17.nii", "a/flair_18.nii"], ["b/t1_31.nii", "b/flair_35.nii"]])
    [['t1', 'flair'], ['t1', 'flair']]
    """
    own_chunks = []
    for paths in cases:
        rests = [_chunks(path) for path in paths]
        for chunk in rests[0].copy():
            if all(chunk in rest for rest in rests):
                for rest in rests:
                    rest.remove(chunk)
        own_chunks.append([list(dict.fromkeys(rest)) for rest in rests])
    seen = Counter(chunk for case in own_chunks for chunk in {chunk for own in case for chunk in own})
    several = sum(len(paths) > 1 for paths in cases)
    return [
        ["_".join(chunk for chunk in own if 2 * seen[chunk] > several or not chunk.isdigit()) for own in case]
        for case in own_chunks
    ]


def usual_channels(names: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The channels that over half of the cases have, in natural order. None if a case is one file."""
    counts = Counter(name for case in names if len(case) > 1 for name in set(case))
    several = sum(len(case) > 1 for case in names)
    usual = sorted((name for name, count in counts.items() if 2 * count > several), key=natural_key)
    return tuple(usual) if len(usual) > 1 and 2 * several >= len(names) else ()


def channel_names(records: Sequence[Record]) -> tuple[str, ...]:
    """What the files of each channel are called, in the records' order. None unless that tells them apart."""
    cases = [[path.as_posix() for path in record.images] for record in records if len(record.images) > 1]
    if not cases:
        return ()
    names, count = Counter(map(tuple, name_channels(cases))).most_common(1)[0]
    return names if len(set(names)) == len(names) and 2 * count > len(cases) else ()


def in_model_order(listing: Listing, channels: Sequence[str]) -> Listing:
    """Each case's files in the order of a model's channels. Under other names, the user must have given an order."""
    own = listing.sorted_channels or channel_names(listing.records)
    if channels and set(channels) <= set(own) and tuple(channels) != own:
        order = [own.index(name) for name in channels]
        records = [replace(record, images=tuple(record.images[index] for index in order)) for record in listing.records]
        return replace(listing, records=records, notes=[*listing.notes, f"The model takes {', '.join(channels)}."])
    if channels and not all(name.isdigit() or name in channels for name in listing.sorted_channels):
        raise JaxsegError(
            f"The model takes the channels {', '.join(channels)}, but the files are called {', '.join(own)}. "
            "Give a manifest with its image columns in the model's order; check --manifest writes one to edit."
        )
    return listing


def group_channels(files: Sequence[Place], channels: Sequence[str]) -> tuple[list[dict[str, list[Place]]], list[Place]]:
    """Sort files into cases by the channels that their names hold. Also the files that hold none."""
    seen = Counter(chunk for file in files for chunk in set(_chunks(file.name)))
    cases: dict[tuple, dict[str, list[Place]]] = defaultdict(lambda: defaultdict(list))
    words = {chunk for channel in channels for chunk in _chunks(channel) if not chunk.isdigit()}
    others = []
    for file in files:
        own = _chunks(file.name)
        fitting = [channel for channel in channels if set(_chunks(channel)) <= set(own)]
        if not fitting:
            others.append(file)
            continue
        channel = max(fitting, key=lambda one: (len(_chunks(one)), _last_position(own, one)))
        rest = [chunk for chunk in _without_number(own, channel) if chunk not in words]
        rest = [chunk for chunk in rest if seen[chunk] > 1 or not chunk.isdigit()]  # serial numbers
        cases[tuple(rest)][channel].append(file)
    return list(cases.values()), others


def case_name(first: str, channel: str) -> str:
    """The path of a case's first file, without its channel.

    >>> case_name("p/a_0000_0000.nii", "0000"), case_name("p/t1.nii", "t1"), case_name("t1/a.nii", "t1")
    ('p/a_0000.nii', 'p.nii', 'a.nii')
    """
    bare = without_suffix(first)
    parts = list(PurePosixPath(bare).parts)
    for chunk in _chunks(channel):
        for index in reversed(range(len(parts))):
            own = _CHUNK.findall(parts[index])
            if at := [position for position, one in enumerate(own) if one.casefold() == chunk]:
                before, _, after = parts[index].rpartition(own[at[-1]])
                parts[index] = before.rstrip("_-. ") + after if before else after.lstrip("_-. ")
                if chunk.isdigit():
                    break
    shorter = "/".join(part for part in parts if _CHUNK.findall(part))
    return shorter + first[len(bare) :] if shorter else first


def _chunks(path: str) -> list[str]:
    return _CHUNK.findall(without_suffix(path).casefold())


def _last_position(own: list[str], channel: str) -> int:
    return max((position for position, chunk in enumerate(own) if chunk in _chunks(channel)), default=-1)


def _without_number(own: list[str], channel: str) -> list[str]:
    """A channel's number may equal the case's, so only its last appearance goes."""
    rest = own[::-1]
    for chunk in filter(str.isdigit, _chunks(channel)):
        rest.remove(chunk)
    return rest
