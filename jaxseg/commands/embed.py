"""The fused features of every image, and their density."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jax
import numpy as np
from numpy.lib import format as npy

from jaxseg.data.read import read_case
from jaxseg.data.survey import survey
from jaxseg.errors import JaxsegError, refuse
from jaxseg.evaluation.embedding import density_section, project
from jaxseg.files import replacing, write_csv
from jaxseg.inference import model_file
from jaxseg.inference.forward import Forward
from jaxseg.models import Fusion
from jaxseg.reporting.console import say, tracked
from jaxseg.reporting.page import write_report
from jaxseg.run_folder import require_unused


def embed(run: str | Path, data: str | Path, *, out: str | Path, classes: Sequence[str] = ()) -> Path:
    """Write features.npy (a row for each case), points.csv (its name, class and PCA) and a report.

    A volume's features are the mean of its slices'. Returns the path of features.npy.
    """
    predictor, folder = model_file.load(run), Path(out)
    if not isinstance(predictor.model, Fusion):
        raise JaxsegError(f"{predictor.spec.name} has no fused features. Give a run of dsc, dic, ae_* or clf_*.")
    if predictor.members > 1:
        raise JaxsegError(f"{run} is an ensemble. Give one of its folds, such as {Path(run, 'fold1')}.")
    require_unused(folder, ("features.npy", "points.csv"))
    found = survey(str(data), masks=False, classes=classes)
    refuse(found.problems)
    records, features = found.records, partial(predictor.model.apply, method="embed")
    width = jax.eval_shape(features, predictor.variables, np.zeros(predictor.spec.input_shape, np.float32)).shape[1]

    path = folder / "features.npy"
    with replacing(path) as scratch, scratch.open("wb") as file:  # row by row, so memory does not grow
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (len(records), width)})
        cases = map(read_case, tracked("Embedding", records, len(records)))
        for _, slices in predictor.outputs(cases, Forward(features, predictor.variables)):
            file.write(slices.mean(0).astype("<f4").tobytes())

    points, explained = project(np.load(path, mmap_mode="r"))
    labels = [record.label or "all" for record in records]
    write_csv(
        folder / "points.csv",
        (
            {"name": record.name, "class": label, "component_1": first, "component_2": second}
            for record, label, (first, second) in zip(records, labels, points.tolist(), strict=True)
        ),
    )
    title = f"Features of {predictor.spec.name} on {Path(data).name}"
    notes = [f"{len(records):,} images, with {width:,} features each." + " They are synthetic." * found.synthetic]
    say(
        f"Features: {path}",
        f"Report: {write_report(folder, title, [density_section(points, labels, explained)], notes=notes)}",
    )
    return path
