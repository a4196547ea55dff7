import json
import sys

import pytest

from bench import jobs, speed
from bench.harness import FAILED, TIME_LIMIT, BenchError, Measurement, is_installed, measure, wall_seconds
from bench.ratios import Comparison, Ratio, Spread
from bench.tables import summary, tables
from bench.workers.layouts import LAYOUTS
from bench.workers.protocol import Job
from jaxseg.models.catalogue import catalogue

JOB = Job("unet_vgg16", 32, 48, batch=2, steps=2, cached=True)


@pytest.fixture
def fake(tmp_path):
    def command(name, parameters=7, device="cpu"):
        arguments = map(str, (tmp_path / "diary", name, parameters, device))
        return {name: [sys.executable, "-m", "tests.bench.fake_worker", *arguments]}

    return command


def test_workers_are_built_once_and_take_turns(fake, tmp_path):
    results = measure(JOB, fake("jaxseg") | fake("torch"), rounds=1, limit=60)
    assert (tmp_path / "diary").read_text().splitlines() == [
        *(f"{name} build unet_vgg16 32x48 batch 2 arenas=1" for name in ("jaxseg", "torch")),
        *(f"{name} {row}" for row in ("predict", "train") for name in ("jaxseg", "torch", "torch", "jaxseg")),
        *["jaxseg train_cached"] * 2,
    ]
    first, second = results["torch"].seconds["train"]
    assert min(first, second) >= 0.01
    assert results["torch"].peak_bytes["train"] > 1e6


@pytest.mark.parametrize(
    ("peer", "message"),
    [(("torch", 8), r"jaxseg \[7, 1\], torch \[8, 1\]"), (("torch", 7, "H100"), "jaxseg on cpu, torch on H100")],
)
def test_an_unfair_comparison_is_an_error(fake, peer, message):
    with pytest.raises(BenchError, match=message):
        measure(JOB, fake("jaxseg") | fake(*peer), rounds=1, limit=60)


def test_a_failed_or_slow_worker_drops_out_and_the_others_go_on(fake):
    results = measure(JOB, fake("torch", "no number") | fake("broken") | fake("slow") | fake("jaxseg"), 1, limit=3)
    assert [result.stopped for result in results.values()] == [FAILED, FAILED, TIME_LIMIT, None]
    assert "ValueError" in results["torch"].log
    assert "out of luck" in results["broken"].log
    assert {row: len(times) for row, times in results["slow"].seconds.items()} == {"train": 0, "predict": 2}
    assert len(results["jaxseg"].seconds["train"]) == 2


RESULTS = Comparison(
    JOB,
    {
        "jaxseg": Measurement(seconds={"train": [50, 2, 1, 4], "train_cached": [9, 1, 1, 1], "predict": [9, 2, 2, 2]}),
        "keras": Measurement(seconds={"train": [1, 5, 7, 9], "predict": [99, 3, 3, 30]}),
        "torch": Measurement(seconds={"train": [99, 6, 6, 8], "predict": [1, 4, 4, 4]}),
        "onnxruntime": Measurement(seconds={"predict": [1, 1, 1, 1]}),
    },
)


def test_each_row_is_against_the_peer_with_the_lower_median_first_call_aside():
    assert RESULTS.ratio("train") == Ratio("torch", Spread(3, 2, 6))
    assert RESULTS.ratio("train_cached") == Ratio("torch", Spread(6, 6, 8))
    assert RESULTS.ratio("predict") == Ratio("keras", Spread(1.5, 1.5, 15))
    assert Comparison(JOB, {"jaxseg": RESULTS.frameworks["jaxseg"]}).ratio("train") is None


def test_the_summary_and_tables_own_up_to_what_was_not_measured():
    def other(model, ours):
        return Comparison(Job(model, 8, 8, 1, 1), {"jaxseg": ours, "torch": Measurement(seconds={"train": [1, 3]})})

    late = Measurement(seconds={"train": [9]}, stopped=TIME_LIMIT)
    comparisons = [RESULTS, other("dsc", Measurement(seconds={"train": [1, 4]})), other("dic", late)]
    assert summary(comparisons, "train") == {
        "minimum": 0.75,
        "worst": "dsc 8x8 batch 1",
        "geometric_mean": pytest.approx(1.5),
        "left_out": ["dic 8x8 batch 1"],
    }
    text = " ".join(tables(comparisons).split())
    assert "32x48 batch 2 500.00 1750.00 1500.00 3.00 (2.00 to 6.00) x torch 48.0 / 0.0 / 93.0" in text
    assert "dic 8x8 batch 1 time limit - 3000.00" in text
    assert "for want of a ratio: dic" in text


def test_every_named_model_has_peers():
    assert set(LAYOUTS) == set(catalogue())


def test_the_untuned_suite_pairs_every_size_with_every_batch():
    pairs = sorted((job.height, job.batch) for job in jobs.untuned(gpu=False))
    assert pairs == [(height, batch) for height in (100, 240, 512) for batch in (1, 2, 16)]


def test_a_peer_is_installed_only_with_all_its_modules():
    assert is_installed(sys.executable, ["json"])
    assert not is_installed(sys.executable, ["json", "no_such_framework"])


def test_a_timed_command_must_end_as_expected():
    assert wall_seconds([sys.executable, "-c", "exit(2)"], {}, status=2) > 0
    with pytest.raises(BenchError, match="status 1:\nno luck"):
        wall_seconds([sys.executable, "-c", "exit('no luck')"], {})


def test_the_command_saves_its_rows_and_reuses_those_that_still_hold(fake, tmp_path, monkeypatch):
    def builds(*flags, peer="torch"):
        monkeypatch.setattr(speed, "worker_commands", lambda *_: fake("jaxseg") | fake(peer))
        speed.main(["--out", str(tmp_path / "speed.json"), "--models", "dsc", *flags])
        return (tmp_path / "diary").read_text().count("jaxseg build")

    monkeypatch.setattr(speed, "has_gpu", lambda: False)
    assert [builds(), builds("dic"), builds("--rounds", "1"), builds("--rounds", "1", "--again")] == [1, 2, 3, 4]
    saved = json.loads((tmp_path / "speed.json").read_text())
    assert list(saved["rows"]) == ["dsc 100x100 batch 2", "dic 200x200 batch 2"]
    assert saved["rows"]["dsc 100x100 batch 2"]["ratios"]["train"]["peer"] == "torch"
    assert saved["summary"]["models"]["train"]["worst"] == "dsc 100x100 batch 2"
    assert (tmp_path / "speed.png").stat().st_size > 0
    for _ in range(2):
        with pytest.raises(BenchError, match="workers failed"):
            builds(peer="broken")
    assert (tmp_path / "diary").read_text().count("broken build") == 2
