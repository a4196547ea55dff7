"""How much of a data set each label covers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jaxseg.data.labels import meanings
from jaxseg.data.labels.scheme import LabelScheme
from jaxseg.data.listing import counted
from jaxseg.data.structures import IGNORED
from jaxseg.data.summary import CaseSummary
from jaxseg.errors import JaxsegError


@dataclass(frozen=True)
class LabelShare:
    name: str
    share: float  # of all pixels, 0 to 1
    cases: int  # that show it
    drawn: int  # cases in which it was annotated, even as absent


def label_shares(labels: LabelScheme, summaries: Iterable[CaseSummary], *, rest: bool = False) -> list[LabelShare]:
    """A share for each label. With `rest`, the background comes first, and ignored pixels last if there are any."""
    masked = [summary for summary in summaries if summary.tally is not None]
    pixels: Counter[int] = Counter()
    cases: Counter[int] = Counter()
    total, ignored = 0, len(labels.names)
    for case in pixels_by_labels(labels, masked):
        shown = {found: (ignored,) if found is None else found or (0,) for found in case}
        for found, count in case.items():
            pixels.update(dict.fromkeys(shown[found], count))
        cases.update(set().union(*shown.values()))
        total += case.total()
    drawn = Counter(n + 1 for one in masked for n in meanings.annotated(labels, one.legend).nonzero()[0].tolist())
    drawn |= {0: len(masked), ignored: len(masked)}
    listed = range(ignored + bool(pixels[ignored])) if rest else labels.foreground
    names = [*labels.names, f"{IGNORED}d" if labels.ignore is None else f"{labels.ignore} ({IGNORED}d)"]
    return [LabelShare(names[n], pixels[n] / max(total, 1), cases[n], drawn[n]) for n in listed]


def pixels_by_labels(labels: LabelScheme, summaries: Sequence[CaseSummary]) -> list[Counter[tuple[int, ...] | None]]:
    """Each case's pixels in each combination of labels. Masks that do not fit are refused in one message."""
    cases, errors = [], []
    for one in summaries:
        counts = one.label_counts
        try:
            found = meanings.of_values(labels, list(counts), one.legend, one.palette, one.mask_name)
        except JaxsegError as error:
            errors.append(error)
            continue
        cases.append(Counter[tuple[int, ...] | None]())
        for value, count in counts.items():
            cases[-1][found[value]] += count
    if errors:
        others = f" The labels of {counted(len(errors) - 1, 'more mask')} do not fit either." if errors[1:] else ""
        raise JaxsegError(f"{errors[0]}{others}")
    return cases
