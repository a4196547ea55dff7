"""In a partly labelled data set: masks for the other scans, and which of them to correct next."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from jaxseg.data.case import Record
from jaxseg.data.listing import counted, some
from jaxseg.errors import JaxsegError
from jaxseg.files import read_csv, write_csv
from jaxseg.inference import model_file
from jaxseg.inference.confidence import Review
from jaxseg.inference.predictor import Extras, Predictor
from jaxseg.reporting.console import Remarks, say
from jaxseg.run_folder import LABEL_NEXT, UNLABELLED, Run
from jaxseg.workflows.output_folder import OutputFolder
from jaxseg.workflows.prediction import predict_into

LEFT_ASIDE = "left_aside.csv"
_SUGGESTED = 5
_LEAST_SECONDS = 120


def predict_unlabelled(run: Run, predictor: Predictor, records: Sequence[Record]) -> None:
    """For as long as training took, or two minutes."""
    folder = OutputFolder(run.folder / UNLABELLED, replace(predictor, remark=Remarks()), Extras())
    write_csv(folder.path / LEFT_ASIDE, [{"name": record.name} for record in records])
    if (folder.path / predictor.table).exists():
        return say(
            f"{folder.path} holds masks that you may have corrected, so the unlabelled scans are not predicted anew."
        )
    deadline = time.monotonic() + max(sum(row["seconds"] or 0 for row in run.history), _LEAST_SECONDS)
    records = [replace(record, pixel_size=run.config.pixel_size) for record in records]
    try:
        done = predict_into(
            folder, records, {}, overwrite=False, resume=False, stop=lambda: time.monotonic() > deadline
        )
    except JaxsegError as error:  # the run itself is finished
        return say(f"The unlabelled scans were not predicted. {error}")
    rest = " `jaxseg predict` does the rest." * (len(done.written) + len(done.problems) < len(records))
    say(f"Predicted {len(done.written)} of {counted(len(records), 'unlabelled case')} into {folder.path}.{rest}")
    say(*done.problems[:1])
    if chosen := worth_labelling(done.reviews, _SUGGESTED):
        rows = [{"name": name, "confidence": round(done.reviews[name].confidence, 4)} for name in chosen]
        write_csv(run.folder / LABEL_NEXT, rows)
        say(
            f"Most worth labelling next, being unsure and unlike each other: {some(chosen, _SUGGESTED)}. Correct their "
            f"masks, save them with your others, and train again with --weights {run.folder}."
        )


def worth_labelling(reviews: Mapping[str, Review], count: int) -> list[str]:
    """The least sure scan, and then each time the one whose doubt, times its distance from those chosen, is largest."""
    names, chosen = list(reviews), []
    doubt = np.array([1 - review.confidence for review in reviews.values()]) + 1e-6
    looks, distance = np.array([review.traits.appearance for review in reviews.values()]), np.ones(len(names))
    for _ in range(min(count, len(names))):
        chosen.append(best := int(np.argmax(doubt * distance)))
        from_best = np.linalg.norm(looks - looks[best], axis=1) + 1e-6
        distance, doubt[best] = np.minimum(distance, from_best) if chosen[1:] else from_best, 0
    return [names[index] for index in chosen]


def left_aside(run: str | PathLike[str] | None) -> frozenset[str]:
    """The scans that a run knew to be unlabelled. However few remain, their masks are not missing by mistake."""
    listed = model_file.locate(run).parent / UNLABELLED / LEFT_ASIDE if run else None
    return frozenset(row["name"] for row in read_csv(listed)) if listed and listed.exists() else frozenset()
