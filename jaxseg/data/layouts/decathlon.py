"""What the dataset.json of a Decathlon or nnU-Net folder adds to its files."""

import json
from dataclasses import replace
from pathlib import Path

from jaxseg.data.listing import Listing
from jaxseg.errors import JaxsegError


def describe(listing: Listing, path: Path) -> Listing:
    """Add the names of the labels, the ignore label and whether the images are CT."""
    try:
        description = json.loads(path.read_text(encoding="utf-8-sig"))
        names = _label_names(description.get("labels", {}))
        channels = description.get("channel_names") or description.get("modality") or {}
        is_ct = {str(name).upper() for name in channels.values()} == {"CT"}
    except (OSError, ValueError, AttributeError) as error:
        raise JaxsegError(f"{path} is not a valid description ({error}). Correct or remove it.") from error
    ignore = next((value for value, name in names.items() if name == "ignore"), None)
    return replace(listing, label_names=names, ignore_label=ignore, modality="CT" if is_ct else None)


def _label_names(labels: dict) -> dict[int, str]:
    """Decathlon maps values to names and nnU-Net names to values. A region of several values names none.

    >>> _label_names({"1": "liver"}), _label_names({"liver": 1, "whole": [1, 2]})
    ({1: 'liver'}, {1: 'liver'})
    """
    pairs = [(key, value) if key.isdigit() else (value, key) for key, value in labels.items()]
    return {int(value): str(name) for value, name in pairs if str(value).isdigit()}
