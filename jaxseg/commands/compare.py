"""Several runs on one split, in one table and one report."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from jaxseg.commands.train import train
from jaxseg.errors import JaxsegError, unknown
from jaxseg.files import read_csv
from jaxseg.models.catalogue import preset
from jaxseg.reporting.comparison import write_comparison
from jaxseg.reporting.console import say
from jaxseg.reporting.results import RunResult
from jaxseg.run_folder import CONFIG, Run, require_unused
from jaxseg.training.trainer import DivergedError
from jaxseg.workflows.comparison_grid import read_grid


def compare(
    config: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path,
    epochs: int | None = None,
    models: Sequence[str] = (),
) -> Path:
    """Train every run of a config into `out`, and return the path of table.md.

    Calling it again continues where it stopped. `epochs` overrides the config's; `models` picks some of its.
    Processes that are given the same `out` share the runs among them, and each ends with the whole table.
    """
    overrides = {"data": data and str(data), "epochs": epochs}
    grid = read_grid(Path(config), {name: value for name, value in overrides.items() if value is not None})
    offered = [str(planned.settings.model) for planned in grid.values()]
    for model in set(models) - set(offered):
        raise unknown("model of this config", model, dict.fromkeys(offered))
    if len({preset(model).spec.task for model in offered}) > 1:
        raise JaxsegError(f"{config} mixes models of different tasks, which no one table can compare.")
    grid = {name: planned for name, planned in grid.items() if planned.settings.model in (models or offered)}

    folder = Path(out)
    if not any(folder.glob(f"*/{CONFIG}")) or Run(folder).started:  # not a comparison that is being continued
        require_unused(folder, ("table.md", "table.csv", "differences.csv"))
    results, left_out = {}, {}
    with closing(_claimed(folder, grid)) as names:  # so that an error frees the run at once
        for name in names:
            say(f"\nRun {list(grid).index(name) + 1} of {len(grid)}: {name}")
            label, settings = grid[name]
            try:
                run = train(replace(settings, out=folder / name, resume=Run(folder / name).started))
                results[name] = _result(run, label)
            except DivergedError as error:
                left_out[name] = f"{name} is left out. {error}"
                say(left_out[name])
            except KeyboardInterrupt:
                raise KeyboardInterrupt("Run the same command again to continue.") from None
    notes = [left_out[name] for name in grid if name in left_out]
    if any(settings.data is None for _, settings in grid.values()):
        notes.append("The data are synthetic phantoms.")
    with FileLock(folder / ".table.lock"):
        write_comparison(folder, [results[name] for name in grid if name in results], notes)
    say(f"\nReport: {folder / 'report.html'}")
    return folder / "table.md"


def _claimed(folder: Path, names: Iterable[str]) -> Generator[str, None, None]:
    """Each name, while this process alone holds it. Those that another holds come last, once it lets go."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = {}
    for name in names:
        lock = FileLock(folder / f".{name}.lock")
        try:
            claim = lock.acquire(blocking=False)
        except Timeout:
            taken[name] = lock
            continue
        with claim:
            yield name
    for name, lock in taken.items():
        say(f"\nWaiting for the process that has {name}.")
        with lock:
            yield name


def _result(run: Run, label: str) -> RunResult:
    config, metrics = run.config, run.metrics
    assert config.learning_rate is not None
    if not (part := next((part for part in ("test", "val") if part in metrics), None)):
        raise JaxsegError(
            f"{run.folder} held no patient out, so it has no score to compare. Give a split in a manifest."
        )
    return RunResult(
        name=run.folder.name,
        model=label,
        learning_rate=config.learning_rate,
        seed=config.seed,
        classes=config.classes,
        parameters=metrics["parameters"],
        trainable=metrics["trainable"],
        history=run.history,
        metrics=metrics,
        slice_rows=read_csv(run.folder / "scores" / f"{part}_images.csv"),
    )
