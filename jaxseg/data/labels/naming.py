"""Where names come from besides the masks' own files: the user, and the numbering that a set's files share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from jaxseg.data.label_values import parse_value, value_name
from jaxseg.data.structures import BACKGROUND, CHANNEL, name_key
from jaxseg.data.summary import CaseSummary
from jaxseg.errors import JaxsegError

Names = Iterable[str] | Mapping[int, str] | Mapping[str, str]  # ["1=liver"] or {1: "liver"}
Numbering = dict[int, frozenset[str]]


def parse_names(names: Names) -> dict[str, str]:
    """What `--names` says: the label for a mask's value, colour or structure.

    >>> parse_names(["1=liver", "#FF0000=polyp", "Lung_L=lung"]) == {"1": "liver", "#ff0000": "polyp", "Lung_L": "lung"}
    True
    """
    given = [f"{old}={new}" for old, new in names.items()] if isinstance(names, Mapping) else names
    found: dict[str, str] = {}
    for text in [given] if isinstance(given, str) else given:
        old, _, new = (part.strip() for part in text.partition("="))
        if not old or not name_key(new) or not new.isprintable():
            raise JaxsegError(f"--names has {text!r}. Give a value and a name, as in --names 1=liver 2=tumour.")
        value = parse_value(old)
        if found.setdefault(old if value is None else value_name(value), new) != new:
            raise JaxsegError(f"--names names {old} twice. Give it one name.")
    return found


def shared_numbering(summaries: Sequence[CaseSummary]) -> Numbering:
    """The structures of each value, if the files that name them have values of their own and agree on them."""
    found: Numbering = {}
    for summary in summaries:
        if (legend := summary.legend) is None:
            continue
        if not legend.numbered:
            return {}
        for value in summary.label_counts.keys() & legend.meanings.keys():
            names = legend.meanings[value]
            if set(map(name_key, found.setdefault(value, names))) != set(map(name_key, names)):
                return {}
    return found


def aliases_for(summaries: Sequence[CaseSummary], names: Mapping[str, str]) -> dict[str, str]:
    """The user's names, applied also to the structures that a value or a channel's number stands for."""
    aliases = {channel: names.get(label, label) for channel, label in _channel_labels(summaries).items()}
    for value, structures in shared_numbering(summaries).items():
        if len(structures) == 1 and value_name(value) in names:
            aliases[min(structures)] = names[value_name(value)]
    return aliases | dict(names)


def _channel_labels(summaries: Sequence[CaseSummary]) -> dict[str, str]:
    """Channels are labels 1, 2, ... If every pixel is in one, the largest that overlaps none is the background."""
    pixels: Counter[frozenset[str]] = Counter()
    channels: tuple[str, ...] = ()
    for summary in summaries:
        legend = summary.legend
        if legend and legend.drawn and legend.drawn == tuple(f"{CHANNEL} {n}" for n in range(len(legend.drawn))):
            channels = max(channels, legend.drawn, key=len)
            pixels.update({legend.meanings[value]: count for value, count in summary.label_counts.items()})
    alone = [name for name in channels if not any(name in others and len(others) > 1 for others in pixels)]
    background = None
    if alone and frozenset() not in pixels:
        largest = max(alone, key=lambda name: pixels[frozenset([name])])
        background = largest if 2 * pixels[frozenset([largest])] > pixels.total() else alone[0]
    labels = [name for name in channels if name != background]
    return {name: str(labels.index(name) + 1) if name in labels else BACKGROUND for name in channels}
