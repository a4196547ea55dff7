"""From one labelled scan, by correcting predictions, to a scored model."""

import shutil
from dataclasses import replace

import pytest

import jaxseg
from jaxseg import Config
from jaxseg.commands import train
from jaxseg.files import read_csv
from jaxseg.planning.recipes import resolve
from jaxseg.workflows.prepare import read_data
from tests.tiny import QUICK, patients, save, scan

SETTINGS = QUICK | {"model": "unet_tiny", "epoch_steps": 30}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed in range(9):
        save(folder / f"images/p{seed}.png", scan(seed)[0])
    save(folder / "masks/p0.png", scan(0)[1])
    return folder


def parts(run):
    return [row["split"] for row in read_csv(run.folder / "split.csv")]


def test_the_loop_starts_from_one_scan_and_never_scores_what_it_learnt(tiny, data, tmp_path, capsys):
    options = SETTINGS | {"data": data, "patient_pattern": r"(p\d)"}
    first = jaxseg.train(out=tmp_path / "first", **options)
    said = capsys.readouterr().err
    assert (
        "no held-out score" in said
        and "Dice" not in said
        and "no held-out" in (first.folder / "report.html").read_text()
    )
    assert (
        parts(first) == ["train"] and not {"val", "test"} & first.metrics.keys() and "val_loss" not in first.history[0]
    )
    suggested = [row["name"] for row in read_csv(first.folder / "label_next.csv")]
    assert len(suggested) == 5 and suggested[0] in said and len(read_csv(first.folder / "unlabelled/review.csv")) == 8

    for name in suggested:
        shutil.copy(first.folder / "unlabelled" / name, data / "masks")
    second = jaxseg.train(out=tmp_path / "second", weights=first.folder, **options)
    assert parts(second)[0] == "train" and {"val", "test"} < set(parts(second))
    assert "one patient is too few to rely on" in capsys.readouterr().err
    assert jaxseg.evaluate(second.folder, data)["scan_dice"] == second.metrics["test"]["scan_dice"]


@pytest.mark.parametrize(("count", "minutes", "folds"), [(4, 5, 0), (4, 20, 4), (2, 60, 0), (6, 60, 0)])
def test_the_default_trains_on_all_of_a_few_and_cross_validates_if_the_time_allows(tmp_path, count, minutes, folds):
    config = resolve(Config(data=patients(tmp_path, count), minutes=minutes))
    dataset = read_data(config)
    assert bool(dataset.part("val")) == (count > 5) and train._folds(config, dataset, None) == folds
    if folds:
        one = read_data(replace(config, folds=folds, fold=1))
        assert [len(one.part(part)) for part in ("train", "val", "test")] == [9, 0, 3]
