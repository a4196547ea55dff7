"""The runs that a comparison's config asks for."""

import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from jaxseg.config import Config, read_toml
from jaxseg.errors import JaxsegError, unknown
from jaxseg.models.catalogue import DEFAULT

_AXES = {"seeds": "seed", "class_sets": "classes", "learning_rates": "learning_rate", "models": "model"}
_SHARED = ("data", "images", "masks", "names", "split_seed", "patient_pattern", "allow_leaks")  # for one split


class Planned(NamedTuple):
    label: str  # the model, and its group's name
    settings: Config


def read_grid(path: Path, overrides: Mapping[str, Any]) -> dict[str, Planned]:
    """Every combination of the listed values, for each [[group]], by the name of its run folder."""
    common = read_toml(path)
    runs: dict[str, Planned] = {}
    groups = common.pop("group", [{}])
    if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
        raise JaxsegError(f"{path}: begin each group with [[group]], in double brackets.")
    for group in groups:
        if shared := [name for name in _SHARED if name in group]:
            raise JaxsegError(f"{path}: {shared[0]} decides the split, so it belongs above the groups.")
        settings = common | group
        label = settings.pop("name", "")
        axes = {single: settings.pop(plural) for plural, single in _AXES.items() if plural in settings}
        if not all(isinstance(values, list) and values for values in axes.values()):
            raise JaxsegError(f"{path}: each of {', '.join(_AXES)} takes a list with at least one value.")
        for name in settings.keys() - vars(Config()).keys():
            raise JaxsegError(f"{path}: {unknown('setting', name, [*vars(Config()), *_AXES, 'name', 'group'])}")
        for values in product(*axes.values()):
            config = Config.from_dict({"model": DEFAULT, **settings, **dict(zip(axes, values, strict=True))}, path)
            config = config.overridden(**overrides)
            if config.folds:
                raise JaxsegError(f"{path}: a comparison takes no folds. Train each with `jaxseg train --folds`.")
            name = _name(config, str(label))
            planned = Planned(f"{config.model} {label}".strip(), config)
            if runs.setdefault(name, planned) != planned:
                raise JaxsegError(f'{path}: two different runs are called {name}. Give their groups a name = "...".')
    return runs


def _name(config: Config, label: str) -> str:
    rate = f"lr{config.learning_rate:g}" if config.learning_rate else ""
    words = [config.model, label, *config.classes, rate, f"seed{config.seed}"]
    return "-".join(re.sub(r"[^\w.-]+", "_", word) for word in words if word)
