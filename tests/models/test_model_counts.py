"""The contract of every model also checks its stored counts."""

import json
import subprocess
import sys

import jaxseg
from jaxseg.files import read_csv
from jaxseg.model_counts import TABLE, stored_counts
from jaxseg.models import catalogue, model_spec


def test_the_command_lists_every_model_without_jax():
    script = "import sys, jaxseg.cli; jaxseg.cli.main(['models', '--json']); assert 'jax' not in sys.modules"
    listed = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert [row["name"] for row in listed] == list(catalogue.catalogue())
    assert listed == jaxseg.list_models()


def test_the_table_can_be_written_anew(tmp_path, monkeypatch):
    one = {"unet_1x4": catalogue.preset("unet_1x4")}
    monkeypatch.setattr(catalogue, "catalogue", lambda: one)
    catalogue.store_counts(tmp_path / "counts.csv")
    assert read_csv(tmp_path / "counts.csv") == [row for row in read_csv(TABLE) if row["name"] in one]


def test_the_models_of_a_registered_encoder_are_counted_too(tiny):
    added = [row for row in jaxseg.list_models() if row not in stored_counts()]
    assert [row["name"] for row in added] == ["unet_tiny", "ae_tiny", "clf_tiny"]
    assert added[0] == {"name": "unet_tiny", "task": "segmentation", **model_spec("unet_tiny").counts()}
