"""The measured parts of the data benchmark. Each runs in a fresh process, through `isolated`."""

import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from bench.harness import BenchError
from bench.workers.protocol import peak_bytes
from jaxseg.commands.check import check
from jaxseg.data.case import Record
from jaxseg.data.dataset import open_dataset
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import fit_preprocessing
from jaxseg.data.read import read_case
from jaxseg.errors import JaxsegError
from jaxseg.training.sampler import Sampler, Sampling
from jaxseg.training.store import SliceStore

Figures = dict[str, Any]


def isolated(probe: Callable[..., Figures], *arguments: object, cap: int | None = None) -> Figures:
    """A probe's figures, with its process's `seconds` and `peak_bytes`. `cap` limits the address space."""
    start = perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = pool.submit(_run, probe, arguments, cap).result()
    return figures | {"seconds": perf_counter() - start}


def _run(probe: Callable[..., Figures], arguments: tuple[object, ...], cap: int | None) -> Figures:
    if cap:
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    return probe(*arguments) | {"peak_bytes": peak_bytes()}


def checking(source: Path, sheet: Path, mask: Path | None = None) -> Figures:
    """Check a set, or one image with its mask, and draw the contact sheet."""
    if problems := check(source, out=sheet, mask=mask).problems:
        raise BenchError("\n".join([f"{source} does not pass the check:", *problems]))
    return {}


def preparing(manifest: Path, size: int, batch: int) -> Figures:
    """Read and prepare every slice as training does, then draw one shuffled epoch of the training part."""
    start = perf_counter()
    data = open_dataset(str(manifest), masks=True)
    training = np.array([record.split == "train" for record in data.records])
    preprocessing = fit_preprocessing([data.summaries[i] for i in np.flatnonzero(training)], Grid.fixed(size))
    with SliceStore.build(data.records, preprocessing, data.labels) as store:
        prepared, rng = perf_counter(), np.random.default_rng(0)
        sampler = Sampler(store, preprocessing.grid, Sampling(batch), np.zeros(len(training)))
        order = rng.permutation(sampler.windows[training[sampler.windows[:, 0]]])
        for first in range(0, len(order), batch):
            sampler.read(order[first : first + batch], training=True)
        return {
            "slices": len(sampler.windows),
            "training_slices": len(order),
            "prepare_seconds": prepared - start,
            "draw_seconds": perf_counter() - prepared,
        }


def refusing(path: Path) -> Figures:
    try:
        read_case(Record(path.name, (path,)))
    except JaxsegError as error:
        if "past the limit" in str(error):
            return {}
        raise BenchError(f"{path.name} is refused, but not for its size: {error}") from error
    raise BenchError(f"{path.name} is not refused.")
