"""A run's folder: who may write to it, and whether a resumed run is still the same run."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jaxseg.config import LENGTHS, SAVED_AS, Config, flag
from jaxseg.data.listing import some
from jaxseg.data.survey import Survey
from jaxseg.errors import JaxsegError, refuse
from jaxseg.files import read_csv, write_csv, write_text

CONFIG, SPLIT, HISTORY, METRICS, CHECKPOINTS = SAVED_AS, "split.csv", "history.csv", "metrics.json", "checkpoints"
UNLABELLED, LABEL_NEXT = "unlabelled", "label_next.csv"
_RESULTS = (
    CONFIG,
    SPLIT,
    HISTORY,
    METRICS,
    CHECKPOINTS,
    "model.safetensors",
    "report.html",
    "figures",
    "scores",
    "fold1",
    LABEL_NEXT,
)
_MAY_CHANGE = (*LENGTHS, "cache_gb", "data", "tolerance")  # the data are compared by content, not by path


@dataclass(frozen=True)
class Run:
    """What `train` returns. `jaxseg.load(run)` opens its model."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def config(self) -> Config:
        return Config.from_file(self.folder / CONFIG)

    @property
    def history(self) -> list[dict[str, float | None]]:
        rows = read_csv(self.folder / HISTORY) if (self.folder / HISTORY).exists() else []
        return [{column: json.loads(cell or "null") for column, cell in row.items()} for row in rows]

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / METRICS).read_text(encoding="utf-8"))

    @property
    def started(self) -> bool:
        return (self.folder / CONFIG).exists()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise JaxsegError(f"Another process is using {folder}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def require_unused(folder: Path, names: Sequence[str] = (), remedy: str = "Choose another --out.") -> None:
    """Refuse a folder that holds a run, a report, or any of `names`."""
    if found := [name for name in (*_RESULTS, *names) if (folder / name).exists()]:
        raise JaxsegError(f"{folder} already holds {some(found)}, and nothing is overwritten. {remedy}")


def record(run: Run, config: Config, dataset: Survey) -> None:
    record_settings(run, config)
    write_csv(run.folder / SPLIT, _split_rows(dataset))


def record_settings(run: Run, config: Config) -> None:
    write_text(run.folder / CONFIG, config.to_toml())


def forget(run: Run) -> None:
    """Free the folder of a run that finished no epoch."""
    for name in (SPLIT, CONFIG):
        (run.folder / name).unlink(missing_ok=True)
    for name in (CHECKPOINTS, "fold1"):
        shutil.rmtree(run.folder / name, ignore_errors=True)


def holds_a_run(run: Run) -> bool:
    """As against files of the user's that have the same names."""
    split = run.folder / SPLIT
    return run.started and split.is_file() and split.read_bytes().startswith(b"name,split,patient,label,image_digest")


def require_replaceable(run: Run, config: Config) -> None:
    if run.folder.resolve() in Path(str(config.weights), "within").parents:
        raise JaxsegError(f"{run.folder} holds the --weights, so it cannot be overwritten. Choose another --out.")


def remove(run: Run) -> None:
    """All that a run wrote, and nothing else in its folder. Its settings go last, so a stop leaves it replaceable."""
    folds = [path for path in run.folder.glob("fold*") if holds_a_run(Run(path))]
    # Someone may have corrected the masks in UNLABELLED, so they stay.
    for path in (*folds, *(run.folder / name for name in reversed(_RESULTS))):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def require_same_settings(run: Run, config: Config) -> None:
    before, now = run.config.settings(), config.settings()
    problems = [
        f"{run.folder} was trained with {flag(name)} {before.get(name)}, not {now.get(name)}. "
        "Resume with the same settings, or choose another --out."
        for name in before | now
        if name not in _MAY_CHANGE and before.get(name) != now.get(name)
    ]
    if run.history and config.minutes and not config.steps:
        problems.append(
            f"{run.folder} cannot take new --minutes. Give more --steps, or start a run with it as --weights."
        )
    if config.epochs and len(run.history) > config.epochs:
        problems.append(f"{run.folder} has finished {len(run.history)} epochs, so --epochs cannot be {now['epochs']}.")
    refuse(problems)


def require_same_data(run: Run, dataset: Survey) -> None:
    before, now = ({row["name"]: row for row in rows} for rows in (read_csv(run.folder / SPLIT), _split_rows(dataset)))
    differences = {
        "new": [name for name in now if name not in before],
        "missing": [name for name in before if name not in now],
        "changed in pixels, mask, patient or part": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    if listed := [f"{kind}: {some(names)}" for kind, names in differences.items() if names]:
        raise JaxsegError(
            f"The data are not those that {run.folder} was trained on ({'; '.join(listed)}). "
            "Restore them, or choose another --out."
        )


def _split_rows(dataset: Survey) -> list[dict[str, str]]:
    return [
        {
            "name": case.name,
            "split": case.split or "",
            "patient": case.patient or "",
            "label": case.label or "",
            "image_digest": image or "",
            "mask_digest": mask or "",
        }
        for case, image, mask in zip(dataset.records, dataset.digests, dataset.mask_digests, strict=True)
    ]
