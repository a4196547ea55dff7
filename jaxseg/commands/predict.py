"""A trained model's outputs for files and folders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxseg.data.case import Case, Record
from jaxseg.data.layouts import find_inputs
from jaxseg.data.read import read_case
from jaxseg.data.scans import natural_key
from jaxseg.errors import JaxsegError, refuse
from jaxseg.files import read_csv, write_csv
from jaxseg.reporting.console import say, tracked
from jaxseg.tasks import Task, model_file
from jaxseg.tasks.base import Extras

_REMEDY = "Choose another --out, or add --overwrite."


def predict(
    run: str | Path,
    inputs: str | Path | Iterable[str | Path],
    *,
    out: str | Path,
    overlays: bool = False,
    probabilities: bool = False,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Write each input's result under `out`, with its stem and sub-folder, and return the table's rows.

    A bad input does not stop the others: all such are named in one error at the end.
    """
    records = find_inputs([inputs] if isinstance(inputs, str | Path) else inputs)
    task, folder, extras = model_file.load(run), Path(out), Extras(overlays, probabilities)
    if task.preprocessing.stack_depth:  # a shell lists slice 10 before slice 2
        records.sort(key=lambda record: natural_key(record.images[0]))
    _require_free(task, records, folder, extras, overwrite)
    earlier = _other_rows(folder / task.table, records, overwrite)
    problems: list[str] = []
    accepted: list[Record] = []

    def cases() -> Iterator[Case]:
        for record in tracked("Predicting", records, len(records)):
            try:
                case = read_case(record)
                task.preprocessing.check(case)
            except JaxsegError as error:
                problems.append(str(error))
            else:
                accepted.append(record)
                yield case

    results = enumerate(task.write(cases(), folder, extras))
    rows = [{"name": accepted[index].name, **row} for index, case_rows in results for row in case_rows]
    if accepted:
        write_csv(folder / task.table, earlier + rows)
        say(f"Wrote {len(accepted)} of {len(records)} results to {folder}, listed in {task.table}.")
    if removed := sum(row.get("removed_pixels", 0) for row in rows):
        say(f"Clean-up removed {removed:,} pixels in small or doubtful pieces; {task.table} says where.")
    refuse(problems)
    return rows


def _require_free(task: Task, records: Sequence[Record], folder: Path, extras: Extras, overwrite: bool) -> None:
    """No output may land on an input or on another output, even where letter case is ignored."""

    def key(path: Path) -> str:
        return str(path.resolve()).casefold()

    writers = defaultdict(list)
    paths = {}
    for record in records:
        files = {}
        with suppress(JaxsegError):  # an unreadable input gets no output, and is named later
            files = task.output_files(record, extras)
        for file in files.values():
            paths[key(folder / file)] = folder / file
            writers[key(folder / file)].append(str(record.images[0]))
    inputs = {key(path) for record in records for path in record.images}
    refuse(
        [
            f"{paths[path]} is an input, and would be overwritten. Choose another --out."
            for path in paths
            if path in inputs
        ]
        + [
            f"{' and '.join(sources)} would both be written to {paths[path]}. Rename one, or predict them apart."
            for path, sources in writers.items()
            if len(sources) > 1
        ]
    )
    if not overwrite and (taken := [path for path in paths.values() if path.exists()]):
        raise JaxsegError(f"{len(taken)} output(s) exist, such as {taken[-1]}. {_REMEDY}")


def _other_rows(table: Path, records: Sequence[Record], overwrite: bool) -> list[dict[str, Any]]:
    """What earlier predictions into the same folder listed, but for the cases being predicted again."""
    if not table.exists():
        return []
    ours = table.read_bytes().startswith(b"name,")
    rows, names = read_csv(table) if ours else [], {record.name for record in records}
    others = [row for row in rows if row["name"] not in names]
    if not overwrite and (not ours or others != rows):
        raise JaxsegError(f"{table} holds results that would be replaced. {_REMEDY}")
    return others
