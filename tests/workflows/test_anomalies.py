"""An autoencoder that learnt one class, evaluated on several."""

import json

import pytest

import jaxseg
from jaxseg.files import read_csv
from jaxseg.pretrained import load
from tests.tiny import QUICK, save, scan


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Twenty patients have a normal image. Half of them, and two others, have one with a second square."""
    folder, rows = tmp_path_factory.mktemp("data"), ["image,patient,label"]
    for label, values, patients in (("normal", (255,), range(20)), ("lesion", (255, 255), range(10, 22))):
        for patient in patients:
            name = save(folder / f"{label}{patient}.png", scan(len(rows), values, shape=(11, 32))[0]).name
            rows.append(f"{name},p{patient},{label}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def run(tiny, data, tmp_path_factory):
    return jaxseg.train(model="ae_tiny", data=data, classes=["normal"], out=tmp_path_factory.mktemp("run"), **QUICK)


@pytest.fixture
def offline(monkeypatch):
    def fetch(source):
        raise jaxseg.JaxsegError("Cannot fetch the ImageNet weights.")

    monkeypatch.setattr(load, "fetch", fetch)


def test_evaluate_ranks_the_other_class_beside_both_baselines(run, data, tmp_path, capsys):
    scores = jaxseg.evaluate(run, data, out=tmp_path)
    assert scores == json.loads((tmp_path / "metrics.json").read_text())
    lesion = scores.pop("anomaly")["classes"]["lesion"]
    assert scores == run.metrics["test"]
    assert list(lesion["auroc"]) == list(lesion["intervals"]) == ["error", "features", "pixels", "imagenet"]
    assert lesion["auroc"].pop("imagenet") > 0.5 and min(lesion["auroc"].values()) > 0.9
    errors = {row["name"]: float(row["error"]) for row in read_csv(tmp_path / "anomaly.csv")}
    assert all(
        errors[row["name"]] == pytest.approx(float(row["mse"]), 1e-4) for row in read_csv(tmp_path / "images.csv")
    )
    assert "AUROC against" in capsys.readouterr().err and (tmp_path / "figures/auroc.png").exists()


def test_no_split_ranks_a_patient_that_the_run_met(run, data, tmp_path, offline):
    scores = jaxseg.evaluate(run, data, split="all", out=tmp_path)
    met = {row["patient"] for row in read_csv(run.folder / "split.csv") if row["split"] != "test"}
    new = {row["image"] for row in read_csv(data / "manifest.csv") if row["patient"] not in met}
    assert {row["name"] for row in read_csv(tmp_path / "anomaly.csv")} == new
    assert list(scores["anomaly"]["classes"]["lesion"]["auroc"]) == ["error", "features", "pixels"]
    assert "ImageNet baseline is left out" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_data_without_the_training_images_are_ranked_by_error_alone(run, data, tmp_path):
    trained = {row["name"] for row in read_csv(run.folder / "split.csv") if row["split"] == "train"}
    rows = [row for row in read_csv(data / "manifest.csv") if row["image"] not in trained]
    lines = ["image,patient,label", *(f"{data / row['image']},{row['patient']},{row['label']}" for row in rows)]
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    assert list(jaxseg.evaluate(run, tmp_path / "manifest.csv")["anomaly"]["classes"]["lesion"]["auroc"]) == ["error"]


@pytest.mark.parametrize("classes", [["normal"], ["lesion"]])
def test_one_class_alone_gets_its_error_and_no_auroc(run, data, classes):
    assert jaxseg.evaluate(run, data, classes=classes).keys() == {"mse", "mean_image_mse", "images"}
