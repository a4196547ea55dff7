import json

import pytest

from bench import dice
from bench.harness import BenchError


@pytest.fixture
def trained(monkeypatch):
    """The runs made so far, by stand-ins for the two trainers."""
    calls = []

    def train(name, data, minutes, seed, run):
        assert not run.exists()
        calls.append((name, seed))
        return {"seconds": 70 + seed, "training_seconds": 60, "steps": 9, "dice": {name: [0.5 + seed / 10, 0.7]}}

    monkeypatch.setattr(dice, "run_jaxseg", lambda *arguments: train("jaxseg", *arguments))
    monkeypatch.setattr(dice, "run_peer", lambda _, *arguments: train("smp", *arguments))
    return calls


def test_runs_alternate_and_only_finished_ones_are_reused(trained, tmp_path, capsys):
    common = ["--data", "set.csv", "--minutes", "1", "--out", str(tmp_path)]
    dice.main([*common, "--seeds", "1"])
    (tmp_path / "set/jaxseg-1min-seed2").mkdir()
    dice.main([*common, "--torch-python", "sh", "--peer-seeds", "0"])
    assert trained == [("jaxseg", 1), ("jaxseg", 0), ("smp", 0), ("jaxseg", 2)]
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert (
        "jaxseg 0 1 2 0.600 (0.500 to 0.700) 0.700 (0.700 to 0.700) "
        "9 (9 to 9) 60 (60 to 60) 11 (10 to 12) 71 (70 to 72)" in lines
    )
    assert "smp 0 0.500 0.700 9 60 10 70" in lines
    assert len(json.loads((tmp_path / "dice-1min.json").read_text())["runs"]) == 4


def test_a_run_on_other_data_is_not_reused(trained, tmp_path):
    dice.main(["--data", "one/set.csv", "--minutes", "1", "--out", str(tmp_path)])
    with pytest.raises(BenchError, match=r"trained on .*one/set\.csv"):
        dice.main(["--data", "other/set.csv", "--minutes", "1", "--out", str(tmp_path)])
