"""Autoencoders and classifiers, through the same loop."""

import numpy as np
import pytest
from PIL import Image

import jaxseg
from jaxseg.data.read import read_case
from jaxseg.files import read_csv
from jaxseg.inference.forward import Forward
from jaxseg.planning.plan import make_plan
from jaxseg.run_folder import Run
from jaxseg.training.setup import OwnParts
from jaxseg.workflows.prepare import read_data, untrained
from tests.tiny import QUICK, patients, two_classes


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return two_classes(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def autoencoder(tiny, data, tmp_path_factory):
    settings = QUICK | {"learning_rate": 1e-3, "epochs": 10}
    return jaxseg.train(model="ae_tiny", data=data, out=tmp_path_factory.mktemp("run"), **settings)


def test_an_autoencoder_beats_the_mean_image(autoencoder, data):
    scores, best = autoencoder.metrics, autoencoder.history[autoencoder.metrics["best_epoch"] - 1]
    assert scores["test"]["mse"] < scores["test"]["mean_image_mse"]
    assert scores["val"]["mse"] == pytest.approx(best["val_loss"], rel=1e-4)
    assert jaxseg.evaluate(autoencoder, data) == scores["test"]


def test_it_starts_as_the_mean_image_and_its_first_dense_units_stay_alive(autoencoder):
    dataset, trained = read_data(autoencoder.config), jaxseg.load(autoencoder)
    images = np.concatenate([trained.preprocessing.slices(read_case(case)) for case in dataset.part("train")])
    first = untrained(make_plan(autoencoder.config, dataset, None), dataset, OwnParts()).forward(images)
    np.testing.assert_allclose(first, np.broadcast_to(images.mean(0).clip(0.01), first.shape), atol=1e-4)
    dense, centre = trained.variables["params"]["head"]["dense1"], trained.variables["batch_stats"]["head"]["centre"]
    features = Forward(trained.embed, trained.variables)(images)
    assert abs(features.mean(0) - centre).mean() < 0.2 * features.mean()
    assert ((features - centre) @ dense["kernel"] + dense["bias"] > 0).any(0).mean() > 0.9


def test_a_run_from_its_weights_starts_with_its_whole_head(autoencoder):
    config, dataset = autoencoder.config.overridden(weights=autoencoder.folder), read_data(autoencoder.config)
    first, trained = untrained(make_plan(config, dataset, None), dataset, OwnParts()), jaxseg.load(autoencoder)
    assert first.spec == trained.spec
    np.testing.assert_equal(first.variables, trained.variables)


def test_it_predicts_a_reconstruction_an_error_map_and_a_score(autoencoder, data, tmp_path):
    name, mse = (read_csv(autoencoder.folder / "scores/test_images.csv")[0][key] for key in ("name", "mse"))
    (row,) = jaxseg.predict(autoencoder, data / name, out=tmp_path)
    assert row["mse"] == pytest.approx(float(mse), rel=1e-4)
    assert Image.open(tmp_path / name).size == Image.open(tmp_path / "errors" / name).size == (32, 16)
    answer = jaxseg.load(autoencoder).predict(data / name)
    np.testing.assert_allclose(255 * answer[..., 0], Image.open(tmp_path / name), atol=0.51)


def test_embed_writes_features_that_tell_the_classes_apart(autoencoder, data, tmp_path):
    assert np.load(jaxseg.embed(autoencoder, data, out=tmp_path)).shape == (40, 8 * 8 * 8)
    sides = {(row["class"], float(row["component_1"]) > 0) for row in read_csv(tmp_path / "points.csv")}
    assert len(sides) == 2 == len(dict(sides)) and (tmp_path / "figures/density.png").exists()


def test_a_probe_on_its_encoder_classifies(autoencoder, data, tmp_path):
    probe = {"weights": autoencoder.folder, "frozen": "all", "out": tmp_path / "run"}
    run = jaxseg.train(model="clf_tiny", data=data, **QUICK, **probe)
    assert run.metrics["test"]["balanced_accuracy"] == 1 == run.metrics["test"]["baseline"]["balanced_accuracy"]
    encoders = [jaxseg.load(one).variables["params"]["tiny"] for one in (run, autoencoder)]
    np.testing.assert_equal(*encoders)
    rows = jaxseg.predict(run, [data / "0.png", data / "1.png"], out=tmp_path / "out")
    assert [row["predicted"] for row in read_csv(tmp_path / "out/predictions.csv")] == ["left", "=right"]
    assert jaxseg.load(run).predict(data / "0.png")["left"] == pytest.approx(rows[0]["probability:left"], abs=1e-5)


def test_folds_classify_every_image_once_and_predict_together(autoencoder, data, tmp_path):
    run = jaxseg.train(model="clf_tiny", data=data, out=tmp_path / "run", folds=2, **QUICK)
    folds, pooled = [Run(run.folder / f"fold{number}") for number in (1, 2)], run.metrics["out_of_fold"]
    assert len({row["name"] for row in read_csv(run.folder / "scores/out_of_fold_images.csv")}) == 40
    assert pooled["confusion"] == np.sum([fold.metrics["test"]["confusion"] for fold in folds], 0).tolist()
    assert pooled["patients"] == 40 and pooled["intervals"]["baseline"] == [1, 1]
    alone = [jaxseg.load(fold).predict(data / "0.png")["left"] for fold in folds]
    assert jaxseg.load(run).predict(data / "0.png")["left"] == pytest.approx(np.mean(alone), abs=1e-5)
    with pytest.raises(jaxseg.JaxsegError, match="one of its folds"):
        jaxseg.embed(run, data, out=tmp_path / "features")
    with pytest.raises(jaxseg.JaxsegError, match="held out here"):
        jaxseg.train(model="clf_tiny", data=data, weights=autoencoder.folder, out=tmp_path / "leak", folds=2, **QUICK)


def test_a_classifier_needs_classes(tiny, tmp_path):
    with pytest.raises(jaxseg.JaxsegError, match="no class"):
        jaxseg.train(model="clf_tiny", data=patients(tmp_path / "data"), out=tmp_path / "run")
