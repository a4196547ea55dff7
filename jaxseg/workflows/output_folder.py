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
from jaxseg.files import append_csv, read_csv, write_csv, write_json
from jaxseg.inference.predictor import Extras, Predictor, Row

_UNFINISHED = ".unfinished.json"  # the job that is writing here, or was interrupted
_REMEDY = "Choose another --out, or add --overwrite. --resume continues an interrupted prediction."


class OutputFolder:
    def __init__(self, path: Path, predictor: Predictor, extras: Extras) -> None:
        self.path, self._predictor, self._extras = path, predictor, extras
        self._table = path / predictor.table

    @contextmanager
    def writing(
        self, records: Sequence[Record], job: dict[str, Any], *, overwrite: bool, resume: bool
    ) -> Iterator[list[Record]]:
        """Yield the cases that are due. `job` says what makes their results, so that no other one continues them."""
        if overwrite and resume:
            raise JaxsegError("Give --resume or --overwrite, not both.")
        files, marker = self._files(records), self.path / _UNFINISHED
        ours = not self._table.exists() or self._table.read_bytes().startswith(b"name,")
        rows = read_csv(self._table) if ours and self._table.exists() else []
        listed, begun = {row["name"] for row in rows}, set()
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
        if (not ours and not overwrite) or guarded & listed:
            raise JaxsegError(f"{self._table} holds results that would be replaced. {_REMEDY}")
        try:
            self._name_labels({files[name][0].parent for name in names if files[name]}, overwrite)
            if names & listed or not ours:  # so that a row always stands for this job's finished files
                self._keep_only([row for row in rows if row["name"] not in names])
            write_json(marker, {"job": job, "names": sorted(names | begun)})
            yield due
            marker.unlink()
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Continue with the same command and --resume.") from None
        except OSError as error:
            raise JaxsegError(f"{self.path} cannot be written: {error}\nContinue with --resume.") from error

    def add(self, record: Record, found: list[Row]) -> list[Row]:
        """List a case whose files are written. Its rows are on the disk before the next case's files are."""
        rows = [{"name": record.name, **row} for row in found]
        append_csv(self._table, rows)
        return rows

    def _name_labels(self, folders: set[Path], overwrite: bool) -> None:
        """A list beside the masks says what their values mean, so no other model's masks may join them."""
        labels, format = self._predictor.labels, self._extras.format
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

    def _keep_only(self, rows: Sequence[Row]) -> None:
        if rows:
            write_csv(self._table, rows)
        else:
            self._table.unlink()

    def _due(self, records: Sequence[Record], done: set[str]) -> list[Record]:
        """Pictures that may be one scan are predicted together, or their masks would differ."""
        stacks = self._predictor.preprocessing.stack_depth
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
                outputs = self._predictor.output_files(record, self._extras)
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


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
