"""A trained model's outputs for files and folders."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from jaxseg.config import Config
from jaxseg.data.layouts import find_inputs
from jaxseg.data.mask_files import MaskFormat
from jaxseg.data.scans import natural_key
from jaxseg.errors import JaxsegError, refuse, unknown
from jaxseg.inference import model_file
from jaxseg.inference.predictor import Extras
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.reporting.console import Remarks, say
from jaxseg.run_folder import Run
from jaxseg.workflows.output_folder import OutputFolder
from jaxseg.workflows.prediction import predict_into


def predict(
    run: str | os.PathLike[str],
    inputs: str | Path | Iterable[str | Path],
    *,
    out: str | Path,
    format: MaskFormat = "same",
    overlays: bool = False,
    probabilities: bool = False,
    objects: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    no_clean_up: bool = False,
    pixel_size: float | None = None,
    scale: Literal["pixel", "field"] | None = None,
    model: Any = None,
) -> list[dict[str, Any]]:
    """Write each input's result under `out`, with its stem and sub-folder, and return the table's new rows.

    A bad input does not stop the others: all such are named in one error at the end. `model` is as for `load`.
    """
    paths = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise JaxsegError("jaxseg.predict takes files and folders. For an array, use jaxseg.load(run).predict.")
    if format not in get_args(MaskFormat):
        raise unknown("format", format, get_args(MaskFormat))
    pixel_size = Config(pixel_size=pixel_size).pixel_size
    remarks, extras = Remarks(), Extras(overlays, probabilities, format, objects)
    predictor = replace(model_file.load(run, model=model), remark=remarks)
    if isinstance(predictor, SegmentationPredictor):
        predictor = (predictor.without_clean_up() if no_clean_up else predictor).with_scale(scale)
    elif format != "same" or objects:
        raise JaxsegError(f"--format and --objects are for masks, and {predictor.spec.name} makes none.")
    trained = Run(model_file.locate(run).parent)
    images = trained.config.images if trained.started else None
    listed = find_inputs(paths, predictor.preprocessing.channel_names, images, tell=say)
    records = [replace(record, pixel_size=pixel_size) for record in listed]
    if predictor.preprocessing.stack_depth:  # a shell lists slice 10 before slice 2
        records.sort(key=lambda record: natural_key(record.images[0]))

    folder = OutputFolder(Path(out), predictor, extras)
    job = {"model": model_file.identity(run), "options": [*vars(extras).values(), no_clean_up, pixel_size, scale]}
    done = predict_into(folder, records, job, overwrite=overwrite, resume=resume)
    if done.due < len(records):
        say(f"{len(records) - done.due} of {len(records)} results were there already.")
    if done.written:
        say(f"Wrote {len(done.written)} of {done.due} results to {out}, listed in {predictor.table}.", *remarks.lines())
    if removed := sum(row.get("removed_pixels", 0) for row in done.rows):
        say(f"Clean-up removed {removed:,} pixels in small or doubtful pieces; {predictor.table} says where.")
    say(*done.doubts(folder))
    refuse(done.problems)
    return done.rows
