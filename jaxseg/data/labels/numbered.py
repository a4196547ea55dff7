"""The labels of a set whose masks hold only numbers or colours."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from jaxseg.data.label_values import COLOUR, HALF, some_values, value_name
from jaxseg.data.labels.instances import are_instances
from jaxseg.data.labels.scheme import IGNORE, LabelScheme
from jaxseg.data.listing import some
from jaxseg.data.structures import BACKGROUND, IGNORED, is_reserved, name_key
from jaxseg.data.summary import FLAT_SHARE, CaseSummary
from jaxseg.errors import JaxsegError

_LEAST_BACKGROUND = 0.25  # binary masks with less may be inverted, as by a palette that starts with white
_JPEG_DRIFT = 4  # how far JPEG moves flat black or white
_SURROUNDING = 0.95  # a background has this share of the pictures' edges


def fit_numbered(
    summaries: Sequence[CaseSummary], ignore: int | None, names: Mapping[str, str]
) -> tuple[LabelScheme, list[str]]:
    if not set(names) - {"0", "1"} and are_instances(summaries):
        note = (
            "Each object in the masks has a number of its own, so all are read as one label. "
            "If the numbers are labels, name them with --names."
        )
        return _named(LabelScheme((0, 1), ignore, instances=True), names, [note])
    by_colour = palettes_differ(summaries)
    labels, notes = _from_values(summaries, ignore, by_colour, names)
    notes += ["The masks' palettes differ, so they are read by colour and not by index."] * by_colour
    return _named(replace(labels, by_colour=by_colour), names, notes)


def palettes_differ(summaries: Sequence[CaseSummary]) -> bool:
    """Whether an index has several colours in the set, or its colour is also in masks without a palette."""
    shown = {pair for summary in summaries for pair in (summary.palette or {}).items()}
    plain = {value for summary in summaries if not summary.palette for value in summary.label_counts}
    return len(shown) > len(dict(shown)) or any(colour in plain - {0, index} for index, colour in shown)


def _from_values(
    summaries: Sequence[CaseSummary], ignore: int | None, by_colour: bool, names: Mapping[str, str]
) -> tuple[LabelScheme, list[str]]:
    pixels, flat, edge = Counter[int](), Counter[int](), Counter[int]()
    examples: dict[frozenset[int], str] = {}  # a case for each combination of values
    for summary in summaries:
        colours = summary.palette if by_colour and summary.palette else {}
        tally = [] if summary.tally is None else summary.tally.tolist()
        rows = [(colours.get(value, value), *counts) for value, *counts in tally if value != ignore]
        for value, *counts in rows:
            for total, count in zip((pixels, flat, edge), counts, strict=True):
                total[value] += count
        if len(rows) <= 2 * _JPEG_DRIFT:
            examples.setdefault(frozenset(row[0] for row in rows), summary.name)
    values = sorted(pixels)
    if len(values) < 2:
        found = f"only the value {some_values(values)}" if values else "no value"
        besides = "" if ignore is None else f" besides the ignore label {ignore}"
        raise JaxsegError(f"The masks have no foreground: they hold {found}{besides}. Check the mask files.")

    solid = [value for value in values if flat[value] >= FLAT_SHARE * pixels[value]]
    if _is_blurred(values, solid):
        _require_binary(values, solid, examples)
        note = f"The masks have a grey fringe ({len(values)} values). They are read as binary, cut at {HALF}."
        return LabelScheme((0, 255), ignore, fringe=True), [note]
    if len(values) > IGNORE:
        raise JaxsegError(f"The masks have {len(values)} labels, past the limit of {IGNORE}. Merge some.")
    if values == [0, 1, 255] and not any({1, 255} <= found for found in examples):
        return LabelScheme((0, 255), ignore), ["Some masks mark foreground as 1 and some as 255: one class."]
    chosen = [value for value in values if name_key(names.get(value_name(value), "")) == BACKGROUND]
    background, notes = _background(pixels, edge)
    if chosen and (chosen[0] == 0 or "0" in names or 0 not in values):  # any other value joins the background
        background, notes = chosen[0], []
    if background != 255 and "255" not in names and len(values) > 2 and values[-1] == 255 and values[-2] < len(values):
        notes.append("The value 255 is a class of its own. If it means 'unlabelled', set it as the ignore label.")
    return LabelScheme((background, *(value for value in values if value != background)), ignore), notes


def _background(pixels: Counter[int], edge: Counter[int]) -> tuple[int, list[str]]:
    values, commonest = sorted(pixels), pixels.most_common(1)[0][0]
    if 0 not in pixels:
        return commonest, [f"No mask has a 0, so the commonest value, {value_name(commonest)}, is the background."]
    surrounds = commonest != 0 and edge[commonest] >= _SURROUNDING * edge.total()
    if surrounds and commonest == 255 and values[-2] >= len(values):  # after 0, 1, 2 it more often means unlabelled
        return 255, ["White surrounds everything in the masks, so it is the background, and 0 is a label."]
    share = pixels[0] / pixels.total()
    if surrounds or (len(values) == 2 and share < _LEAST_BACKGROUND):
        remedy = f"--names {value_name(commonest)}={BACKGROUND} 0=NAME"
        return 0, [f"The background, 0, is only {share:.0%} of the masks. If they are inverted, give {remedy}."]
    return 0, []


def _named(labels: LabelScheme, names: Mapping[str, str], notes: list[str]) -> tuple[LabelScheme, list[str]]:
    """Values that are given one name become one label."""
    if not names:
        return labels, notes
    texts = list(map(value_name, labels.values))
    if labels.values in ((0, 1), (0, 255)):  # either number names the foreground of binary masks
        names = {texts[1] if old in ("1", "255") else old: new for old, new in names.items()}
    titles = [names.get(text, default) for text, default in zip(texts, labels.names, strict=True)]
    first = {BACKGROUND: 0, IGNORED: 0}
    kept = [
        index for index, title in enumerate(titles) if first.setdefault(name_key(title), index) == index or not index
    ]
    if len(kept) < 2:
        raise JaxsegError("--names leaves no label but the background. Name at least one.")
    if absent := [old for old, new in names.items() if old not in texts and not is_reserved(new)]:
        notes = [*notes, f"Left out because no mask shows them: the labels {some([names[old] for old in absent], 6)}."]
    aliases = tuple((texts[index], titles[index]) for index in range(len(texts)) if index not in kept)
    values = tuple(labels.values[index] for index in kept)
    return replace(labels, values=values, titles=tuple(titles[index] for index in kept), aliases=aliases), notes


def _is_blurred(values: list[int], solid: list[int]) -> bool:
    """Whether most values form only thin lines. Among small label numbers, it takes many to mean that."""
    thin = [value for value in values if value not in solid]
    if solid == [0, 255] and 0 < len(thin) <= 2 and all(_JPEG_DRIFT < value < 255 for value in thin):
        raise JaxsegError(
            f"The masks have thin lines of {some_values(thin)} besides 0 and 255, which is ambiguous: a class or a "
            "blurred edge. Number the classes 0, 1, 2, or export the masks without smoothing."
        )
    return bool(solid) and len(thin) > max(len(solid), 2 if values[-1] >= HALF else 12)


def _require_binary(values: list[int], solid: list[int], examples: dict[frozenset[int], str]) -> None:
    """Refuse blurred masks whose meaning a cut at half would change."""
    remedy = "Export the masks as PNG, without smoothing."
    between = [value for value in solid if _JPEG_DRIFT < value < 255 - _JPEG_DRIFT]
    if between or values[0] < 0 or not 255 - _JPEG_DRIFT <= values[-1] <= 255:
        kind = "colours" if values[-1] >= COLOUR else "values"
        raise JaxsegError(
            f"The masks have {len(values)} {kind}: {some_values(solid)} with blurred edges, "
            f"where the class is ambiguous. {remedy}"
        )
    for found, name in examples.items():
        if len(found) > 1 and max(found) <= _JPEG_DRIFT:
            raise JaxsegError(
                f"{name} has labels {some_values(sorted(found))}, but others have a grey fringe. {remedy}"
            )
