"""Runs that choose their own settings, keep to a time, or cross-validate."""

import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from PIL import Image

import jaxseg
from jaxseg import Config, JaxsegError
from jaxseg.data.read import read_case
from jaxseg.files import read_csv
from jaxseg.inference import model_file
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.planning import settings as planning
from jaxseg.planning.plan import make_plan
from jaxseg.planning.recipes import resolve
from jaxseg.run_folder import Run
from jaxseg.training import loop
from jaxseg.training.sampler import Sampling
from jaxseg.training.schedule import Length
from jaxseg.training.setup import Adam, TrainingPlan, optimiser
from jaxseg.workflows.prepare import read_data
from tests.tiny import QUICK, patients, save, stack, stacks

RECIPE = {"model": "unet_tiny", "size": 32, "crop": 16, "learning_rate": 2e-2, "augment": 0.5, "warmup": 3}
RECIPE |= {"decay": 0.5, "loss": ["cross_entropy", "dice"], "foreground": 0.7, "per_scan": True, "epoch_steps": 40}
RECIPE |= {"tune": ["flips", "threshold", "largest"]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return stacks(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def run(tiny, data, tmp_path_factory):
    return jaxseg.train(data=data, out=tmp_path_factory.mktemp("run"), steps=130, **RECIPE)


def planned(data, **settings):
    config = resolve(Config(data=data, **{"weights": "none"} | settings))
    dataset = read_data(config)
    return make_plan(config, dataset).config, dataset


def test_the_default_needs_only_data(data, tmp_path, capsys):
    run = jaxseg.train(data=data, out=tmp_path, weights="none", steps=30, size=32, warmup=3, learning_rate=1e-2)
    assert (run.config.model, run.config.flips, run.config.stack_depth) == ("unet_light", ("horizontal",), 16)
    assert "Plan: 30 steps at 32² pixels" in capsys.readouterr().err
    assert run.metrics["test"]["patient_dice"] > 0.6


def test_sided_labels_are_not_flipped_and_the_users_settings_stand(tmp_path):
    config, _ = planned(patients(tmp_path, values=(2, 4)))
    assert (config.flips, config.stack_depth, config.minutes, config.window) == ((), 0, 5, None)
    config, _ = planned(tmp_path, flips=("vertical",), size=64, epochs=2)
    assert (config.flips, config.size, config.crop, config.minutes) == (("vertical",), 64, 64, None)
    assert config.epoch_steps == 50


def test_only_a_short_run_from_pretrained_weights_freezes_stages(data, monkeypatch):
    def chosen(**settings):
        config, _ = planned(data, **settings)
        return config.frozen, config.encoder_rate

    monkeypatch.setattr(planning, "laptop_minutes", lambda config: config.minutes)
    assert chosen(weights="imagenet") == (2, 0.2)
    assert chosen(weights="imagenet", minutes=30) == chosen(weights="imagenet", frozen=0) == (0, 0.2)
    assert chosen() == (0, None)


def test_the_encoder_rate_slows_only_the_encoders_kernels(tiny):
    adam = optimiser(TrainingPlan(Sampling(1), Length(), Adam(1), encoder_rate=0.25), jaxseg.create_model("unet_tiny"))
    ones = {part: {"kernel": np.ones((2, 2)), "bias": np.ones(2)} for part in ("encoder", "decoder")}
    for path, update in flatten_dict(adam.update(ones, adam.init(ones), ones)[0]).items():
        np.testing.assert_allclose(update, -0.25 if (path[0], path[-1]) == ("encoder", "kernel") else -1, 1e-4)


def test_ct_keeps_its_units_and_thin_structures_get_more_pixels(tmp_path):
    for number in range(4):
        image, mask = np.full((400, 400, 2), -1000, np.int16), np.zeros((400, 400, 2), np.uint8)
        image[50:350, 50:350] = 20 + number
        image[60:340, 190:195], mask[60:340, 190:195] = 150, 1
        for name, array in {f"{number}.nii": image, f"{number}_mask.nii": mask}.items():
            nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), tmp_path / name)
    config, dataset = planned(tmp_path)
    assert config.window == (150, 400) and 300 < config.size <= 400
    slices = make_plan(config, dataset).preprocessing.slices(read_case(dataset.records[0]))
    assert (slices.min(), slices.max()) == (0, pytest.approx(0.5))


def test_a_timed_run_saves_steps_that_repeat_it(tiny, data, tmp_path):
    timed = jaxseg.train(data=data, out=tmp_path / "timed", minutes=0.02, **RECIPE | {"tune": []})
    assert len(timed.history) == -(-timed.config.steps // 40) and timed.metrics["training_seconds"] > 0
    again = jaxseg.train(timed.folder / "config.toml", out=tmp_path / "again")
    np.testing.assert_equal(jaxseg.load(again).variables, jaxseg.load(timed).variables)
    assert jaxseg.train(replace(timed.config, steps=None), out=timed.folder, resume=True).metrics == timed.metrics
    with pytest.raises(JaxsegError, match="cannot take new --minutes"):
        jaxseg.train(out=timed.folder, resume=True, minutes=1)


def test_a_stopped_run_ends_as_an_unbroken_one(run, data, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="--resume"):
        patch.setattr(loop, "epoch_line", stop)
        jaxseg.train(data=data, out=tmp_path, steps=130, **RECIPE)
    assert jaxseg.train(out=tmp_path, resume=True).metrics == run.metrics
    assert run.metrics["test"]["patient_dice"] > 0.8 and len(run.history) == 4


def test_patience_stops_a_run_that_no_longer_improves(tiny, data, tmp_path):
    settings = QUICK | {"epochs": 30, "learning_rate": 1e-30, "frozen": "all"}
    history = jaxseg.train(model="unet_tiny", data=data, out=tmp_path, patience=2, **settings).history
    top = max(history, key=lambda row: (row["val_dice"], -row["val_loss"]))
    assert len(history) == top["epoch"] + 2 < 30


@pytest.fixture
def decoyed(tmp_path):
    """New patients, each with a small bright spot that is no lesion."""
    folder = stacks(tmp_path / "decoyed", count=3, seed=50)
    for patient in range(50, 53):
        image = stack(patient)[0]
        image[0, 2:7, 2:7] = image.max()
        save(folder / f"p{patient}/slice_5.png", image[0])
    return folder


def test_predict_gives_the_masks_that_evaluate_scores_and_reports_what_it_removed(run, decoyed, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "run")
    model_file.write(
        copy / model_file.NAME, replace(jaxseg.load(run), postprocessing=PostProcessing((1,), 0.4, (1,), True))
    )
    scored = jaxseg.evaluate(copy, decoyed, split="all")
    rows = jaxseg.predict(copy, decoyed, out=tmp_path / "masks")
    assert sum(row["removed_pixels"] for row in rows) == scored.pop("removed")["pixels"] > 0
    assert jaxseg.score(tmp_path / "masks", decoyed, split="all") == scored

    jaxseg.predict(copy, sorted(map(str, decoyed.glob("p50/*[0-9].png"))), out=tmp_path / "listed")
    for path in (tmp_path / "masks/p50").iterdir():
        assert path.read_bytes() == (tmp_path / "listed" / path.name).read_bytes()
    assert not np.asarray(Image.open(tmp_path / "masks/p50/slice_5.png")).any()
    assert jaxseg.load(copy).predict(decoyed / "p50/slice_5.png").any()


def test_weights_of_a_run_bring_its_model(run, data):
    assert resolve(Config(data=data, weights=run.folder)).model == "unet_tiny"


def test_folds_score_every_patient_once_and_predict_together(tiny, data, tmp_path):
    run = jaxseg.train(data=data, out=tmp_path, folds=2, steps=40, **RECIPE | {"tune": []})
    folds = [Run(tmp_path / f"fold{number}") for number in (1, 2)]
    rows = [row for fold in folds for row in read_csv(fold.folder / "scores/test_patients.csv")]
    assert read_csv(tmp_path / "scores/out_of_fold_patients.csv") == rows
    assert len({row["patient"] for row in rows}) == run.metrics["out_of_fold"]["patients"] == 10

    images = np.random.default_rng(0).random((2, 32, 32, 1), np.float32)
    each = [jaxseg.load(fold).forward(images) for fold in folds]
    np.testing.assert_allclose(jaxseg.load(run).forward(images), np.mean(each, 0), atol=1e-5)
    assert jaxseg.train(out=tmp_path, resume=True).metrics == run.metrics
    with pytest.raises(JaxsegError, match="trained or validated on every case"):
        jaxseg.evaluate(run, data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"minutes": 1, "epochs": 2}, "one of --minutes"),
        ({"minutes": 0}, "--minutes is 0"),
        ({"folds": 11}, "needs 11 patients"),
        ({"fold": 2}, "1 to --folds"),
        ({"model": "dsc", "folds": 2}, "for segmentation"),
        ({"model": "unet_1x4", "crop": 8}, "Add --augment"),
    ],
)
def test_mistakes_are_explained_and_leave_the_folder_free(data, tmp_path, settings, message):
    with pytest.raises(JaxsegError, match=message):
        jaxseg.train(data=data, out=tmp_path, **settings)
    assert not (tmp_path / "config.toml").exists()
