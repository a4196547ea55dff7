"""The one exception a user is meant to read, and the wording it shares."""

import difflib
from collections.abc import Iterable
from typing import Any


class JaxsegError(Exception):
    """A problem the user can fix. The command line prints it without a traceback."""


def refuse(problems: Iterable[str]) -> None:
    """Raise one error that lists every problem, if there is any."""
    listed = list(problems)
    if len(listed) == 1:
        raise JaxsegError(listed[0])
    if listed:
        raise JaxsegError("\n  ".join([f"{len(listed)} problems:", *listed]))


def unknown(kind: str, name: str, known: Iterable[str]) -> JaxsegError:
    """The error for a misspelt name.

    >>> unknown("model", "unet_vg16", ["unet_vgg16", "dsc"])
    JaxsegError("Unknown model 'unet_vg16'. Did you mean 'unet_vgg16'?")
    """
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return JaxsegError(f"Unknown {kind} {name!r}. {hint}")


def saying(message: str) -> dict[str, Any]:
    """The options that make a chex assertion raise JaxsegError with this message alone."""
    return {"custom_message": message, "include_default_message": False, "exception_type": JaxsegError}
