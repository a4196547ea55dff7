"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import glob
import io
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        with _naming(path):
            yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_partial(path: Path) -> None:
    """Delete what killed writers of `path` left. No other process may be writing it."""
    for scratch in path.parent.glob(f".partial-*-{glob.escape(path.name)}"):
        scratch.unlink()


def discard_output(stream: IO[str]) -> None:
    """For a pipe whose reader has left. Whatever is still written to it, even at exit, then fails no more."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write, unlike a failed opening, does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        if error.errno:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise OSError(f"{error}: {str(path)!r}") from error


def new_path(name: str) -> Path:
    """Where results go when the user names no place."""
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Strict JSON: an undefined figure must be None, not NaN."""
    write_text(path, json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write rows under a header. Text that a spreadsheet would run as a formula gets a leading quote."""
    listed = list(rows)
    columns = list(dict.fromkeys(column for row in listed for column in row))
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows([_as_text(row.get(column)) for column in columns] for row in listed)


def append_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add rows in one write, or write the file anew if they bring new columns."""
    if not path.exists():
        return write_csv(path, rows)
    with path.open(newline="", encoding="utf-8-sig") as file:
        columns = [column.removeprefix("'") for column in next(csv.reader(file))]
    if any(row.keys() - columns for row in rows):
        return write_csv(path, [*read_csv(path), *rows])
    lines = io.StringIO()
    csv.writer(lines).writerows([_as_text(row.get(column)) for column in columns] for row in rows)
    size = path.stat().st_size
    try:
        with _naming(path), path.open("ab") as table:
            table.write(lines.getvalue().encode())
    except OSError:
        os.truncate(path, size)
        raise


def read_csv(path: Path) -> list[dict[str, str]]:
    """Read back what `write_csv` wrote."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            {column.removeprefix("'"): cell.removeprefix("'") for column, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
