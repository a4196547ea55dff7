"""A data set's labels, or its masks' meaning to a trained model, with notes on whatever was interpreted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from jaxseg.data.label_values import COLOUR, parse_value, value_name
from jaxseg.data.labels import meanings
from jaxseg.data.labels.instances import are_instances
from jaxseg.data.labels.named import fit_named
from jaxseg.data.labels.naming import aliases_for, shared_numbering
from jaxseg.data.labels.numbered import fit_numbered, palettes_differ
from jaxseg.data.labels.scheme import LabelScheme
from jaxseg.data.labels.shares import label_shares
from jaxseg.data.listing import some
from jaxseg.data.structures import is_reserved, name_key
from jaxseg.data.summary import CaseSummary
from jaxseg.errors import JaxsegError, unknown


def fit_labels(
    summaries: Iterable[CaseSummary], ignore: int | None = None, names: Mapping[str, str] | None = None
) -> tuple[LabelScheme, list[str]]:
    """The labels of a whole set, all splits together. `names` are as `parse_names` gives them."""
    masked = [summary for summary in summaries if summary.tally is not None]
    if not any(summary.legend for summary in masked):
        labels, notes = fit_numbered(masked, ignore, names or {})
        return labels, _reading_notes(masked) + notes
    labels, notes = fit_named(masked, ignore, names or {})
    return labels, _reading_notes(masked) + notes + _undrawn_notes(labels, masked)


def match_labels(
    model: LabelScheme, summaries: Iterable[CaseSummary], names: Mapping[str, str] | None = None
) -> tuple[LabelScheme, list[str]]:
    """A trained model's labels, set to read these masks. Those that had no names take the masks' or the user's."""
    masked = [summary for summary in summaries if summary.tally is not None]
    bare = [summary for summary in masked if not summary.legend]
    aliases = aliases_for(masked, names or {})
    labels = _with_names(model, masked, aliases)
    known = {name_key(name) for name in labels.names}
    for name in (names or {}).values():
        if name_key(name) not in known and not is_reserved(name):
            raise unknown("label", name, labels.names[1:])
    labels = replace(
        labels,
        aliases=tuple((dict(labels.aliases) | aliases).items()),
        by_colour=labels.by_colour or max(labels.values) >= COLOUR or palettes_differ(bare),
        instances=labels.instances or (labels.values in ((0, 1), (0, 255)) and are_instances(bare)),
    )
    structures = list(dict.fromkeys(name for one in masked if one.legend for name in one.legend.drawn))
    strange = [name for name in structures if meanings.label_named(labels, name) is None]
    if masked and not any(share.drawn for share in label_shares(labels, masked)):
        raise JaxsegError(
            f"The masks name {some(structures, 6)}, but the model's labels are {some(labels.names[1:], 6)}. "
            f"Say which is which, as in --names '{some(structures[:1])}={labels.names[1]}'."
        )
    notes = [f"Left out because the model has no such label: {some(strange, 6)}."] if strange else []
    return labels, _reading_notes(masked) + notes + _undrawn_notes(labels, masked)


def _with_names(model: LabelScheme, summaries: Sequence[CaseSummary], aliases: Mapping[str, str]) -> LabelScheme:
    titles, numbering = model.names, shared_numbering(summaries)
    drawn = {name for one in summaries if one.legend for name in one.legend.drawn}
    structures = sorted({aliases.get(name, name) for name in drawn if not is_reserved(aliases.get(name, name))})
    for label in meanings.unnamed(model):
        value = model.values[label]
        spellings = ["1", "255"] if model.values in ((0, 1), (0, 255)) else [value_name(value)]
        offered = [aliases[text] for text in spellings if text in aliases]
        if titles[label] not in structures:
            offered += [aliases.get(name, name) for name in numbering.get(value, ()) if len(numbering[value]) == 1]
            offered += structures if len(structures) == len(model.foreground) == 1 else []
        if offered and offered[0] not in titles and not is_reserved(offered[0]) and parse_value(offered[0]) is None:
            titles[label] = offered[0]
        elif drawn and not numbering and titles[label] not in structures and not offered:
            raise JaxsegError(
                f"The masks name their labels ({some(structures, 6)}), but the model has only numbers. "
                f"Say which is which, as in --names '{value_name(value)}={some(structures[:1])}'."
            )
    if titles == model.names:
        return model
    renamed = dict(zip(model.names, titles, strict=True))
    return replace(
        model, titles=tuple(titles), aliases=tuple((old, renamed.get(new, new)) for old, new in model.aliases)
    )


def _reading_notes(summaries: Sequence[CaseSummary]) -> list[str]:
    cases = defaultdict(list)
    for summary in summaries:
        for note in summary.notes:
            cases[note].append(summary.name)
    return [f"{note}: {some(names)}." for note, names in cases.items()]


def _undrawn_notes(labels: LabelScheme, summaries: Sequence[CaseSummary]) -> list[str]:
    shares = [share for share in label_shares(labels, summaries) if share.drawn < len(summaries)]
    missing = [f"{share.name} in {len(summaries) - share.drawn} of {len(summaries)} cases" for share in shares]
    note = (
        f"A label neither trains nor scores where it was not drawn: {some(missing, 6)}. "
        "An empty mask or segment says that it is absent."
    )
    return [note] if missing else []
