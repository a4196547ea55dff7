"""The sizes of the built-in models, stored so that listing them needs neither JAX nor a trace of each."""

from pathlib import Path
from typing import Any

from jaxseg.files import read_csv

TABLE = Path(__file__).with_suffix(".csv")


def stored_counts() -> list[dict[str, Any]]:
    return [row | {key: int(row[key]) for key in ("parameters", "trainable")} for row in read_csv(TABLE)]
