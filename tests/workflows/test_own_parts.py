"""Arrays, modules, losses, optimisers and callbacks that a researcher brings."""

import flax.linen as nn
import jax.numpy as jnp
import nibabel
import numpy as np
import optax
import pytest
import SimpleITK

import jaxseg
from jaxseg import Arrays, Config, JaxsegError
from jaxseg.planning.plan import make_plan
from jaxseg.planning.recipes import resolve
from jaxseg.workflows.prepare import read_data
from tests.tiny import patients, stack

SPACING = (3.0, 0.8, 0.8)


class WithDropout(nn.Module):
    outputs: int = 1

    @nn.compact
    def __call__(self, images, *, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(nn.Conv(4, (3, 3))(images))
        return nn.Conv(self.outputs, (1, 1))(nn.Dropout(0.1, deterministic=not train)(nn.relu(x)))


def batch_dice(logits, targets):
    found = nn.sigmoid(logits[..., 0])
    return 1 - 2 * (found * targets).sum() / (found.sum() + targets.sum() + 1)


def settings():
    images, masks = zip(*map(stack, range(8)), strict=True)
    data = Arrays(np.array(images, np.float32), masks, patients=list("aabbcdef"), spacing=SPACING)
    parts = {"data": data, "model": WithDropout(), "loss": batch_dice, "optimizer": optax.adamw(0.1)}
    return parts | {"size": 32, "steps": 100, "tune": ()}


@pytest.fixture(scope="module")
def rows():
    return []


@pytest.fixture(scope="module")
def run(rows, tmp_path_factory):
    return jaxseg.train(**settings(), callbacks=[rows.append], out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def model(run):
    return jaxseg.load(run, model=WithDropout())


def test_they_train_and_are_scored_and_reported(run, rows):
    assert run.metrics["test"]["patient_dice"] > 0.8 and (run.folder / "report.html").exists()
    assert rows == [pytest.approx(row) for row in run.history] and len(rows) == 2
    assert jaxseg.evaluate(run, settings()["data"], model=WithDropout()) == run.metrics["test"]


def test_a_stopped_run_with_dropout_ends_as_an_unbroken_one_and_can_be_overwritten(model, tmp_path):
    def stop(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="resume=True"):
        jaxseg.train(**settings(), callbacks=[stop], out=tmp_path)
    with pytest.raises(JaxsegError, match="Give optimizer="):
        jaxseg.train(**settings() | {"optimizer": None}, out=tmp_path, resume=True)
    resumed = jaxseg.train(**settings(), out=tmp_path, resume=True)
    np.testing.assert_equal(jaxseg.load(resumed, model=WithDropout()).variables, model.variables)

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(JaxsegError, match="need logits"):
        jaxseg.train(**settings() | {"model": WithDropout(5)}, out=tmp_path, overwrite=True)
    assert len(resumed.history) == 2
    assert len(jaxseg.train(**settings() | {"steps": 3}, out=tmp_path, overwrite=True).history) == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_model_file_holds_no_code(run):
    with pytest.raises(JaxsegError, match=r"model=WithDropout\("):
        jaxseg.load(run)
    with pytest.raises(JaxsegError, match="does not fit this WithDropout"):
        jaxseg.load(run, model=WithDropout(3))


def test_arrays_and_images_give_the_same_mask_on_their_own_grids(model):
    image, truth = (array[:, :, 4:] for array in stack(50))
    mask, probabilities = model.predict(image, spacing=SPACING), model.probabilities(image, spacing=SPACING)
    assert (mask == truth).mean() > 0.99 and probabilities.shape == (*truth.shape, 1)
    assert np.array_equal(probabilities[..., 0] > 0.5, mask > 0)

    itk = SimpleITK.GetImageFromArray(image)
    itk.SetSpacing(SPACING[::-1])
    turned = model.predict(SimpleITK.DICOMOrient(itk, "SRA"))
    assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.DICOMOrient(turned, "LPS")), mask)

    affine = np.diag([-0.8, -0.8, 3, 1])
    answer = model.predict(nibabel.Nifti1Image(image.T, affine))
    np.testing.assert_allclose(answer.affine, affine, atol=1e-6)
    assert np.array_equal(answer.get_fdata().T, mask)


@pytest.mark.parametrize("image", [None, {}, ["a.png"], np.ones(4), np.ones((4, 4), complex), [[1, 2], [3]]])
def test_predict_refuses_what_is_no_scan(model, image):
    with pytest.raises(JaxsegError):
        model.predict(image)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"loss": ["dise"]}, "dice"),
        ({"steps": "many"}, "steps"),
        ({"flips": ["sideways"]}, "sideways"),
        ({"step": 3}, "steps"),
        ({"data": np.ones((3, 8, 8))}, "jaxseg.Arrays"),
        ({"model": WithDropout}, "an instance"),
        ({"optimizer": optax.adam}, "optax.adamw"),
        ({"callbacks": print}, "a list of functions"),
        ({"learning_rate": 0.1}, "no effect"),
        ({"loss": lambda logits, targets: jnp.ones(3)}, "one for each sample"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, mistake, message):
    with pytest.raises(JaxsegError, match=message):
        jaxseg.train(**settings() | mistake, out=tmp_path)
    assert not (tmp_path / "config.toml").exists()


def test_encoders_and_decoders_compose_by_name(tmp_path):
    config = resolve(Config(data=patients(tmp_path), encoder="resnet50", decoder="unet"))
    plan = make_plan(config, read_data(config))
    assert (plan.spec.encoders[0].name, plan.spec.decoder.name, plan.config.minutes) == ("resnet50", "unet", 5)
    with pytest.raises(JaxsegError, match="resnet50"):
        resolve(Config(encoder="resnet5O"))
