import json

import pytest

from jaxseg import Config
from jaxseg.cli import main
from jaxseg.cli.flags import COMMANDS
from jaxseg.models import catalogue
from tests.tiny import patients


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_train_predict_evaluate_score_and_check(tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(tmp_path / "data")
    (tmp_path / "a.toml").write_text('model = "unet_tiny"\nsize = 16\nepochs = 9\nseed = 4')
    assert run("train", "--config", "a.toml", "--data", "data", "--epochs", 1, "--out", "run") == 0
    assert "epoch 1/1" in capsys.readouterr().err
    saved = Config.from_file("run/config.toml")
    assert (saved.epochs, saved.seed, saved.batch_size, saved.data) == (1, 4, 4, str(tmp_path.resolve() / "data"))
    assert run("predict", "run", "data/p0", "data/p1/3.png", "--out", "masks", "--overlays") == 0
    assert sorted(path.name for path in tmp_path.glob("masks/*.png")) == ["0.png", "1.png", "2.png", "3.png"]
    assert run("evaluate", "run", "--data", "data") == 0
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / "run/metrics.json").read_text())["test"]
    assert run("score", "data/p0", "--data", "data") == 1
    assert "has no mask in" in capsys.readouterr().err
    assert run("check", "data") == 0 and len(list(tmp_path.glob("runs/check-*.png"))) == 1
    (tmp_path / "data/p0/0_mask.png").unlink()
    assert run("check", "data") == 1 and "0.png" in capsys.readouterr().out


def test_the_demo_learns_and_says_it_is_synthetic(tmp_path):
    assert run("train", "--size", 32, "--epochs", 3, "--out", tmp_path) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["test"]["dice"] > 0.7
    assert "synthetic phantoms" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_models_lists_counts(capsys, monkeypatch):
    one = {"unet_vgg16": catalogue.preset("unet_vgg16")}
    monkeypatch.setattr("jaxseg.models.catalogue.catalogue", lambda: one)
    assert run("models", "--json") == 0
    counts = {"name": "unet_vgg16", "task": "segmentation", "parameters": 17_040_001, "trainable": 2_324_353}
    assert json.loads(capsys.readouterr().out) == [counts]
    assert run("models") == 0 and "17,040,001" in capsys.readouterr().out


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    assert run("--help") == 0 and f"  {name} " in capsys.readouterr().out
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")
    assert f"usage: jaxseg {name}" in capsys.readouterr().out


def test_misspellings_get_the_nearest_name(capsys):
    assert run("trian") == 1 and "'train'" in capsys.readouterr().err
    assert run("train", "--model", "unet_vg16") == 1 and "'unet_vgg16'" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        run("train", "--epohcs", 3)
    assert "--epochs" in capsys.readouterr().err
