"""Small synthetic cases to score."""

import numpy as np

from jaxseg.data.case import Case, Geometry, Record
from jaxseg.data.labels import LabelScheme


def label_map(*values, ignore=None):
    return LabelScheme(values, ignore)


def square(start, side):
    mask = np.zeros((16, 16), np.uint8)
    mask[start : start + side, start : start + side] = 1
    return mask


def make_case(mask, name="a.png", patient=None, spacing=None):
    mask = mask if mask.ndim == 3 else mask[None]
    pixels = np.zeros((*mask.shape, 1), np.uint8)
    return Case(Record(name, (), patient=patient), pixels, Geometry(mask.shape, spacing), mask)
