"""Predicting cases into a folder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from jaxseg.data.case import Case, Record
from jaxseg.data.layouts.patients import patients_by_folder
from jaxseg.data.layouts.visits import name_by_visit
from jaxseg.data.listing import counted
from jaxseg.data.mask_files import require_format
from jaxseg.data.read import read_case
from jaxseg.data.scans import without_suffix
from jaxseg.errors import JaxsegError
from jaxseg.inference.confidence import Review
from jaxseg.inference.predictor import Row
from jaxseg.reporting.console import tracked
from jaxseg.reporting.review_page import PAGE
from jaxseg.workflows.output_folder import OutputFolder

_MOST_NAMED = 5


@dataclass
class Predicted:
    """What one job did."""

    due: int = 0
    written: list[Record] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # of the predictor's own table
    reviews: dict[str, Review] = field(default_factory=dict)  # by the name of each scan's first case
    problems: list[str] = field(default_factory=list)

    def doubts(self, folder: OutputFolder) -> list[str]:
        """For the console."""
        ranked = sorted(self.reviews.items(), key=lambda one: one[1].confidence)
        if not ranked:
            return []
        warned, page = [(name, review) for name, review in ranked if review.warnings], folder.path / PAGE
        if not warned:
            return [f"No scan raised a warning. The least sure is {ranked[0][0]}; see {page}."]
        lines = [f"  {name} ({one.confidence:.2f}): {' '.join(one.warnings)}" for name, one in warned[:_MOST_NAMED]]
        return [f"Check {len(warned)} of {counted(len(ranked), 'scan')}; see {page} and review.csv.", *lines]


def predict_into(
    folder: OutputFolder,
    records: Sequence[Record],
    job: dict[str, Any],
    *,
    overwrite: bool,
    resume: bool,
    stop: Callable[[], bool] = lambda: False,
) -> Predicted:
    """A bad input is noted, and does not stop the others. `stop` is asked before each case."""
    predictor, done, patients = folder.predictor, Predicted(), _patients(records)

    def cases(due: list[Record]) -> Iterator[Case]:
        for record in tracked("Predicting", due, len(due)):
            if stop():
                return
            try:
                require_format(record, folder.extras.format)
                case = read_case(record)
                predictor.preprocessing.check(case)
            except JaxsegError as error:
                done.problems.append(str(error))
            else:
                done.written.append(record)
                yield case

    with folder.writing(records, job, overwrite=overwrite, resume=resume) as due:
        done.due = len(due)
        for index, result in enumerate(predictor.write(cases(due), folder.path, folder.extras)):
            record = done.written[index]
            done.rows += folder.add(replace(record, patient=patients[record.name]), result.tables)
            done.reviews |= {record.name: result.review} if result.review else {}
    return done


def _patients(records: Sequence[Record]) -> dict[str, str]:
    """As a manifest, a folder or a name says. Otherwise each case is its own."""
    unknown = [record for record in records if not record.patient]
    named = name_by_visit(patients_by_folder(unknown)[0])[0] if unknown else []
    return {record.name: record.patient or without_suffix(record.name) for record in (*records, *named)}
