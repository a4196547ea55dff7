"""Run folders that releases wrote, used through the public API only. `make_runs.py` says how they were made."""

import json
import shutil
import tarfile
import tomllib
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import onnxruntime
import pytest
from flax.traverse_util import flatten_dict
from PIL import Image

import jaxseg
from tests.released.make_runs import RUNS, probe, sample, tracers

FINISHED = [name for name in RUNS if not name.endswith("interrupted")]


@pytest.fixture
def released(request, tmp_path):
    """The run, its data and its release's answers, as if it had been trained in this folder."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    answers = json.loads((tmp_path / "answers.json").read_text())
    for config in tmp_path.rglob("config.toml"):
        config.write_text(config.read_text().replace(answers["folder"], tmp_path.as_posix()))
    run = tmp_path / "run"
    yield SimpleNamespace(run=run, settings=tomllib.loads((run / "config.toml").read_text()), **answers)
    shutil.rmtree(tmp_path)  # unpacked, the weights have their full size


def each(names):
    return pytest.mark.parametrize("released", names, indirect=True)


def pixels(path):
    return np.asarray(nibabel.load(path).dataobj if path.suffix == ".nii" else Image.open(path))


def assert_holds(found, expected, tolerance=1e-4):
    """A later version may add keys, but keeps these."""
    for key, value in expected.items():
        assert found[key] == (pytest.approx(value, rel=tolerance, abs=1e-6) if isinstance(value, float) else value), key


@each(RUNS)
def test_it_predicts_what_its_release_did(released, tmp_path):
    rows = jaxseg.predict(released.run, tmp_path / "new", out=tmp_path / "now")
    for row, expected in zip(rows, released.rows, strict=True):
        assert_holds(row, expected)
    masks = [path for path in (tmp_path / "predicted").rglob("*") if path.suffix in (".png", ".nii")]
    assert masks or "predicted" in rows[0]
    for path in masks:
        found = pixels(tmp_path / "now" / path.relative_to(tmp_path / "predicted"))
        np.testing.assert_array_equal(found, pixels(path), strict=True)


@each(FINISHED)
def test_it_scores_as_in_its_release(released, tmp_path):
    split = "all" if "folds" in released.settings else None  # otherwise, split.csv says what the run has not met
    assert_holds(jaxseg.evaluate(released.run, tmp_path / "data", split=split), released.scores)


@each(FINISHED)
def test_its_export_computes_what_its_release_did(released, tmp_path):
    session = onnxruntime.InferenceSession(jaxseg.export(released.run, out=tmp_path / "model.onnx"))
    (outputs,) = session.run(None, {"images": probe(released.settings["size"])})
    np.testing.assert_allclose(sample(outputs), released.outputs, rtol=2e-3, atol=1e-6)


@each(FINISHED)
def test_resuming_a_finished_run_changes_nothing(released):
    kept = {name: (released.run / name).read_bytes() for name in ("model.safetensors", "metrics.json", "split.csv")}
    jaxseg.train(resume=True, out=released.run)
    assert all((released.run / name).read_bytes() == before for name, before in kept.items())


@each([name for name in RUNS if name != "format_2_default"])
def test_it_resumes_with_its_moments_and_its_step(released):
    """How far a tracer moves depends on Adam's moments and count, and on the schedule, but not on the batches."""
    run = jaxseg.train(resume=True, out=released.run, **released.longer)
    assert len(run.history) == released.resumed["epochs"]
    assert tracers(run) == pytest.approx(released.resumed["tracers"], rel=1e-4)
    if released.resumed["losses"]:
        assert_holds(run.history[-1], released.resumed["losses"], 1e-3)
    assert run.metrics and (released.run / "report.html").exists()


@each(["format_1_unet_vgg16", "format_1_clf_dsc", "format_2_default"])
def test_its_config_trains_from_its_weights(released, tmp_path):
    length = {"epochs" if "epochs" in released.settings else "steps": 1}
    run = jaxseg.train(released.run / "config.toml", weights=released.run, out=tmp_path / "next", **length)
    for name in ("model", "size", "batch_size", "learning_rate", "frozen"):
        assert getattr(run.config, name) == released.settings[name]
    before, after = (flatten_dict(jaxseg.load(one).variables["params"]) for one in (released.run, run))
    moved = max(abs(after[path] - weights).max() for path, weights in before.items())
    assert 0 < moved < 1.01 * released.settings["learning_rate"]  # the most that Adam's first step can do
