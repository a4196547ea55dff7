import json
from dataclasses import replace
from pathlib import Path
from typing import get_args

import jax
import numpy as np
import pytest
import SimpleITK
from PIL import Image

import jaxseg
from jaxseg.data.grid import Grid
from jaxseg.data.intensity import Scaling
from jaxseg.data.labels import LabelScheme
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.exporters.metadata import describe_export
from jaxseg.inference import model_file
from jaxseg.inference.model_file import PREDICTORS
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.predictor import as_members
from jaxseg.models import model_spec
from tests.exporters import standalone
from tests.exporters.exported import exported
from tests.tiny import save, scan

pytestmark = pytest.mark.usefixtures("tiny")

TRAINED = Path(__file__).parents[1] / "inference/format_1.safetensors"


def untrained(folder, name, preprocessing, **fields):
    spec, rng = model_spec(name, size=16, channels=preprocessing.channels), np.random.default_rng(0)
    variables = jax.tree_util.tree_map_with_path(
        lambda path, leaf: rng.normal(path[-1].key in ("var", "scale"), 0.1, leaf.shape).astype(np.float32),
        spec.shapes(),
    )
    task = PREDICTORS[spec.task](spec, variables, preprocessing, **fields)
    model_file.write(folder / "model.safetensors", task)
    return task


@pytest.mark.parametrize("suffix", ["onnx", "stablehlo"])
def test_the_export_and_its_metadata_give_the_masks_of_predict(suffix, tmp_path):
    network, stated = exported(TRAINED, tmp_path / f"model.{suffix}")
    for seed, shape in enumerate([(24, 32), (45, 31)]):
        image = scan(seed, (2, 4), shape)[0]
        jaxseg.predict(TRAINED, save(tmp_path / f"{seed}.png", image), out=tmp_path / "masks")
        (mask,), _ = standalone.predict(network, stated, image[None, ..., None])
        assert set(mask.flat) == {0, 2, 4}
        np.testing.assert_array_equal(mask, Image.open(tmp_path / f"masks/{seed}.png"))


@pytest.mark.parametrize(("suffix", "in_3d"), [("onnx", True), ("stablehlo", False)])
def test_an_ensemble_with_flips_and_clean_up_gives_the_masks_of_a_folder_of_slices(suffix, in_3d, tmp_path):
    task = jaxseg.load(TRAINED)
    task = replace(
        task,
        variables=as_members([task.variables, jax.tree.map(lambda leaf: 0.97 * leaf, task.variables)]),
        members=2,
        preprocessing=replace(task.preprocessing, scalings=(Scaling("body"),), stack_depth=9),
        postprocessing=PostProcessing(flips=(0, 1), threshold=0.4, largest=(1, 2), in_3d=in_3d),
    )
    model_file.write(tmp_path / model_file.NAME, task)
    image = np.hstack([scan(seed, (2, 4))[0].repeat(2, 0) for seed in range(3)])
    image[:, 50:] //= 2
    volume = np.stack([image // 10 * brightness for brightness in (10, 9, 7)])
    for index, plane in enumerate(volume):
        save(tmp_path / f"scan/{index}.png", plane)
    rows = jaxseg.predict(tmp_path, tmp_path / "scan", out=tmp_path / "masks")
    mask, _ = standalone.predict(*exported(tmp_path, tmp_path / f"model.{suffix}"), volume[..., None], stack=True)
    np.testing.assert_array_equal(mask, [Image.open(tmp_path / f"masks/{index}.png") for index in range(3)])
    assert mask.any() and sum(row["removed_pixels"] for row in rows)


@pytest.mark.parametrize(
    "preprocessing",
    [
        Preprocessing(
            Grid.fixed(16, patches=True), (Scaling("relative"), Scaling("body"), Scaling("tissue"), Scaling("offset"))
        ),
        Preprocessing(Grid.fixed(16, spacing=1.3), (Scaling("ct", -1000.0, 1000.0), Scaling("window", -160.0, 240.0))),
    ],
    ids=["patches", "spacing"],
)
def test_the_metadata_covers_volumes_scalings_and_windows(preprocessing, tmp_path):
    task = untrained(tmp_path, "unet_tiny", preprocessing, labels=LabelScheme((0, 255)))
    volume = np.random.default_rng(0).normal(0, 1500, (2, 14, 41, task.preprocessing.channels)).astype(np.int16)
    image = SimpleITK.GetImageFromArray(volume.squeeze())
    image.SetSpacing((1.0, 1.25, 3.0))
    SimpleITK.WriteImage(image, tmp_path / "scan.nrrd")
    network, stated = exported(tmp_path, tmp_path / "model.onnx")
    mask, probabilities = standalone.predict(network, stated, volume, (3.0, 1.25, 1.0))
    jaxseg.predict(tmp_path, tmp_path / "scan.nrrd", out=tmp_path / "out", probabilities=True)
    written = [
        SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / f"out/{sub}/scan.nrrd"))
        for sub in (".", "probabilities")
    ]
    np.testing.assert_array_equal(mask, written[0])
    np.testing.assert_allclose(probabilities[..., 0], written[1], atol=1e-5)
    assert probabilities.std() > 1e-3


@pytest.mark.parametrize("suffix", ["onnx", "stablehlo"])
@pytest.mark.parametrize(("name", "fields"), [("ae_tiny", {}), ("clf_tiny", {"class_names": ("a", "b")})])
def test_whole_image_models_export_too(name, fields, suffix, tmp_path):
    task = untrained(tmp_path, name, Preprocessing(Grid.fixed(16)), **fields)
    network, stated = exported(tmp_path, tmp_path / f"model.{suffix}")
    images = np.random.default_rng(0).random((3, 16, 16, 1), np.float32)
    np.testing.assert_allclose(network(images), task.forward(images), atol=1e-4)
    assert stated.get("class_names", []) == list(task.class_names)


@pytest.mark.parametrize("kind", get_args(Scaling.__annotations__["kind"]))
def test_every_kind_of_scaling_is_put_in_words(kind):
    task = replace(jaxseg.load(TRAINED), preprocessing=Preprocessing(Grid.fixed(16), (Scaling(kind),)))
    assert sum(step.startswith("In each channel, ") for step in describe_export(task)["steps"]) == 1


def test_nothing_is_overwritten_unasked(tmp_path):
    model, out = tmp_path / "model.safetensors", tmp_path / "model.onnx"
    model.write_bytes(TRAINED.read_bytes())
    Path(f"{out}.json").write_text("mine")
    for options, message in [
        ({"out": out}, r"model\.onnx\.json exists"),
        ({"out": model, "format": "onnx", "overwrite": True}, "the model itself"),
        ({"out": tmp_path, "format": "onnx", "overwrite": True}, "a folder"),
        ({"out": tmp_path / "model.bin"}, "Add --format"),
        ({"out": out, "format": "onx"}, "Did you mean 'onnx'"),
    ]:
        with pytest.raises(jaxseg.JaxsegError, match=message):
            jaxseg.export(tmp_path, **options)
    assert not out.exists()
    assert jaxseg.export(tmp_path, out=out, overwrite=True) == out
    assert json.loads(Path(f"{out}.json").read_text())["task"] == "segmentation"
