"""The settings of a run: declared once, for Python, the command line and TOML files."""

import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, cast, get_args

import msgspec
import tomli_w

from jaxseg.errors import JaxsegError, refuse, unknown

SAVED_AS = "config.toml"
_NOT_SAVED = ("out", "resume", "overwrite", "coordinator", "processes", "process_id")
_LARGEST_SIZE = 4096
LENGTHS = ("epochs", "minutes", "steps")  # the ways to say how long to train


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How a data set is read."""

    images: str | None = None
    """Which files of a folder are the images, such as '*_{t1,flair}.nii.gz'."""
    masks: str | None = None
    """Which files of a folder are the masks, such as '*/1st_manual/*'."""
    names: tuple[str, ...] = ()
    """What the masks' values, colours or structures are called, such as 1=liver 2=tumour."""
    classes: tuple[str, ...] = ()
    """Use only the images of these classes."""
    patient_pattern: str | None = None
    """A regular expression that finds the patient in a file's name."""
    ignore_label: int | None = None
    """A mask value that neither trains nor scores."""
    pixel_size: float | None = None
    """Millimetres per pixel, for pictures and for scans whose header gives no spacing or 1 x 1 x 1."""


@dataclass(frozen=True, kw_only=True)
class SplitOptions(DataOptions):
    """How a data set is read and split."""

    split_seed: int = 0
    """Draws the split, where the data give none."""
    allow_leaks: bool = False
    """Accept a patient or an image in two parts of the split. Scores are then optimistic."""


@dataclass(frozen=True, kw_only=True)
class _Essentials:
    model: str | None = None
    """One of `jaxseg models`. By default unet_light or unet_3d, with settings that suit the data and the time."""
    data: str | Path | None = None
    """A folder, a manifest, tfds:NAME or brain-tumor-cheng. Without it, a demo on synthetic phantoms."""
    out: str | Path | None = None
    """The run folder. By default, a new one under runs/."""
    resume: bool = False
    """Continue the run in --out from its last finished epoch."""
    overwrite: bool = False
    """Replace the run in --out."""
    encoder: str | None = None
    """In place of the model's own, such as resnet50."""
    decoder: str | None = None
    """In place of the model's own: unet, light or lateral."""


@dataclass(frozen=True, kw_only=True)
class Config(SplitOptions, _Essentials):
    """Train a model. A setting left at None comes from the model's recipe."""

    minutes: float | None = None
    """The time from the first step to the last, validation included."""
    epochs: int | None = None
    """Or: how many epochs."""
    steps: int | None = None
    """Or: how many batches. A run with --minutes saves them, and so repeats exactly."""
    folds: int | None = None
    """Cross-validate over this many folds of the patients, and predict with their models together."""
    fold: int | None = None
    """Train only this one of --folds, counted from 1."""
    size: int | None = None
    """How many pixels the network sees across a training scan."""
    batch_size: int | None = None
    """Images in each step."""
    seed: int = 0
    """Draws the first weights and the order of the images."""
    weights: str | Path | None = None
    """Where to start: imagenet, none, an encoder's weights file, or an earlier run."""
    frozen: int | Literal["all"] | None = None
    """How many leading encoder stages do not learn."""
    learning_rate: float | None = None
    """Adam's step size."""
    encoder_rate: float | None = None
    """The share of the learning rate that the encoder's kernels get."""
    muon: bool | None = None
    """Update hidden kernels by Muon instead of Adam, but for those of an encoder that has an --encoder-rate."""
    beta1: float = 0.9
    """Adam's decay of the gradient's mean."""
    beta2: float | None = None
    """Adam's decay of the gradient's square."""
    epsilon: float = 1e-8
    """Adam's guard against division by zero."""
    warmup: int | None = None
    """Steps over which the learning rate rises from 0."""
    decay: float | None = None
    """The last share of the steps, over which the learning rate falls to 0."""
    epoch_steps: int | None = None
    """Steps between validations. Otherwise an epoch is one pass over the training data."""
    patience: int | None = None
    """Stop after this many epochs without a better validation score."""
    loss: tuple[Literal["cross_entropy", "focal", "dice", "image_dice", "tversky"], ...] | None = None
    """The terms of a segmenter's loss."""
    foreground: float | None = None
    """The least share of the slices drawn that hold a label."""
    augment: float | None = None
    """The strength of random affine and intensity changes: 1 is usual, and 0 is none."""
    flips: tuple[Literal["vertical", "horizontal"], ...] | None = None
    """The mirror images that augmentation uses. By default horizontal, unless labels tell left from right."""
    crop: int | None = None
    """With augmentation, train on windows of this side. In 3D they have its cube's voxels, in the scans' shape."""
    width: int | None = None
    """Channels in the first level of unet_3d."""
    tune: tuple[Literal["flips", "threshold", "largest"], ...] | None = None
    """What the validation split may choose: averaging over flips, the threshold, dropping small pieces."""
    per_scan: bool | None = None
    """Scale every channel but CT by the brightness of its scan's tissue."""
    stack_depth: int | None = None
    """The most numbered pictures that may form one scan. With 0, each stands alone."""
    window: tuple[float, float] | None = None
    """A CT window's level and width, such as 40 400."""
    spacing: float | None = None
    """Resample slices to this many millimetres per pixel."""
    patches: bool = False
    """Keep the images' resolution: train on patches of --size, and predict with a sliding window."""
    tolerance: float = 2.0
    """Of surface Dice: millimetres where the spacing is known, otherwise pixels."""
    cache_gb: float | None = None
    """Memory for a frozen encoder's features. By default, half of what is free."""
    coordinator: str | None = None
    """To train in several processes: HOST:PORT of process 0, or auto under Slurm and Open MPI."""
    processes: int | None = None
    """How many processes join --coordinator."""
    process_id: int | None = None
    """Which of them this is, counted from 0."""
    own: tuple[Literal["data", "model", "loss", "optimizer"], ...] | None = None
    """The parts that were given as Python objects. A saved config needs them again."""

    def __post_init__(self) -> None:
        self._convert_types()

        def outside(names: str, low: float, high: float, wording: str) -> list[str]:
            values = {name: getattr(self, name) for name in names.split()}
            return [
                f"{flag(name)} is {value}. Give {wording}."
                for name, value in values.items()
                if value not in (None, "all") and not low <= value < high
            ]

        refuse(
            ["--processes needs --coordinator HOST:PORT."] * bool(self.processes and not self.coordinator)
            + outside("epochs steps epoch_steps patience batch_size crop width processes", 1, math.inf, "1 or more")
            + outside("folds", 2, math.inf, "2 or more")
            + outside("fold", 1, (self.folds or 0) + 1, "1 to --folds")
            + outside("process_id", 0, self.processes or 0, "0 to one less than --processes")
            + outside("decay", 0, math.nextafter(0.9, 1), "0 to 0.9")
            + outside("foreground", 0, math.nextafter(1, 2), "0 to 1")
            + outside("augment", 0, math.nextafter(5, 6), "0 to 5")
            + outside("size", 1, _LARGEST_SIZE + 1, f"1 to {_LARGEST_SIZE}, and --patches for larger images")
            + outside("seed split_seed", 0, 2**32, "a whole number from 0 to 2^32 - 1")
            + outside("frozen warmup stack_depth tolerance cache_gb", 0, math.inf, "0 or more")
            + outside(
                "minutes learning_rate encoder_rate epsilon spacing pixel_size",
                math.ulp(0),
                math.inf,
                "a positive number",
            )
            + outside("beta1 beta2", 0, 1, "at least 0 and less than 1")
            + [f"--window is {self.window}. Give a level and a positive width, such as 40 400."]
            * bool(self.window and not (math.isfinite(sum(self.window)) and self.window[1] > 0))
        )

    def _convert_types(self) -> None:
        """The same check for every source of settings. Lists become tuples, and NumPy's numbers plain ones."""
        problems = []
        for field in fields(Config):
            value, kind = getattr(self, field.name), cast(Any, field.type)
            if field.name == "names" and isinstance(value, Mapping):
                value = [f"{old}={new}" for old, new in value.items()]
            if kind == str | Path | None:
                if isinstance(value, Path):
                    continue
                kind = str | None
            try:
                object.__setattr__(self, field.name, msgspec.convert(_plain(value), kind))
            except msgspec.ValidationError as error:
                problems.append(f"{field.name} = {value!r} is wrong. {_misspelling(field.name, value, kind) or error}")
        refuse(problems)

    @classmethod
    def from_file(cls, path: str | Path) -> "Config":
        """Read a TOML file, such as a run's config.toml."""
        return cls.from_dict(read_toml(Path(path)), path)

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any], source: object) -> "Config":
        known = [field.name for field in fields(cls)]
        refuse(f"{source}: {unknown('setting', name, known)}" for name in settings if name not in known)
        try:
            return cls(**settings)
        except JaxsegError as error:
            raise JaxsegError(f"{source}: {error}") from None

    def overridden(self, **settings: Any) -> "Config":
        """With other settings. A new length of training replaces the old one, however that was given.

        >>> Config(minutes=5, steps=4000).overridden(minutes=9).settings().keys() & LENGTHS
        {'minutes'}
        """
        for name in settings.keys() - vars(self).keys():
            raise unknown("setting", name, vars(self))
        if new := {name: settings[name] for name in LENGTHS if settings.get(name) not in (None, getattr(self, name))}:
            settings |= dict.fromkeys(LENGTHS) | new
        return replace(self, **settings)

    def settings(self) -> dict[str, Any]:
        """What decides the result. Where it goes is left out, so that a saved config can be run again."""
        return {name: value for name, value in asdict(self).items() if value is not None and name not in _NOT_SAVED}

    def to_toml(self) -> str:
        return tomli_w.dumps(msgspec.to_builtins(self.settings(), enc_hook=str))


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _misspelling(name: str, value: Any, kind: Any) -> JaxsegError | None:
    """For a list of names, the first that is not among the choices of `kind`."""

    def choices(kind: Any) -> list[str]:
        return [kind] if isinstance(kind, str) else [word for part in get_args(kind) for word in choices(part)]

    known = choices(kind)
    wrong = [word for word in value if word not in known] if known and isinstance(value, list | tuple) else []
    return unknown(name, str(wrong[0]), known) if wrong else None


def starting_point(file: str | Path | None, out: str | Path | None, resume: bool) -> Config:
    """What further settings override: a config file, or else the config of the run being resumed."""
    if not file and resume and out and (saved := Path(out).expanduser() / SAVED_AS).exists():
        file = saved
    return Config.from_file(file) if file else Config()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise JaxsegError(f"{path} cannot be read as TOML: {error}") from error


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
