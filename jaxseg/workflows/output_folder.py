"""The folder that `predict` writes to: what may be replaced there, and how an interrupted job goes on."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jaxseg.data.annotations.label_lists import OWN_LIST
from jaxseg.data.case import Record
from jaxseg.data.mask_files import label_list
from jaxseg.data.stacks import numbered_runs
from jaxseg.errors import JaxsegError, refuse
from jaxseg.files import append_csv, read_csv, write_csv, write_json, write_text
from jaxseg.inference.predictor import Extras, Predictor, Row
from jaxseg.inference.segmentation import OBJECTS, REVIEW

_UNFINISHED = ".unfinished.json"  # the job that is writing here, or was interrupted
_REMEDY = "Choose another --out, or add --overwrite. --resume continues an interrupted prediction."


class OutputFolder:
    def __init__(self, path: Path, predictor: Predictor, extras: Extras) -> None:
        self.path, self.predictor, self.extras = path, predictor, extras
        self._table, self._tables = path / predictor.table, [path / name for name in predictor.tables(extras)]

    @contextmanager
    def writing(
        self, records: Sequence[Record], job: dict[str, Any], *, overwrite: bool, resume: bool
    ) -> Iterator[list[Record]]:
        """Yield the cases that are due. `job` says what makes their results, so that no other one continues them."""
        if overwrite and resume:
            raise JaxsegError("Give --resume or --overwrite, not both.")
        files, marker = self._files(records), self.path / _UNFINISHED
        foreign = [table for table in self._tables if table.exists() and not _is_ours(table)]
        listed, begun = {row["name"] for row in _rows(self._table)}, set()
        if resume and marker.exists():
            unfinished = _read_json(marker)
            if unfinished["job"] != job:
                raise JaxsegError(
                    f"{self.path} was begun with another model or other options. Give those, or --overwrite."
                )
            begun = set(unfinished["names"])
        done = {name for name in listed & files.keys() if all(map(Path.exists, files[name]))} if resume else set()
        due = self._due(records, done)
        names = {record.name for record in due}
        guarded = set() if overwrite else names - begun - (listed if resume else set())
        if taken := [file for name in sorted(guarded) for file in files[name] if file.exists()]:
            raise JaxsegError(f"{len(taken)} output(s) exist, such as {taken[-1]}. {_REMEDY}")
        if (foreign and not overwrite) or guarded & listed:
            raise JaxsegError(f"{[*foreign, self._table][0]} holds results that would be replaced. {_REMEDY}")
        try:
            self._name_labels({files[name][0].parent for name in names if files[name]}, overwrite)
            self._drop_rows(names)
            write_json(marker, {"job": job, "names": sorted(names | begun)})
            yield due
            self._finish_tables()
            marker.unlink()
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Continue with the same command and --resume.") from None
        except OSError as error:
            raise JaxsegError(f"{self.path} cannot be written: {error}\nContinue with --resume.") from error

    def add(self, record: Record, tables: dict[str, list[Row]]) -> list[Row]:
        """List a case whose files are written. Its rows are on the disk before the next case's files are."""
        for table in self._tables:
            patient = {"patient": record.patient} if self.predictor.labels and table.name != REVIEW else {}
            if rows := [{"name": record.name, **row, **patient} for row in tables[table.name]]:
                append_csv(table, rows)
        return rows

    def _name_labels(self, folders: set[Path], overwrite: bool) -> None:
        """A list beside the masks says what their values mean, so no other model's masks may join them."""
        labels, format = self.predictor.labels, self.extras.format
        if not labels or labels.layered or format != "same":
            return
        wanted, paths = label_list(labels) if labels.titles else None, [folder / OWN_LIST for folder in sorted(folders)]
        if not overwrite and (other := [path for path in paths if path.exists() and _read_json(path) != wanted]):
            raise JaxsegError(f"{other[0]} names the labels of another model. {_REMEDY}")
        for path in paths:
            if wanted:
                write_json(path, wanted)
            else:
                path.unlink(missing_ok=True)

    def _drop_rows(self, names: set[str]) -> None:
        """So that a row always stands for the files that are there, in whichever table an earlier job put it."""
        earlier = [table for table in [self.path / OBJECTS] if self.predictor.labels and _rows(table)]
        for table in dict.fromkeys([*reversed(self._tables), *earlier]):
            rows = _rows(table)
            if not (kept := [row for row in rows if row["name"] not in names]):
                table.unlink(missing_ok=True)
            elif len(kept) < len(rows):
                write_csv(table, kept)

    def _finish_tables(self) -> None:
        review, objects = self.path / REVIEW, self.path / OBJECTS
        if review in self._tables and (rows := _rows(review)):
            write_csv(review, sorted(rows, key=lambda row: float(row["confidence"])))
        if objects in self._tables and not objects.exists():
            write_text(objects, "name,label,object,pixels\n")

    def _due(self, records: Sequence[Record], done: set[str]) -> list[Record]:
        """Pictures that may be one scan are predicted together, or their masks would differ."""
        stacks = self.predictor.preprocessing.stack_depth
        runs = [list(run) for run in numbered_runs(records, lambda record: record)]
        runs = [part for run in runs for part in ([run] if len(run) <= stacks else [[record] for record in run])]
        return [record for run in runs if not done.issuperset(one.name for one in run) for record in run]

    def _files(self, records: Sequence[Record]) -> dict[str, list[Path]]:
        """Each case's outputs. None may land on an input or on another, even where letter case is ignored."""

        def key(path: Path) -> str:
            return str(path.resolve()).casefold()

        files: dict[str, list[Path]] = {record.name: [] for record in records}
        writers, paths = defaultdict(list), {}
        for record in records:
            with suppress(JaxsegError):  # an unreadable input gets no output, and is named later
                outputs = self.predictor.output_files(record, self.extras)
                files[record.name] = [self.path / file for file in outputs.values()]
                for file in files[record.name]:
                    paths[key(file)] = file
                    writers[key(file)].append(str(record.images[0]))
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
        return files


def _is_ours(table: Path) -> bool:
    with table.open("rb") as file:
        return file.readline().startswith(b"name,confidence,warnings" if table.name == REVIEW else b"name,")


def _rows(table: Path) -> list[dict[str, str]]:
    return read_csv(table) if table.exists() and _is_ours(table) else []


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
