"""The same scores for masks that another tool made."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxseg.config import Config
from jaxseg.data.case import MaskFile, Record
from jaxseg.data.labels import LabelScheme, Names
from jaxseg.data.layouts import Globs
from jaxseg.data.mask_files import mask_files
from jaxseg.data.masks import with_mask
from jaxseg.data.read import read_case
from jaxseg.data.scans import list_scans, stem
from jaxseg.data.survey import survey
from jaxseg.data.write import output_name
from jaxseg.errors import JaxsegError, refuse
from jaxseg.evaluation.scorers import gathered
from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.reporting.console import say
from jaxseg.run_folder import require_unused
from jaxseg.workflows.scoring import TABLES, Part, choose, deliver, short_name


def score(
    masks: str | Path,
    data: str | Path,
    *,
    split: Part | None = None,
    out: str | Path | None = None,
    tolerance: float | None = None,
    images: str | None = None,
    true_masks: str | None = None,
    names: Names = (),
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
    ignore_label: int | None = None,
    pixel_size: float | None = None,
) -> dict[str, Any]:
    """Score a folder of masks, named as the images or their true masks, on the test split or else all cases."""
    if out:
        require_unused(Path(out), TABLES)
    if not Path(masks).is_dir():
        raise JaxsegError(f"{masks} is not a folder. Give the folder of predicted masks.")
    found = survey(
        str(data),
        masks=True,
        globs=Globs(images, true_masks),
        names=names,
        classes=classes,
        patient_pattern=patient_pattern,
        ignore_label=ignore_label,
        pixel_size=pixel_size,
    )
    refuse(found.problems)
    labels, (records, note) = found.labels, choose(found.records, split)
    assert labels is not None  # masks without labels are among the problems
    files = _files(records, Path(masks), labels)
    say(note)
    tolerance = Config.tolerance if tolerance is None else tolerance
    scores, problems = SegmentationScores(labels, tolerance=tolerance), []
    for record, own in zip(records, files, strict=True):
        case = read_case(record)
        try:
            predicted = labels.coverage(with_mask(case, own))
        except JaxsegError as error:
            problems.append(str(error))
        else:
            scores.add(case, predicted)
    refuse(problems)
    settings = {"masks": masks, "scored on": data, "tolerance": tolerance}
    return deliver(gathered(scores), out, f"{Path(masks).name} on {short_name(data)}", [note, *found.notes], settings)


def _files(records: Sequence[Record], folder: Path, labels: LabelScheme) -> list[list[MaskFile]]:
    """Each case's predicted mask, in a file for each label if `predict` wrote it so."""
    by_label = [[folder / file for file in mask_files(record, labels)] for record in records] if labels.layered else []
    if any(files[0].exists() for files in by_label):
        return [list(map(MaskFile, files, labels.names[1:])) for files in by_label]
    return [[MaskFile(file)] for file in _pair(records, folder)]


def _pair(records: Sequence[Record], folder: Path) -> list[Path]:
    """Each case's predicted mask: of the files with its stem, the one whose sub-folder fits best."""
    by_stem = defaultdict(list)
    for scan in list_scans(folder):
        if scan.path.relative_to(folder).parts[:1] not in (("overlays",), ("probabilities",)):
            by_stem[stem(scan.path).removesuffix(".seg").removesuffix(".rtstruct")].append(scan.path)
    problems = []
    owners: dict[Path, str] = {}
    for record in records:
        name = output_name(record)
        candidates = by_stem[stem(name)] or by_stem[stem(record.masks[0].path).removesuffix(".seg")]
        fits = [len(set(file.relative_to(folder).parts[:-1]) & set(name.parts[:-1])) for file in candidates]
        best = [file for file, fit in zip(candidates, fits, strict=True) if fit == max(fits)]
        if not best:
            problems.append(f"{record.name} has no mask in {folder}. Add {name}, empty if nothing was found.")
        elif len(best) > 1:
            problems.append(f"{record.name} fits both {best[0]} and {best[1]}. Keep one, as {name}.")
        elif owners.setdefault(best[0], record.name) != record.name:
            problems.append(f"{best[0]} fits both {owners[best[0]]} and {record.name}. Add {name}.")
    refuse(problems)
    return list(owners)
