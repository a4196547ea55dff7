"""A CT with a faint ball in a dense shell, trained with no choice of model."""

import numpy as np
import pytest
import SimpleITK as sitk

import jaxseg
from jaxseg.training import loop
from tests.data.scan_files import volume
from tests.exporters import standalone
from tests.exporters.exported import exported
from tests.tiny import patients

SHAPE, SPACING = np.array([24, 32, 32]), np.array([2.0, 1.5, 1.5])
SETTINGS = {"steps": 150, "crop": 16, "width": 8, "warmup": 5}


def phantom(seed, shape=SHAPE, spacing=SPACING):
    """The same anatomy for a seed, on any grid."""
    rng = np.random.default_rng(seed)
    places = (np.moveaxis(np.indices(shape), 0, -1) + 0.5 - np.divide(shape, 2)) * spacing
    ball, bone = (np.linalg.norm(places - rng.uniform(-2, 2, 3) - [0, 0, side], axis=-1) < 8 for side in (-10, 10))
    body = np.hypot(places[..., 1], places[..., 2]) < 22
    image = np.select([bone, ball, body], [1200, 100, 0], -1000) + rng.normal(0, 15, shape)
    return image.astype(np.int16), np.select([bone, ball], [2, 1]).astype(np.uint8)


def dice(found, truth):
    return min(2 * np.sum((found == n) & (truth == n)) / (np.sum(found == n) + np.sum(truth == n)) for n in (1, 2))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed in range(10):
        for name, array in zip((f"{seed}.nii", f"{seed}_mask.nii"), phantom(seed), strict=True):
            volume(folder / name, array, spacing=SPACING[::-1])
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    """It is stopped after an epoch, and resumed."""

    def stop(*_):
        raise KeyboardInterrupt

    out = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "epoch_line", stop)
        jaxseg.train(data=data, out=out, model="unet_3d", **SETTINGS)
    return jaxseg.train(out=out, resume=True)


@pytest.fixture(scope="module")
def model(run):
    return jaxseg.load(run)


def test_it_learns_both_labels_through_a_window_for_the_faint_one(run, model):
    assert min(scores["patient_dice"] for scores in run.metrics["test"]["per_class"].values()) > 0.85
    assert model.spec.axes == 3 and model.spec.windows and len(run.history) == 3


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((12, 20, 28), SPACING), ((50, 64, 40), SPACING), ((48, 64, 64), SPACING / 2), ((16, 32, 32), (3, 1.5, 1.5))],
    ids=["cropped", "padded", "finer", "thicker slices"],
)
def test_the_mask_does_not_depend_on_the_field_or_the_spacing(model, shape, spacing):
    image, mask = phantom(20, shape, np.array(spacing))
    assert dice(model.predict(image, spacing=tuple(spacing)), mask) > 0.85


def test_a_header_that_lost_its_spacing_is_noticed(run, tmp_path, capsys):
    image, mask = phantom(21)
    jaxseg.predict(run.folder, volume(tmp_path / "scan.nii", image, spacing=(1, 1, 1)), out=tmp_path / "out")
    assert "cannot both be right" in capsys.readouterr().err
    assert dice(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out/scan.nii")), mask) > 0.85


@pytest.mark.parametrize("shape", [(45, 30, 36), (20, 110, 36)], ids=["filled", "in much air"])
def test_onnx_and_its_metadata_give_the_same_probabilities(run, model, shape, tmp_path):
    spacing = (1.4, 1.2, 1.6)
    image, _ = phantom(22, shape, np.array(spacing))
    mask, probabilities = standalone.predict(*exported(run.folder, tmp_path / "m.onnx"), image[..., None], spacing)
    np.testing.assert_allclose(probabilities, model.probabilities(image, spacing=spacing), atol=2e-3)
    assert np.mean(mask != model.predict(image, spacing=spacing)) < 1e-4


def test_pictures_are_refused(model, tmp_path):
    with pytest.raises(jaxseg.JaxsegError, match="one slice, but the model is 3D"):
        model.predict(phantom(0)[0][12])
    with pytest.raises(jaxseg.JaxsegError, match="takes volumes"):
        jaxseg.train(model="unet_3d", data=patients(tmp_path / "data"), out=tmp_path / "run")
