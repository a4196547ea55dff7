import numpy as np
import psutil
import pytest

from jaxseg.errors import JaxsegError
from jaxseg.evaluation import embedding
from jaxseg.evaluation.embedding import densities, density_section, project


@pytest.mark.parametrize("shape", [(300, 500), (5, 400), (200, 20)])
@pytest.mark.parametrize("sliced", [False, True])
def test_streamed_pca_matches_the_exact_one(tmp_path, monkeypatch, shape, sliced):
    monkeypatch.setattr(embedding, "_BLOCK_VALUES", 20_000)
    slowly_falling = np.arange(1, shape[1] + 1) ** -0.25
    np.save(tmp_path / "f.npy", np.float32(100 + np.random.default_rng(0).normal(size=shape) * slowly_falling))
    whole = np.load(tmp_path / "f.npy", mmap_mode="r")
    features = whole[2:] if sliced else whole
    points, explained = project(features)
    left, lengths, _ = np.linalg.svd(features - features.mean(0, np.float64), full_matrices=False)
    np.testing.assert_allclose(abs(points), abs(left[:, :2] * lengths[:2]), atol=5e-3)
    np.testing.assert_allclose(explained, lengths[:2] ** 2 / (lengths**2).sum(), rtol=1e-4)


@pytest.mark.parametrize(("shape", "scale"), [((2, 9), 1), ((9, 2), 1), ((3, 3), 1), ((90, 80), 1e-7), ((90, 80), 1e9)])
def test_the_smallest_sets_and_any_scale_are_exact_too(shape, scale):
    features = np.float32(scale * np.random.default_rng(0).normal(size=shape))
    lengths = np.linalg.svd(features - features.mean(0, np.float64), compute_uv=False)
    np.testing.assert_allclose(project(features)[1], lengths[:2] ** 2 / (lengths**2).sum(), atol=1e-5)


def test_the_file_does_not_stay_resident(tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "_BLOCK_VALUES", 1 << 17)
    np.save(tmp_path / "f.npy", np.random.default_rng(0).random((2000, 4000), np.float32))
    project(np.load(tmp_path / "f.npy", mmap_mode="r"))  # buffers that are made once
    features, before = np.load(tmp_path / "f.npy", mmap_mode="r"), psutil.Process().memory_info().rss
    project(features)
    assert psutil.Process().memory_info().rss - before < features.nbytes / 2


def test_constant_features_explain_nothing_and_broken_ones_are_refused():
    points, explained = project(np.ones((4, 9)))
    assert not points.any() and not explained.any()
    assert density_section(points, ["a"] * 4, explained).figures[0].png.startswith(b"\x89PNG")
    with pytest.raises(JaxsegError, match="NaN"):
        project(np.full((4, 9), np.nan))
    with pytest.raises(JaxsegError, match="at least 2"):
        project(np.ones((1, 9)))


def test_each_class_peaks_at_its_own_place_on_common_axes():
    centres = {"a": (5, -20), "b": (-5, 30), "single": (0, 0)}
    classes = ["a", "b"] * 200 + ["single"]
    points = np.array([centres[name] for name in classes]) + np.random.default_rng(0).normal(0, 0.3, (401, 2))
    maps, (left, right, bottom, top) = densities(points, classes)
    for name, density in maps.items():
        x, y = (np.array(np.unravel_index(density.argmax(), density.shape)) + 0.5) / density.shape
        assert (left + x * (right - left), bottom + y * (top - bottom)) == pytest.approx(centres[name], abs=1)
