"""A radiotherapy set: a tumour inside an organ, and a cord that only some cases have drawn."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pydicom
import pytest
from PIL import Image

import jaxseg
from jaxseg.data.case import MaskFile, Record
from jaxseg.data.labels import LabelScheme
from jaxseg.data.read import read_case
from jaxseg.files import read_csv
from jaxseg.inference import model_file
from jaxseg.training.losses import total
from jaxseg.training.objectives import SegmentationObjective
from jaxseg.training.steps import Batch
from tests.data.scan_files import series, volume
from tests.exporters import standalone
from tests.exporters.exported import exported
from tests.tiny import save, scan

NAMES = ["cord", "organ", "tumour"]


def phantom(seed):
    rng = np.random.default_rng(seed)
    masks = dict(zip(NAMES, np.zeros((3, 24, 32), bool), strict=True))
    top, left = rng.integers(0, 8, 2)
    masks["organ"][top : top + 14, left : left + 14] = masks["tumour"][top + 4 : top + 10, left + 4 : left + 10] = True
    masks["cord"][top : top + 8, 24:30] = True
    image = rng.integers(0, 20, (24, 32)) + 130 * masks["organ"] + 100 * masks["tumour"] + 65 * masks["cord"]
    return image.astype(np.uint8), masks


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("data"), ["image,mask_cord,mask_organ,mask_tumour,patient,split"]
    for seed, split in enumerate(["train"] * 16 + ["val"] * 4 + ["test"] * 4):
        image, masks = phantom(seed)
        files = [save(folder / f"{seed}-{name}.png", mask).name for name, mask in masks.items()]
        files[0] = "" if seed % 4 else files[0]
        rows.append(",".join([save(folder / f"{seed}.png", image).name, *files, f"p{seed}", split]))
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def run(tiny, data, tmp_path_factory):
    settings = {"size": 32, "steps": 500, "epoch_steps": 250, "batch_size": 4, "learning_rate": 3e-2, "decay": 0.5}
    settings |= {"loss": ["cross_entropy", "dice"], "tune": ["threshold", "largest"]}
    return jaxseg.train(model="unet_tiny", data=data, out=tmp_path_factory.mktemp("run"), **settings)


def test_each_label_is_learnt_and_scored_only_where_it_was_drawn(run):
    scores = run.metrics["test"]["per_class"]
    assert list(scores) == NAMES and min(label["patient_dice"] for label in scores.values()) > 0.9
    rows = read_csv(run.folder / "scores/test_patients.csv")
    assert [bool(row["dice:cord"]) for row in rows] == [True, False, False, False]
    assert scores["cord"]["false_alarms"] == scores["cord"]["both_empty"] == 0


def test_predict_writes_a_file_for_each_label_which_scores_as_evaluate_does(run, data, tmp_path):
    rows = jaxseg.predict(run.folder, data, out=tmp_path, overlays=True)
    masks = {name: np.asarray(Image.open(tmp_path / f"1/{name}.png")) > 0 for name in NAMES}
    assert (masks["tumour"] & masks["organ"]).sum() > 30 and masks["cord"].sum() > 40
    assert {row["label_name"]: row["pixels"] for row in rows if row["patient"] == "p1"} == {
        name: mask.sum() for name, mask in masks.items()
    }
    assert jaxseg.score(tmp_path, data) == jaxseg.evaluate(run.folder, data)
    np.testing.assert_array_equal(jaxseg.load(run).predict(phantom(1)[0]), np.stack(list(masks.values()), -1))


def test_the_export_says_how_labels_overlap(run, tmp_path):
    image = phantom(30)[0]
    (mask,), _ = standalone.predict(*exported(run.folder, tmp_path / "model.onnx"), image[None, ..., None])
    np.testing.assert_array_equal(mask, jaxseg.load(run).predict(image))


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_dicom_results_refer_to_their_series_and_name_their_labels(run, tmp_path, format):
    pixels = np.stack([phantom(seed)[0] for seed in range(3)])
    folder, other = series(tmp_path / "ct", pixels), volume(tmp_path / "other.nii", pixels)
    with pytest.raises(jaxseg.JaxsegError, match=r"other\.nii is not DICOM"):
        jaxseg.predict(run.folder, [folder, other], out=tmp_path / "out", format=format)
    (written,) = (tmp_path / "out").glob("*.dcm")
    assert pydicom.dcmread(written).Modality == format.upper()
    model = jaxseg.load(run)
    found = model.labels.coverage(read_case(Record("ct", (folder,), (MaskFile(written),))))
    assert found.annotated.all()
    np.testing.assert_array_equal(found.table[found.rows], model.predict(folder))


def test_numbered_masks_are_written_with_a_list_of_their_names(tmp_path):
    trained = jaxseg.load(Path(__file__).parents[1] / "inference/format_1.safetensors")
    scans = [save(tmp_path / f"{seed}.png", scan(seed, (2, 4))[0]) for seed in range(2)]
    for name, titles in {"one": ("liver", "cyst"), "other": ("cyst", "liver")}.items():
        model_file.write(
            tmp_path / name, replace(trained, labels=replace(trained.labels, titles=("background", *titles)))
        )
    jaxseg.predict(tmp_path / "one", scans[0], out=tmp_path / "out")
    written = read_case(Record("0", (scans[0],), (MaskFile(tmp_path / "out/0.png"),)))
    assert written.legend.meanings == {0: {"background"}, 2: {"liver"}, 4: {"cyst"}}
    with pytest.raises(jaxseg.JaxsegError, match="labels of another model"):
        jaxseg.predict(tmp_path / "other", scans[1], out=tmp_path / "out")


@pytest.mark.parametrize("terms", [("cross_entropy",), ("dice", "image_dice")])
def test_among_exclusive_labels_an_undrawn_one_costs_nothing_where_the_mask_says_background(terms):
    objective, masks = SegmentationObjective(LabelScheme((0, 1, 2)), terms), np.array([[[0] * 4 + [1] * 4]], np.uint8)

    def loss(predicted, drawn):
        measures = objective.measure(
            15 * jax.nn.one_hot(np.array([[predicted]]), 3), Batch(None, masks, np.array([drawn]))
        )
        return float(total({name: values.sum(0) for name, values in measures.items()}))

    found = [2] * 4 + [1] * 4
    assert loss(found, [1, 0]) < 1e-3 < 0.3 < loss(found, [1, 1])
    assert loss([2] * 8, [1, 0]) > 0.3
