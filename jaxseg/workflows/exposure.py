"""Which cases of a data set an earlier run has already met."""

from pathlib import Path

from jaxseg.data.partition import GROUP_PREFIX
from jaxseg.data.survey import Survey
from jaxseg.files import read_csv
from jaxseg.tasks.model_file import locate
from jaxseg.workflows.run_folder import SPLIT

_WORST_LAST = ("test", "val", "train")


def parts_in_run(run: str | Path, found: Survey) -> list[str | None] | None:
    """The part that each case, its pixels or its patient had in the run. None if the run's split is lost."""
    split = locate(run).with_name(SPLIT)
    if not split.exists():
        return None
    rows = sorted(read_csv(split), key=lambda row: _WORST_LAST.index(row["split"]))
    same_file = {(row["name"], row["image_digest"]): row["split"] for row in rows}
    same_pixels = {row["image_digest"]: row["split"] for row in rows if row["image_digest"]}
    same_patient = {row["patient"]: row["split"] for row in rows if not row["patient"].startswith(GROUP_PREFIX)}
    # Groups by content are numbered anew for each data set, so a known image speaks for its group.
    known = [same_pixels.get(digest or "") for digest in found.digests]
    for part in _WORST_LAST:
        same_patient |= {
            case.patient or "": part
            for case, seen in zip(found.records, known, strict=True)
            if seen == part and (case.patient or "").startswith(GROUP_PREFIX)
        }
    return [
        same_file.get((case.name, digest or "")) or seen or same_patient.get(case.patient or "")
        for case, digest, seen in zip(found.records, found.digests, known, strict=True)
    ]
