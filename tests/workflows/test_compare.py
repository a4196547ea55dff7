from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock

import jaxseg
from jaxseg.commands import compare
from jaxseg.files import read_csv
from jaxseg.models.catalogue import preset
from jaxseg.training.trainer import Trainer
from jaxseg.workflows.comparison_grid import read_grid
from tests.tiny import patients

CONFIGS = Path(__file__).parents[2] / "configs"


def write(folder, text):
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def test_an_interrupted_comparison_continues_on_one_split(tiny, tmp_path, monkeypatch):
    config = write(
        tmp_path,
        'model = "unet_tiny"\nsize = 16\nepochs = 2\n[[group]]\nseeds = [0, 1]\nlearning_rate = 0.01\n'
        "[[group]]\nlearning_rates = [1e-3, 1e30]",
    )
    data, out, train, epochs = patients(tmp_path / "data"), tmp_path / "out", Trainer.train, []

    def counting(self, epoch, *rest):
        epochs.append(epoch)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return train(self, epoch, *rest)

    monkeypatch.setattr(Trainer, "train", counting)
    with pytest.raises(KeyboardInterrupt, match="same command"):
        jaxseg.compare(config, data, out=out)
    table = jaxseg.compare(config, data, out=out)
    assert epochs == [1, 2, 1, 2, 2, 1, 2, 1]
    assert len({path.read_text() for path in out.glob("*/split.csv")}) == 1
    assert len(read_csv(out / "table.csv")) == 2 and len(read_csv(out / "differences.csv")) == 1
    assert "±" in table.read_text(encoding="utf-8") and "turned NaN" in (out / "report.html").read_text(
        encoding="utf-8"
    )


def test_a_run_that_another_process_holds_comes_last_and_keeps_its_row(tiny, tmp_path, monkeypatch):
    config = write(tmp_path, 'model = "ae_tiny"\nsize = 8\nepochs = 1\nlearning_rates = [0.01, 0.001]')
    out, trained, other = tmp_path / "out", [], ExitStack()
    other.enter_context(FileLock(out / ".ae_tiny-lr0.01-seed0.lock"))

    def train(settings):
        trained.append(settings.learning_rate)
        other.close()
        return jaxseg.train(settings)

    monkeypatch.setattr(compare, "train", train)
    jaxseg.compare(config, patients(tmp_path / "data"), out=out)
    rows = read_csv(out / "table.csv")
    assert trained == [0.001, 0.01] and [row["Rate"] for row in rows] == ["0.01", "0.001"]
    assert all(float(row[heading]) for row in rows for heading in ("Training MSE", "Test MSE", "Mean image's MSE"))


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.name)
def test_shipped_configs_name_models_of_one_task(path):
    assert len({preset(planned.settings.model).spec.task for planned in read_grid(path, {}).values()}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modles = ["dsc"]', "Did you mean 'models'"),
        ('models = ["dsk"]', "Did you mean 'dsc'"),
        ("[group]\nsize = 32", "double brackets"),
        ("seeds = 3", "takes a list"),
        ('models = ["dsc", "unet_1x4"]', "different tasks"),
        ("[[group]]\nsplit_seed = 1", "decides the split"),
        ("[[group]]\nsize = 32\n[[group]]\nsize = 64", "Give their groups a name"),
    ],
)
def test_a_faulty_grid_is_refused_before_anything_runs(tmp_path, text, message):
    with pytest.raises(jaxseg.JaxsegError, match=message):
        jaxseg.compare(write(tmp_path, text), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
