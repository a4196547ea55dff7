import runpy
from pathlib import Path
from unittest import mock

import pytest
from tensorboardX.proto.event_pb2 import Event

from jaxseg.decoders import DECODERS
from jaxseg.encoders import ENCODERS


def logged(folder):
    """(epoch, name, value) from a TensorBoard file: records of a length, a checksum, an event and a checksum."""
    data = next(folder.iterdir()).read_bytes()
    while data:
        length = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        yield from ((event.step, one.tag, one.simple_value) for one in event.summary.value)


CLAIMS = {
    "own_decoder_and_loss": lambda names: names["dice"] > 0.8,
    "tensorboard_callback": lambda names: (
        (2, "val_loss", pytest.approx(names["run"].history[1]["val_loss"])) in logged(names["folder"] / "logs")
    ),
    "own_model": lambda names: names["losses"][-1] < names["losses"][0] / 2,
    "new_encoder": lambda names: names["dice"] > 0.6,
    "from_nnx": lambda names: names["losses"][-1] < names["losses"][0] / 2,
    "fast_convolution": lambda names: names["error"] < 1e-4,
}
EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
IN_THE_TUTORIAL = "synthetic_scans"  # test_docs.py runs it


@pytest.mark.parametrize("path", [path for path in EXAMPLES if path.stem != IN_THE_TUTORIAL], ids=lambda p: p.stem)
def test_the_example_does_what_it_says(path, tmp_path):
    with mock.patch.dict(ENCODERS), mock.patch.dict(DECODERS), mock.patch("tempfile.tempdir", str(tmp_path)):
        assert CLAIMS[path.stem](runpy.run_path(str(path)))
