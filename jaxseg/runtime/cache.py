"""Where downloads and other things that can be made again are kept."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """The user's cache folder for jaxseg, or $JAXSEG_CACHE. It may not exist yet."""
    return Path(os.environ.get("JAXSEG_CACHE") or platformdirs.user_cache_dir("jaxseg")).expanduser()
