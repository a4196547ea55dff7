from dataclasses import replace

import pytest

from jaxseg.evaluation.segmentation import SegmentationScores
from jaxseg.files import read_csv, write_csv
from jaxseg.reporting.comparison import RunResult, write_comparison
from jaxseg.reporting.results import csv_rows, markdown, pool_seeds, results_table
from tests.evaluation.cases import label_map, make_case, square

HISTORY = [
    {"epoch": str(epoch), "seconds": str(seconds), "train_loss": str(1 / epoch), "val_loss": str(2 / epoch)}
    for epoch, seconds in ((1, 30), (2, 4), (4, 5))
]
RUN = RunResult("run", "dsc", 1e-4, 0, (), 1200, 200, HISTORY, {"val": {"mse": 0.02, "mean_image_mse": 0.03}})


def segmenter(folder, model, seed, shift):
    scores = SegmentationScores(label_map(0, 1))
    for index in range(3):
        scores.add(make_case(square(0, 4), name=f"={index}.png"), square(shift, 4)[None])
    write_csv(folder / "slices.csv", scores.slice_rows())
    metrics = {"best_epoch": 2, "val": {}, "test": scores.summary()}
    return replace(RUN, model=model, seed=seed, metrics=metrics, slice_rows=read_csv(folder / "slices.csv"))


def rows_of(*runs):
    return csv_rows(results_table(pool_seeds(runs)))


def test_segmenters_are_pooled_over_seeds_and_paired(tmp_path):
    odd = r"=1+1|<b>$\no_such_symbol$"
    runs = [segmenter(tmp_path, *run) for run in [(odd, 0, 8), ("unet", 0, 0), ("unet", 1, 2)]]
    write_comparison(tmp_path, runs, notes=["Synthetic data."])
    first, second = read_csv(tmp_path / "table.csv")
    expected = {"Seeds": 2, "Seconds per epoch": 5, "Training loss": 0.25, "Test Dice": 0.625}
    expected |= {"Test Dice sd": 0.75 / 2**0.5, "All-background CCR": 240 / 256, "Test CCR": 1 - 12 / 256}
    assert {key: float(second[key]) for key in expected} == pytest.approx(expected)
    assert first["Model"] == odd
    (difference,) = read_csv(tmp_path / "differences.csv")
    assert list(difference.values()) == ["unet", odd, "0.625", "0.625", "0.625", "3"]
    assert "\n'=1+1" in (tmp_path / "table.csv").read_text()
    table, page = ((tmp_path / name).read_text(encoding="utf-8") for name in ("table.md", "report.html"))
    assert r"| =1+1\|\<b\>\$\\no_such_symbol\$ |" in table
    assert "0.6250 ± 0.5303" in table
    assert "<b>" not in page
    assert all(text in page for text in ("unet CCR", "unet Dice", "=2.png", "Synthetic data."))


def test_autoencoders_get_a_row_per_class_and_rate_and_curves_per_class(tmp_path):
    runs = [replace(RUN, classes=(name,), learning_rate=rate) for name in ("Cyst", "Stone") for rate in (1e-3, 1e-5)]
    table = write_comparison(tmp_path, runs)
    assert len(table.rows) == 4
    assert markdown(table).splitlines()[-1].endswith("| 0.2500 | 0.0200 | 0.0300 |")
    assert table.headings[-3:] == ["Training MSE", "Val MSE", "Mean image's MSE"]
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["curves-1.png", "curves-2.png"]


def test_a_classifier_stands_beside_its_baseline():
    scores = {"balanced_accuracy": 0.8, "baseline": {"balanced_accuracy": 0.6}}
    (row,) = rows_of(replace(RUN, metrics={"test": scores}))
    assert (row["Test balanced accuracy"], row["Nearest neighbour's"]) == (0.8, 0.6)


@pytest.mark.parametrize("change", [{}, {"seed": 1, "trainable": 1200}])
def test_runs_that_differ_in_more_than_their_seed_are_not_pooled(change):
    assert [row["Model"] for row in rows_of(RUN, replace(RUN, name="tuned", **change))] == ["run", "tuned"]


def test_a_seed_without_a_score_does_not_drop_out():
    (row,) = rows_of(RUN, replace(RUN, seed=1, metrics={"val": {"mse": None, "mean_image_mse": 0.03}}))
    assert row["Val MSE"] is None
