"""The windows through which a network sees CT."""

import numpy as np

from jaxseg.data.dataset import Dataset
from jaxseg.data.preprocessing import Preprocessing, is_ct, widest_case
from jaxseg.models.segmenter import Window
from jaxseg.planning.fingerprint import Fingerprint

_NARROWEST = 400  # Hounsfield units: enough to show what surrounds a uniform organ
_WIDEST_FOR_LABEL = 2.5  # times its own window: in a wider one, a label has too little contrast
_MOST_WINDOWS = 3


def outer_window(dataset: Dataset, found: Fingerprint) -> tuple[float, float] | None:
    """The level and width around all labelled tissue, the same for every scan."""
    channels = range(widest_case(dataset.summaries).channels)
    channel = next((index for index in channels if is_ct(dataset.summaries, index)), None)
    if channel is None or not found.structures:
        return None
    return _around(*np.percentile(found.values(channel), (0.5, 99.5)))


def inner_windows(preprocessing: Preprocessing, found: Fingerprint) -> tuple[Window, ...]:
    """Narrower ones for labels that the outer window shows faintly, such as glands beside a labelled bone."""
    windows: list[Window] = []
    for channel, rule in enumerate(preprocessing.scalings):
        shown = [(rule.low, rule.high)]
        for label in found.structures if rule.kind == "window" else ():
            low, high = np.percentile(found.values(channel, label), (10, 90)).clip(rule.low, rule.high)
            level, width = _around(low, high)
            if len(shown) < _MOST_WINDOWS and not any(
                start <= low and high <= stop and stop - start <= _WIDEST_FOR_LABEL * width for start, stop in shown
            ):
                shown.append((level - width / 2, level + width / 2))
        windows += [Window(channel, *((end - rule.low) / (rule.high - rule.low) for end in ends)) for ends in shown[1:]]
    return tuple(windows)


def _around(low: float, high: float) -> tuple[float, float]:
    return float(round((low + high) / 2, -1)), float(round(max(1.5 * (high - low), _NARROWEST), -1))
