import functools
import hashlib
import http.server
import io
import tempfile
import threading
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from jaxseg.data.dataset import open_dataset
from jaxseg.data.read import read_case
from jaxseg.data.sources import cheng
from jaxseg.errors import JaxsegError
from tests.data.small_sets import column, noise

PATIENTS = ["MR040240", "MR040240B", "100360", "97461"]


def image(number):
    return 12 * noise(number, (12, 20)).astype(np.int16)


def matlab_file(number):
    contents = io.BytesIO()
    with h5py.File(contents, "w", userblock_size=512) as file:
        file["cjdata/image"] = image(number).T
        file["cjdata/tumorMask"] = (image(number) > 2000).astype(np.uint8).T
        file["cjdata/label"] = [[float(max(number - 1, 1))]]
        file["cjdata/PID"] = np.array([[ord(letter)] for letter in PATIENTS[number - 1]], np.uint16)
    return contents.getvalue()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of archives on a loopback server, which stands in for the real host."""
    sums = {}
    for number, file_id in enumerate(cheng.MD5_BY_FILE_ID, 1):
        with zipfile.ZipFile(tmp_path / file_id, "w") as archive:
            archive.writestr(f"{number}.mat", matlab_file(number))
        sums[file_id] = hashlib.md5((tmp_path / file_id).read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(cheng, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(cheng, "MD5_BY_FILE_ID", sums)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield [tmp_path / file_id for file_id in sums]
        server.shutdown()


def test_the_set_is_downloaded_once_and_read_upright_at_full_depth(served):
    dataset = open_dataset("brain-tumor-cheng", masks=True)
    assert column(dataset.records, "patient") == ["MR040240", "MR040240", "100360", "97461"]
    assert column(dataset.records, "label") == ["meningioma", "meningioma", "glioma", "pituitary"]
    case = read_case(dataset.records[2])
    np.testing.assert_array_equal(case.pixels[0, ..., 0], image(3))
    np.testing.assert_array_equal(case.mask[0], image(3) > 2000)
    assert "Cheng" in dataset.notes[0]
    for archive in served:
        archive.unlink()
    assert open_dataset("brain-tumor-cheng", masks=True).digests == dataset.digests


def test_a_corrupt_or_missing_archive_is_refused_and_can_be_supplied(served, cache):
    good = served[1].read_bytes()
    served[1].write_bytes(good[:-1])
    (cache / "downloads/brain-tumor-cheng").mkdir(parents=True)
    with tempfile.NamedTemporaryFile(dir=cache / "downloads/brain-tumor-cheng", delete=False) as killed:  # as pooch's
        killed.write(good[:9])
    with pytest.raises(JaxsegError, match="MD5"):
        cheng.prepare()
    assert not Path(killed.name).exists()
    served[1].unlink()
    by_hand = cache / "downloads/brain-tumor-cheng" / f"{served[1].name}.zip"
    with pytest.raises(JaxsegError, match=f"fetch it yourself as .*{by_hand.name}"):
        cheng.prepare()
    by_hand.write_bytes(good)
    assert len(list(cheng.prepare().glob("images/*"))) == 4
