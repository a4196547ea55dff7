"""Each command's flags, and the function it calls. Nothing heavy is imported until one runs."""

import json
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from tyro.conf import Positional, Suppress

import jaxseg
from jaxseg.config import Config, DataOptions, SplitOptions
from jaxseg.errors import JaxsegError
from jaxseg.files import new_path
from jaxseg.model_counts import stored_counts


@dataclass(frozen=True, kw_only=True)
class Train(Config):
    """Train a model, score it and write a report. A setting left at None comes from the model's recipe."""

    config: Path | None = None
    """A TOML file of these settings, such as a run's config.toml. Flags override it."""
    own: Suppress[Any] = None

    def __call__(self) -> None:
        jaxseg.train(self.config, **{field.name: getattr(self, field.name) for field in fields(Config)})


@dataclass(frozen=True, kw_only=True)
class Predict:
    """Write a result for each input, on the input's own grid."""

    run: Positional[Path]
    """A run folder, or its model.safetensors."""
    inputs: Positional[tuple[Path, ...]]
    """Images, volumes, DICOM series, folders or manifests."""
    out: Path
    """The folder for the results."""
    format: Literal["same", "seg", "rtstruct"] = "same"
    """For DICOM, seg and rtstruct write objects that a viewer opens. They carry the patient's identifiers."""
    overlays: bool = False
    """Also draw each mask on its image."""
    probabilities: bool = False
    """Also write each class's probability."""
    objects: bool = False
    """Also list each connected piece of each label, in objects.csv."""
    overwrite: bool = False
    """Replace earlier results in --out."""
    resume: bool = False
    """Continue an interrupted prediction into --out."""
    no_clean_up: bool = False
    """Keep the small and doubtful pieces that the model would remove."""
    pixel_size: float | None = None
    """Millimetres per pixel, for pictures and for scans whose header gives no spacing or 1 x 1 x 1."""
    scale: Literal["pixel", "field"] | None = None
    """For scans without a spacing: they have the training scans' pixel size, or their field of view."""

    def __call__(self) -> None:
        jaxseg.predict(**vars(self))


@dataclass(frozen=True, kw_only=True)
class _Scoring(DataOptions):
    data: str
    """A folder, a manifest, tfds:NAME or brain-tumor-cheng."""
    split: Literal["train", "val", "test", "all"] | None = None
    """Score this part, even cases that a run trained on."""
    out: Path | None = None
    """A folder for the tables and a report."""
    tolerance: float | None = None
    """Of surface Dice. By default the run's, or 2."""


@dataclass(frozen=True, kw_only=True)
class Evaluate(_Scoring):
    """Score a run on the test split, or on all cases that it has not met. Prints JSON."""

    run: Positional[Path]
    """A run folder."""
    scale: Literal["pixel", "field"] | None = None
    """As for predict."""

    def __call__(self) -> None:
        _print_json(jaxseg.evaluate(**vars(self)))


@dataclass(frozen=True, kw_only=True)
class Score(_Scoring):
    """Score masks that another tool made. Prints JSON."""

    predictions: Positional[Path]
    """A folder of masks, named as their images."""

    def __call__(self) -> None:
        flags = dict(vars(self))
        _print_json(jaxseg.score(flags.pop("predictions"), true_masks=flags.pop("masks"), **flags))


@dataclass(frozen=True, kw_only=True)
class Check(SplitOptions):
    """Say what a data set holds and what is wrong with it, and draw a contact sheet."""

    source: Positional[str]
    """A folder, a manifest, tfds:NAME, brain-tumor-cheng, or one scan."""
    mask: Path | None = None
    """The mask of that one scan."""
    out: Path | None = None
    """The contact sheet's PNG file or folder. By default, a new file under runs/."""
    manifest: Path | None = None
    """Write the cases that were found to this new CSV file, to edit and to train from."""
    json: bool = False
    """Print JSON instead of text, and draw no sheet without --out."""

    def __call__(self) -> None:
        flags = vars(replace(self, out=self.out or (None if self.json else new_path("check").with_suffix(".png"))))
        try:
            result = jaxseg.check(**{name: value for name, value in flags.items() if name != "json"})
        except JaxsegError as error:
            if self.json:  # a script gets JSON whatever goes wrong
                nothing = {"cases": 0, "patients": 0, "channels": 0, "labels": [], "unlabelled": 0}
                _print_json(nothing | {"problems": [str(error)]})
            raise
        print(json.dumps(result.summary, indent=2) if self.json else result.text)
        if result.problems:
            raise JaxsegError(f"{self.source} has {len(result.problems)} problem(s), listed above.")


@dataclass(frozen=True, kw_only=True)
class Compare:
    """Train a config's models, rates and seeds on one split. Run it again to continue."""

    config: Path
    """A TOML file: training settings, and lists of models, learning_rates, seeds or class_sets."""
    data: str | None = None
    """As for train."""
    out: Path
    """The folder for the runs, the table and the report."""
    epochs: int | None = None
    """Overrides the config's."""
    models: tuple[str, ...] = ()
    """Run only these of the config's models."""

    def __call__(self) -> None:
        print(jaxseg.compare(**vars(self)).read_text(encoding="utf-8"))


@dataclass(frozen=True, kw_only=True)
class Embed:
    """Write each image's fused features, and draw their density for each class."""

    run: Positional[Path]
    """A run of an autoencoder or a classifier."""
    data: str
    """As for train."""
    out: Path
    """The folder for the features and the report."""
    classes: tuple[str, ...] = ()
    """Use only the images of these classes."""

    def __call__(self) -> None:
        jaxseg.embed(**vars(self))


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write a model for other runtimes, with a JSON file that says how to use it."""

    run: Positional[Path]
    """A run folder, or its model.safetensors."""
    format: Literal["onnx", "stablehlo"] | None = None
    """By default, what the suffix of --out says."""
    out: Path
    """The file for the model. FILE.json is written beside it."""
    overwrite: bool = False
    """Replace those two files."""

    def __call__(self) -> None:
        jaxseg.export(**vars(self))


@dataclass(frozen=True, kw_only=True)
class Models:
    """List the named models."""

    json: bool = False
    """Print JSON instead of a table."""

    def __call__(self) -> None:
        # Only a program that has imported the models can have registered more.
        rows = jaxseg.list_models() if "jaxseg.models" in sys.modules else stored_counts()
        if self.json:
            return _print_json(rows)
        print(f"{'name':24}{'task':16}{'parameters':>12}{'trainable':>12}")
        for row in rows:
            print("{name:24}{task:16}{parameters:12,}{trainable:12,}".format(**row))


COMMANDS = {
    command.__name__.lower(): command
    for command in (Train, Predict, Evaluate, Score, Check, Compare, Embed, Export, Models)
}


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
