"""Have a release write a run folder, and store it with its synthetic data and that release's own answers.

    mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python tests/released/make_runs.py NAME...

The models are the catalogue's and really train, but start with all but four channels of each layer at zero. Those
get no gradient and stay zero, in Adam's moments too, so the folder packs into tens of kB. The report is left out.
An archive stands for what users have on their disks, so it is never made again.
"""

import json
import shutil
import sys
import tarfile
import tempfile
import zlib
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from unittest import mock

import jax
import nibabel
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from PIL import Image
from scipy import ndimage

import jaxseg

LIVE = 4
_LATERAL_WIDTHS = {"head": 32, "up1": 64, "up2": 128}  # of the lateral that comes first in each layer's input
COMMITS = {"0.1.0": "3e3f106", "0.2.1": "3d6ac8f"}


def slices(folder, patient, rng):
    """A scan as numbered pictures, with one lesion. A new patient also has a speck for the clean-up to remove."""
    texture = ndimage.gaussian_filter(rng.normal(size=(4, 40, 40)), (4, 3, 3))
    masks, (top, left) = np.zeros((4, 40, 40), np.uint8), rng.integers(2, 26, 2)
    masks[:, top : top + 12, left : left + 12] = 255
    images = 64 + 8 * np.round(texture / texture.std()) + masks // 2
    if folder.name == "new":
        top, left = (2 if corner > 13 else 30 for corner in (top, left))
        images[:3, top : top + 9, left : left + 9] += 127
    (folder / f"p{patient}").mkdir(parents=True)
    for number, (image, mask) in enumerate(zip(images, masks, strict=True), start=8):
        Image.fromarray(image.astype(np.uint8)).save(folder / f"p{patient}/slice_{number}.png")
        if folder.name != "new":
            Image.fromarray(mask).save(folder / f"p{patient}/slice_{number}_mask.png")


def volumes(folder, patient, rng):
    """NIfTI with two labels, oblong pixels and one axis reversed."""
    mask = np.zeros((24, 28, 2), np.uint8)
    for value, start in ((2, 0), (4, 14)):
        top, left = rng.integers(0, 14), start + rng.integers(0, 4)
        mask[top : top + 10, left : left + 10] = value
    image = (200 * mask.astype(int) + 30 * rng.integers(1, 4, mask.shape)).astype(np.int16)
    for kind, values in {"": image}.items() if folder.name == "new" else {"images": image, "masks": mask}.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(values, np.diag([-1, 0.8, 3, 1])), folder / kind / f"case{patient}.nii")


def classes(folder, patient, rng):
    """A folder of bright pictures and one of dim ones."""
    for name, top in (("bright", 8), ("dim", 4)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        image = 32 * rng.integers(0, top, (8, 8), np.uint8).repeat(4, 0).repeat(4, 1)
        Image.fromarray(image).save(folder / name / f"{name}{patient}.png")


_DEFAULT = {"minutes": 0.3, "size": 48, "crop": 32}
# One batch holds all the training cases, so that no result depends on their order. The epochs are
# chosen so that one more is clearly better or clearly worse, and rounding cannot change which is kept.
_PAPER_A = {"model": "unet_vgg16", "size": 16, "batch_size": 12, "epochs": 29, "learning_rate": 0.02}
_PROBE = {"model": "clf_dsc", "weights": "none", "size": 32, "batch_size": 12, "epochs": 20, "learning_rate": 0.02}
_FOLDS = _PAPER_A | {"model": "unet_1x4", "batch_size": 6, "epochs": 20}
_FOLDS |= {"folds": 2, "per_scan": True, "tune": ("threshold",)}
RUNS = {
    "format_1_unet_vgg16": ("0.1.0", volumes, _PAPER_A),
    "format_1_clf_dsc": ("0.1.0", classes, _PROBE),
    "format_2_default": ("0.2.1", slices, _DEFAULT),
    "format_2_interrupted": ("0.2.1", slices, _DEFAULT),
    "format_2_folds": ("0.2.1", volumes, _FOLDS),
}


def probe(size):
    """A prepared slice: a bright square on ripples."""
    rows, columns = np.mgrid[:size, :size] / size
    square = (abs(rows - 0.4) < 0.2) & (abs(columns - 0.6) < 0.2)
    return np.float32(0.3 + 0.2 * np.sin(9 * rows + 17 * columns**2) + 0.5 * square)[None, ..., None]


def sample(outputs):
    return np.ravel(outputs)[:: 1 + 2 * (np.size(outputs) // 400)].tolist()


def has_tracer(kernel):
    return kernel.ndim == 4 and min(kernel.shape[2:]) > LIVE


def tracers(run):
    """The last weight of each wide kernel. It joins two dead channels, so only stored moments can move it."""
    params = flatten_dict(jaxseg.load(run).variables, sep="/")
    return {name: float(value[-1, -1, -1, -1]) for name, value in params.items() if has_tracer(value)}


def narrow_start(architecture, given, seed):
    """Stands in for the release's first weights: near the identity on the live channels, and zero elsewhere."""
    model, rng = architecture.build(), np.random.default_rng(seed)
    variables = flatten_dict(jax.device_get(jax.jit(model.init)(jax.random.key(seed), architecture.blank)))
    kernels = [path for path, value in variables.items() if value.ndim == 4]
    for path in kernels:
        height, width, inputs, outputs = variables[path].shape
        starts = [0, outputs] if inputs == 3 * outputs else [0]  # a plain U-Net's skip, and the map from below
        if architecture.name == "unet_vgg16" and path[-2] in _LATERAL_WIDTHS:
            starts = [0, _LATERAL_WIDTHS[path[-2]]]
        live = [start + index for start in starts for index in range(min(LIVE, inputs))]
        kernel, kept = np.zeros_like(variables[path]), min(LIVE, outputs)
        noise = rng.normal(0, 0.5 / np.sqrt(height * width * len(live)), (height, width, len(live), kept))
        noise[height // 2, width // 2] += np.eye(len(live), kept) * (path[-2] != "head")
        kernel[:, :, live, :kept] = np.round(64 * noise) / 64
        variables[path] = kernel
    return unflatten_dict(variables)


def planting_tracers(save):
    """`checkpoints.save`, with moments for the tracers: other ones in each layer."""

    def planted(folder, state, history):
        def plant(path, moment):
            if has_tracer(moment):
                moment = np.array(moment)
                moment[-1, -1, -1, -1] = 0.01 + zlib.crc32(jax.tree_util.keystr(path).encode()) % 90 / 1000
            return moment

        save(folder, state._replace(optimiser=jax.tree.map_with_path(plant, state.optimiser)), history)

    return planted


def train(name, folder, settings):
    from jaxseg.training import checkpoints
    from jaxseg.workflows import fit

    def stopping_after_epoch_3(run, state, history, best, save=fit.save_epoch):
        save(run, state, history, best)
        if len(history) == 3:
            raise KeyboardInterrupt

    with ExitStack() as patches, suppress(KeyboardInterrupt):
        patch = patches.enter_context
        patch(mock.patch("jaxseg.workflows.prepare.complete", narrow_start))
        patch(mock.patch.object(checkpoints, "save", planting_tracers(checkpoints.save)))
        if "minutes" in settings:  # a clock that gives the same steps on any machine
            schedule = fit.Schedule
            patch(mock.patch.object(fit, "Schedule", lambda *given: schedule(*given, count(step=0.113).__next__)))
        if "folds" in settings:  # so that the stored threshold is not the default
            patch(mock.patch("jaxseg.workflows.finish.THRESHOLDS", (0.4,)))
        if name.endswith("interrupted"):
            patch(mock.patch.object(fit, "save_epoch", stopping_after_epoch_3))
        jaxseg.train(data=folder / "data", out=folder / "run", **settings)


def answers(folder, settings):
    """What this release makes of its own run."""
    run, resumed = folder / "run", shutil.copytree(folder / "run", folder / "resumed")
    longer = {"epochs": settings["epochs"] + 1} if "epochs" in settings else {}
    history = jaxseg.train(resume=True, out=resumed, **longer).history
    scores = jaxseg.evaluate(run, folder / "data", split="all" if "folds" in settings else None)
    # Without augmentation, a release's next step can be repeated exactly.
    losses = {key: history[-1][key] for key in ("train_loss", "val_loss") if history and longer}
    found = {
        "rows": jaxseg.predict(run, folder / "new", out=folder / "predicted"),
        "scores": {key: value for key, value in scores.items() if isinstance(value, int | float)},
        "outputs": sample(jaxseg.load(run).forward(probe(settings["size"]))),
        "longer": longer,
        "resumed": {"epochs": len(history), "losses": losses, "tracers": tracers(resumed)},
    }
    assert tracers(resumed) != tracers(run) or not longer or "clf" in settings["model"], "The last epoch is not kept."
    shutil.rmtree(resumed)
    return found


def without_report(member):
    member.uname = member.gname = ""
    return None if Path(member.name).name in ("report.html", "figures") else member


def make(name):
    version, write_patient, settings = RUNS[name]
    if jaxseg.__version__ != version:
        sys.exit(f"{name} needs commit {COMMITS[version]} on PYTHONPATH.")
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        for patient in range(9):
            write_patient(folder / ("data" if patient < 8 else "new"), patient, rng)
        train(name, folder, settings)
        (folder / "answers.json").write_text(json.dumps({"folder": scratch, **answers(folder, settings)}))
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz") as archive:
            archive.add(folder, ".", filter=without_report)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        make(name)
