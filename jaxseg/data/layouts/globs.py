"""--images and --masks: choosing files by a pattern, and finding the pattern that chooses some."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxseg.data.layouts.names import chunks
from jaxseg.data.layouts.places import Place
from jaxseg.errors import JaxsegError

_SYNTAX = re.compile(r"\*\*/?|\*+|[?{},]|\[[^\]]+\]|.")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Globs:
    """Which files of a folder are the images and the masks, where the user says so."""

    images: str | None = None
    masks: str | None = None
    otherwise: "Globs | None" = None  # a run's own, which count only where they match
    unlabelled: frozenset[str] = frozenset()  # the names of scans that are known to have no mask

    def for_files(self, places: list[Place], folder: Path) -> "Globs":
        saved = self.otherwise or Globs()
        images, masks = (
            glob if glob and matching(glob, places, folder) else None for glob in (saved.images, saved.masks)
        )
        return Globs(self.images or images, self.masks or masks)

    def __bool__(self) -> bool:
        return bool(self.images or self.masks)


def matching(glob: str, places: list[Place], folder: Path | None = None) -> list[Place]:
    """The files of which some whole names of folders or of the file match, or whose format is `glob`."""
    pattern = glob.replace("\\", "/")
    for prefix in (folder.absolute(), folder) if folder else ():
        pattern = pattern.removeprefix(f"{prefix.as_posix()}/")
    search = _compile(pattern.removeprefix("./").rstrip("/")).search
    return [place for place in places if place.format == glob or search(place.name)]


def _compile(glob: str) -> re.Pattern[str]:
    """
    >>> [bool(_compile("*_{t1,t2}.*").search(name)) for name in ("p/a_t2.nii", "p/a_t1ce.nii")]
    [True, False]
    """
    parts, depth = [], 0
    for part in _SYNTAX.findall(glob):
        if part == "{" or (part in (",", "}") and depth):
            depth += {"{": 1, ",": 0, "}": -1}[part]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[part])
        elif len(part) > 2 and part[0] == "[":
            parts.append(part.replace("[!", "[^"))
        else:
            parts.append(_WILDCARDS.get(part, re.escape(part)))
    try:
        return re.compile(f"(?:^|/)(?:{''.join(parts)})(?:/|$)", re.IGNORECASE)
    except re.error as error:
        raise JaxsegError(f"{glob!r} is not a pattern of file names ({error.msg}). Check its brackets.") from error


def glob_for(wanted: list[Place], everything: list[Place]) -> str | None:
    """A short pattern that chooses these files and no others."""
    chosen = set(wanted)
    others = [place for place in everything if place not in chosen]
    for glob in _candidates(wanted):
        if len(matching(glob, wanted)) == len(wanted) and not matching(glob, others):
            return glob
    return None


def choices(flag: str, readings: list[list[Place]], everything: list[Place], together: str | None = None) -> str:
    """A line with the flag for each reading, and one that takes them all if `together` says what that means."""
    globs = [glob_for(files, everything) for files in readings]
    lines = [
        f"{f'{flag} {shlex.quote(glob)}' if glob else 'a manifest'} for the {len(files)} like {files[0].name}"
        for glob, files in zip(globs, readings, strict=True)
    ]
    if together and all(globs):
        lines.append(f"{flag} {shlex.quote('{' + ','.join(map(str, globs)) + '}')} for {together}")
    return "".join(f"\n    {line}" for line in lines)


def _candidates(files: list[Place]) -> Iterator[str]:
    if files[0].format:
        yield files[0].format
    paths = [place.name.split("/") for place in files]
    folders = [folder for folder in reversed(paths[0][:-1]) if all(folder in path for path in paths)]
    nested = {folder: all(path[0] != folder for path in paths) for folder in folders}
    inside = [f"{'*/' * nested[folder]}{_literal(folder)}/*" for folder in folders]
    yield from inside

    names = [path[-1] for path in paths]
    start = os.path.commonprefix(names)  # noqa: RUF071, as letters are meant
    end = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    shapes = [_literal(start)] if len(set(names)) == 1 else []
    start, end = _literal(start.rstrip("0123456789")), _literal(end.lstrip("0123456789"))
    shapes += [f"*{end}", f"{start}*", f"{start}*{end}", f"*[0-9]{end}"]
    shapes += [f"*{chunk}*" for chunk in chunks(files[0].name) if not chunk.isdigit()]
    yield from shapes
    yield from (f"{_literal(folder)}/{shape}" for folder in folders for shape in shapes)
    templates = sorted({re.sub(r"[0-9]+", "*[0-9]", _literal(place.name)) for place in files})
    if len(templates) <= 4:
        yield templates[0] if len(templates) == 1 else "{" + ",".join(templates) + "}"


def _literal(text: str) -> str:
    return re.sub(r"[*\[{},]", "?", text)
