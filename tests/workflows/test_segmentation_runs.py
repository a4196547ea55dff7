"""One small run, from training to every use of it."""

import json
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from PIL import Image

import jaxseg
from jaxseg import JaxsegError
from jaxseg.data.write import write_mask
from jaxseg.files import read_csv
from jaxseg.models.catalogue import preset
from jaxseg.run_folder import locked
from jaxseg.training.trainer import DivergedError
from tests.tiny import QUICK, patients, save, scan

VALUES = (2, 4)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return patients(tmp_path_factory.mktemp("data"), values=VALUES)


@pytest.fixture(scope="module")
def run(tiny, data, tmp_path_factory):
    return jaxseg.train(model="unet_tiny", data=data, out=tmp_path_factory.mktemp("run"), **QUICK | {"epochs": 8})


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_the_run_learns_and_explains_itself(run):
    names = {"config.toml", "split.csv", "history.csv", "metrics.json", "model.safetensors", "report.html", "figures"}
    assert names < {path.name for path in run.folder.iterdir()}
    assert [path.name for path in (run.folder / "checkpoints").iterdir()] == ["8"]
    assert list(run.history[0])[:4] == ["epoch", "seconds", "train_loss", "val_loss"]
    assert run.metrics["best_epoch"] == max(run.history, key=lambda row: row["val_dice"])["epoch"]
    assert run.metrics["test"]["dice"] > 0.8 and run.metrics["test"]["ccr"] > run.metrics["test"]["background_ccr"]


def test_its_config_repeats_it(run, tmp_path):
    again = jaxseg.train(run.folder / "config.toml", out=tmp_path)
    np.testing.assert_equal(jaxseg.load(again).variables, jaxseg.load(run).variables)


def test_evaluate_predict_and_score_agree_with_it(run, data, tmp_path):
    assert jaxseg.evaluate(run, data, out=tmp_path / "scores") == run.metrics["test"]
    assert json.loads((tmp_path / "scores/metrics.json").read_text()) == run.metrics["test"]
    rows = jaxseg.predict(run, data, out=tmp_path / "masks", overlays=True, probabilities=True)
    assert len(rows) == 60 == len(read_csv(tmp_path / "masks/measurements.csv"))
    assert jaxseg.score(tmp_path / "masks", data) == jaxseg.evaluate(run, data, split="all")
    mask = np.asarray(Image.open(tmp_path / "masks/p0/0.png"))
    assert mask.shape == (24, 32) and set(np.unique(mask)) == {0, *VALUES}
    np.testing.assert_array_equal(jaxseg.load(run).predict(scan(0, VALUES)[0]), mask)
    np.testing.assert_array_equal(jaxseg.load(run).predict(data / "p0/0.png"), mask)
    assert (tmp_path / "masks/overlays/p0/0.png").exists() and (tmp_path / "masks/probabilities/p0/0.png").exists()
    (tmp_path / "masks/p3/9.png").unlink()
    with pytest.raises(JaxsegError, match=r"p3/9\.png has no mask"):
        jaxseg.score(tmp_path / "masks", data)


def test_evaluate_leaves_out_what_the_run_has_met(run, data, tmp_path):
    trained = next(row for row in read_csv(run.folder / "split.csv") if row["split"] == "train")
    for name, seed in {"p77/a": int(trained["name"][:-4].split("/")[1]), f"{trained['patient']}/new": 900}.items():
        for suffix, array in zip(("", "_mask"), scan(seed, VALUES), strict=True):
            save(tmp_path / f"{name}{suffix}.png", array)
    with pytest.raises(JaxsegError, match="trained or validated on every case"):
        jaxseg.evaluate(run, tmp_path)
    patients(tmp_path, count=1, seed=300, values=VALUES)
    assert jaxseg.evaluate(run, tmp_path)["cases"] == 3
    assert jaxseg.evaluate(run, tmp_path, split="all")["cases"] == 5
    with pytest.raises(JaxsegError, match=r"no split\.csv"):
        jaxseg.evaluate(shutil.copy(run.folder / "model.safetensors", tmp_path), data)


def test_predict_overwrites_nothing(run, tmp_path):
    first, second = (save(tmp_path / name, scan(0)[0]) for name in ("in/a.png", "other/A.jpg"))
    jaxseg.predict(run, first, out=tmp_path / "out")
    before = contents(tmp_path)
    with pytest.raises(JaxsegError, match="is an input"):
        jaxseg.predict(run, first, out=first.parent, overwrite=True)
    with pytest.raises(JaxsegError, match="both be written"):
        jaxseg.predict(run, [first, second], out=tmp_path / "new")
    with pytest.raises(JaxsegError, match="--overwrite"):
        jaxseg.predict(run, first, out=tmp_path / "out")
    assert contents(tmp_path) == before
    jaxseg.predict(run, save(tmp_path / "in/b.png", scan(1)[0]), out=tmp_path / "out")
    jaxseg.predict(run, first, out=tmp_path / "out", overwrite=True)
    assert [row["name"] for row in read_csv(tmp_path / "out/measurements.csv")] == ["b.png"] * 2 + ["a.png"] * 2


def test_an_interrupted_prediction_keeps_its_rows_and_resumes(run, data, tmp_path, monkeypatch):
    whole, written = jaxseg.predict(run, data, out=tmp_path / "whole"), []

    def interrupting(path, *arguments):
        write_mask(path, *arguments)
        written.append(path)
        if len(written) == 8:
            raise KeyboardInterrupt

    monkeypatch.setattr("jaxseg.data.mask_files.write_mask", interrupting)
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        jaxseg.predict(run, data, out=tmp_path / "broken")
    assert len(read_csv(tmp_path / "broken/measurements.csv")) == 7 * len(VALUES)
    with pytest.raises(JaxsegError, match="other options"):
        jaxseg.predict(run, data, out=tmp_path / "broken", resume=True, no_clean_up=True)
    assert jaxseg.predict(run, data, out=tmp_path / "broken", resume=True) == whole[7 * len(VALUES) :]
    for page in tmp_path.glob("*/review.html"):  # it shows only the last call's scans
        page.unlink()
    assert sorted(contents(tmp_path / "broken").values()) == sorted(contents(tmp_path / "whole").values())


def test_a_model_with_a_fixed_input_says_when_a_scan_is_far_from_its_scale(tiny, data, tmp_path, capsys, monkeypatch):
    fixed = {"unet_tiny": replace(preset("unet_tiny"), fixed_input=True)}
    monkeypatch.setattr("jaxseg.models.catalogue.catalogue", lambda: fixed)
    paper = jaxseg.train(model="unet_tiny", data=data, out=tmp_path / "run", **QUICK | {"epochs": 1})
    jaxseg.predict(paper, data / "p0", out=tmp_path / "usual")
    assert "far from" not in capsys.readouterr().err
    jaxseg.predict(paper, save(tmp_path / "tiled.png", np.tile(scan(0)[0], (3, 3))), out=tmp_path / "tiled")
    assert "far from the training scans" in capsys.readouterr().err


def test_bad_inputs_are_named_and_the_rest_predicted(run, tmp_path):
    save(tmp_path / "in/=1+1.png", scan(0)[0])
    save(tmp_path / "in/colour.png", np.dstack([scan(seed)[0] for seed in range(3)]))
    (tmp_path / "in/broken.png").write_bytes(b"\x89PNG")
    with pytest.raises(JaxsegError, match=r"(?s)broken\.png.*colour\.png has 3 channel.*takes 1"):
        jaxseg.predict(run, tmp_path / "in", out=tmp_path / "out")
    assert (tmp_path / "out/=1+1.png").exists() and "\n'=1+1.png," in (tmp_path / "out/measurements.csv").read_text()


def test_a_used_folder_is_refused(run, copy):
    before = contents(copy)
    with pytest.raises(JaxsegError, match="--resume"):
        jaxseg.train(run.config, out=copy)
    with locked(copy), pytest.raises(JaxsegError, match="Another process"):
        jaxseg.train(run.config, out=copy, resume=True)
    jaxseg.train(run.config, out=copy, resume=True)
    assert contents(copy) == before


def test_resume_names_what_differs_and_allows_more_epochs_on_moved_data(run, data, copy, tmp_path):
    moved = shutil.copytree(data, tmp_path / "moved")
    with pytest.raises(JaxsegError, match=r"--learning-rate 0\.01, not 0\.5"):
        jaxseg.train(run.config, out=copy, resume=True, learning_rate=0.5)
    with pytest.raises(JaxsegError, match="finished 8 epochs"):
        jaxseg.train(run.config, out=copy, resume=True, epochs=2)
    longer = jaxseg.train(run.config, out=copy, resume=True, epochs=9, data=moved)
    assert longer.history[:8] == run.history and len(longer.history) == 9
    save(moved / "p2/7_mask.png", scan(99, VALUES)[1])
    with pytest.raises(JaxsegError, match=r"changed.*p2/7\.png"):
        jaxseg.train(longer.config, out=copy, resume=True, epochs=10)


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_epoch(run, copy, monkeypatch):
    monkeypatch.setattr("jaxseg.training.store.as_float", lambda plane: plane * np.float32("nan"))
    with pytest.raises(DivergedError, match=r"NaN in epoch 9.*keeps epoch 8"):
        jaxseg.train(run.config, out=copy, resume=True, epochs=9)
    assert (copy / "checkpoints/8").exists()
    np.testing.assert_equal(jaxseg.load(copy).variables, jaxseg.load(run).variables)


def test_an_earlier_run_hands_on_its_weights_and_its_split(run, data, tmp_path):
    further = jaxseg.train(run.config, out=tmp_path / "a", weights=run.folder, epochs=1, split_seed=1)
    assert further.history[0]["train_loss"] < run.history[0]["train_loss"] / 3
    assert read_csv(further.folder / "split.csv") == read_csv(run.folder / "split.csv")
    assert len(jaxseg.train(out=further.folder, resume=True, epochs=2).history) == 2
    turned = {"train": "test", "val": "val", "test": "train"}
    rows = [
        f"{data / row['name']},{data / row['name'].replace('.', '_mask.')},{turned[row['split']]}"
        for row in read_csv(run.folder / "split.csv")
    ]
    (tmp_path / "turned.csv").write_text("\n".join(["image,mask,split", *rows]))
    with pytest.raises(JaxsegError, match="held out here"):
        jaxseg.train(run.config, out=tmp_path / "b", data=tmp_path / "turned.csv", weights=run.folder)


def test_a_run_without_its_checkpoint_is_not_trained_over(copy, tmp_path):
    shutil.rmtree(copy / "checkpoints")
    before = contents(copy)
    with pytest.raises(JaxsegError, match="lost the checkpoint"):
        jaxseg.train(out=copy, resume=True, epochs=9)
    assert contents(copy) == before
    with pytest.raises(JaxsegError, match="no run to resume"):
        jaxseg.train(out=tmp_path / "typo", resume=True)


def test_a_refused_command_leaves_its_folder_free(run, tmp_path):
    for mistake, message in (({"spacing": 1.0}, "no pixel spacing"), ({"learning_rate": 1e30}, "NaN in epoch 1")):
        with pytest.raises(JaxsegError, match=message):
            jaxseg.train(run.config, out=tmp_path, **mistake)
        assert not contents(tmp_path)


def test_evaluate_finds_patients_as_the_run_did(copy, tmp_path):
    (copy / "config.toml").write_text("patient_pattern = '^(p\\d+)-'")
    trained = next(row["patient"] for row in read_csv(copy / "split.csv") if row["split"] == "train")
    for name, seed in ((f"{trained}-1", 500), ("p88-1", 501)):
        for suffix, array in zip(("", "_mask"), scan(seed, VALUES), strict=True):
            save(tmp_path / f"new/{name}{suffix}.png", array)
    assert jaxseg.evaluate(copy, tmp_path / "new")["cases"] == 1


def test_colour_in_the_test_part_alone_still_fits_the_model(run, data, tmp_path):
    mixed = shutil.copytree(data, tmp_path / "mixed")
    name = next(row["name"] for row in read_csv(run.folder / "split.csv") if row["split"] == "test")
    save(mixed / name, np.dstack([scan(seed)[0] for seed in range(3)]))
    again = jaxseg.train(run.config, data=mixed, out=tmp_path / "run", epochs=1)
    assert jaxseg.load(again).preprocessing.channels == 3 and again.metrics["test"]["cases"] == 3


def test_volumes_train_in_patches_and_come_back_on_their_own_grid(tiny, tmp_path):
    affine = np.array([[0, 0.8, 0, 5], [-0.8, 0, 0, 7], [0, 0, 3, -2], [0, 0, 0, 1]])
    for number in range(4):
        image, mask = np.stack([scan(10 * number + index, (7,)) for index in range(6)], axis=-1)
        for folder, array in (("images", 9 * image.astype(np.int16)), ("masks", mask)):
            (tmp_path / folder).mkdir(exist_ok=True)
            nibabel.Nifti1Image(array, affine).to_filename(tmp_path / folder / f"{number}.nii.gz")
    run = jaxseg.train(model="unet_tiny", data=tmp_path, out=tmp_path / "run", patches=True, **QUICK)
    assert run.metrics["test"]["dice"] > 0.8 and run.metrics["test"]["hd95_mm"] < 3
    (row,) = jaxseg.predict(run, tmp_path / "images/3.nii.gz", out=tmp_path / "out")
    written = nibabel.load(tmp_path / "out/3.nii.gz")
    np.testing.assert_allclose(written.affine, affine, atol=1e-6)
    assert (np.asarray(written.dataobj) == mask).mean() > 0.97
    assert row["volume_mm3"] == pytest.approx(row["pixels"] * 0.8 * 0.8 * 3, rel=1e-4)
