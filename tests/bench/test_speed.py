import json
import sys

import pytest

from bench import speed
from bench.harness import BenchError, Measurement, is_installed, measure
from bench.ratios import Ratio, Spread, ratios, table
from bench.workers.protocol import Job

JOB = Job("unet_vgg16", size=32, batch=2, images=4)


@pytest.fixture
def fake(tmp_path):
    def command(name, parameters=7, device="cpu"):
        arguments = map(str, (tmp_path / "diary", name, parameters, device))
        return {name: [sys.executable, "-m", "tests.bench.fake_worker", *arguments]}

    return command


def test_workers_are_built_once_and_take_turns(fake, tmp_path):
    results = measure(JOB, fake("jaxseg") | fake("torch"), rounds=1)
    assert (tmp_path / "diary").read_text().splitlines() == [
        *(f"{name} build unet_vgg16 32 2 4 arenas=1" for name in ("jaxseg", "torch")),
        *("jaxseg train", "torch train", "jaxseg train_cached", "jaxseg predict", "torch predict"),
        *("torch train", "jaxseg train", "jaxseg train_cached", "torch predict", "jaxseg predict"),
    ]
    first, second = results["torch"].seconds["train"]
    assert min(first, second) >= 0.01
    assert results["torch"].peak_bytes > 1e6


@pytest.mark.parametrize(
    ("peer", "message"),
    [
        (("torch", 8), "Parameters: jaxseg 7, torch 8"),
        (("torch", 7, "H100"), "jaxseg on cpu, torch on H100"),
        (("torch", "not a number"), "(?s)torch worker ended with status 1.*ValueError"),
        (("broken",), "(?s)broken worker ended with status 1.*out of luck"),
    ],
)
def test_an_unfair_or_failed_comparison_is_an_error(fake, peer, message):
    with pytest.raises(BenchError, match=message):
        measure(JOB, fake("jaxseg") | fake(*peer), rounds=1)


def timed(**seconds):
    return Measurement(7, "1.0", "cpu", seconds)


RESULTS = {
    "jaxseg": timed(train=[50, 2, 1, 4], train_cached=[9, 1, 1, 1], predict=[9, 2, 2, 2]),
    "keras": timed(train=[1, 5, 7, 9], predict=[99, 3, 3, 30]),
    "torch": timed(train=[99, 6, 6, 8], predict=[1, 4, 4, 4]),
}


def test_each_row_is_against_the_peer_with_the_lower_median_first_call_aside():
    assert ratios(RESULTS) == {
        "train": Ratio("torch", Spread(3, 2, 6)),
        "train_cached": Ratio("torch", Spread(6, 6, 8)),
        "predict": Ratio("keras", Spread(1.5, 1.5, 15)),
    }
    assert ratios({"jaxseg": RESULTS["jaxseg"]}) == ratios({"keras": RESULTS["keras"]}) == {}


def test_the_table_gives_times_an_image_and_a_step_and_owns_up_to_the_cache():
    lines = [" ".join(line.split()) for line in table(JOB, RESULTS).splitlines()]
    assert "training jaxseg 500.00 (250.00 to 1000.00) 1000.0 50.0 s 3.00 (2.00 to 6.00) x torch" in lines
    assert [line.startswith("training, cached") for line in lines if "no cache" in line] == [True]


def test_a_peer_is_installed_only_with_all_its_modules():
    assert is_installed(sys.executable, ["json"])
    assert not is_installed(sys.executable, ["json", "no_such_framework"])


def test_the_command_names_absent_peers_and_saves_every_time(fake, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(speed, "worker_commands", lambda _: fake("jaxseg") | fake("torch"))
    speed.main(["--models", "dsc", "--rounds", "2", "--out", str(tmp_path / "speed.json")])
    saved = json.loads((tmp_path / "speed.json").read_text())
    (model,) = saved["models"]
    assert "keras is absent" in capsys.readouterr().out
    assert (saved["absent"], model["size"], model["batch"], model["images"]) == (["keras"], 100, 2, 8)
    assert len(model["frameworks"]["torch"]["seconds"]["train"]) == 3
    assert model["ratios"]["train"]["peer"] == "torch"
    assert saved["machine"]["cores"] >= 1


@pytest.mark.parametrize("options", [["--images", "6"], ["--size", "100"], ["--size", "16"]])
def test_sizes_that_do_not_fit_are_refused_before_any_timing(options):
    with pytest.raises(BenchError, match=options[0]):
        speed.main(options)
