"""Between what a user's masks hold and the labels that a model learns."""

from jaxseg.data.labels.coverage import Coverage
from jaxseg.data.labels.fit import fit_labels, match_labels
from jaxseg.data.labels.naming import Names, parse_names
from jaxseg.data.labels.scheme import IGNORE, LabelScheme
from jaxseg.data.labels.shares import LabelShare, label_shares

__all__ = [
    "IGNORE",
    "Coverage",
    "LabelScheme",
    "LabelShare",
    "Names",
    "fit_labels",
    "label_shares",
    "match_labels",
    "parse_names",
]
