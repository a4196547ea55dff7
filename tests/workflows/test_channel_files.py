"""A run whose cases have a file for each channel, from a manifest to folders."""

import numpy as np
import pytest

import jaxseg
from jaxseg import JaxsegError
from tests.tiny import QUICK, save, scan


def write_cases(folder, channels=("t2", "adc")):
    """Only the first channel shows the lesion, so the order matters."""
    for patient in range(10):
        image, mask = scan(patient)
        for name, pixels in zip((*channels, "gt"), (image, scan(patient + 50)[0], mask), strict=True):
            save(folder / f"p{patient}/p{patient}_{name}.png", pixels)
    return folder


def test_channels_keep_their_order_and_labels_their_names(tiny, tmp_path):
    data, table = write_cases(tmp_path / "data"), tmp_path / "cases.csv"
    jaxseg.check(data, manifest=table)
    rows = [line.split(",") for line in table.read_text(encoding="utf-8-sig").splitlines()]
    assert rows[0][:2] == ["image_adc", "image_t2"]
    table.write_text("\n".join(",".join([second, first, *rest]) for first, second, *rest in rows))
    run = jaxseg.train(model="unet_tiny", data=table, names={255: "lesion"}, out=tmp_path / "run", **QUICK)
    model = jaxseg.load(run)
    assert (model.preprocessing.channel_names, model.labels.names[1]) == (("t2", "adc"), "lesion")

    assert jaxseg.evaluate(run, data) == run.metrics["test"]
    assert len(jaxseg.predict(run, data, out=tmp_path / "masks")) == 10
    assert jaxseg.score(tmp_path / "masks", data, names=["255=lesion"]) == jaxseg.evaluate(run, table, split="all")
    stacked = np.dstack([scan(3)[0], scan(53)[0]])
    np.testing.assert_array_equal(model.probabilities(data / "p3"), model.probabilities(stacked))
    with pytest.raises(JaxsegError, match="takes the channels t2, adc, but the files are called dwi, t2w"):
        jaxseg.evaluate(run, write_cases(tmp_path / "other", ("t2w", "dwi")))
