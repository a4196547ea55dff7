"""Everything --data can name. What is not files yet is written to the cache once, then read like the rest."""

from dataclasses import replace
from pathlib import Path

from jaxseg.data.arrays import Arrays
from jaxseg.data.layouts import Globs, list_cases
from jaxseg.data.listing import Listing
from jaxseg.data.sources import cheng, demo, tfds
from jaxseg.errors import JaxsegError

DEMO, CHENG, TFDS_PREFIX = "demo", "brain-tumor-cheng", "tfds:"


def list_source(source: str | Path | Arrays, *, masks: bool | None, globs: Globs = Globs()) -> Listing:
    """The cases of a path or a named source. A folder called demo is given as ./demo."""
    if isinstance(source, Arrays):
        return source.listing(masks=masks)
    source = str(source)
    if source == DEMO:
        path, notes = demo.prepare(), [demo.NOTE]
    elif source == CHENG:
        path, notes = cheng.prepare(), [cheng.CREDIT]
    elif source.startswith(TFDS_PREFIX):
        path, notes = tfds.prepare(source.removeprefix(TFDS_PREFIX))
    else:
        path, notes = Path(source).expanduser(), []
    if not path.exists():
        raise JaxsegError(f"{source} does not exist. Give a folder, a manifest, tfds:NAME, {CHENG} or {DEMO}.")
    listing = list_cases(path, masks=masks, globs=globs)
    return replace(listing, notes=notes + listing.notes)
