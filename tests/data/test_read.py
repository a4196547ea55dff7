import subprocess
import sys

import numpy as np
import pytest

from jaxseg.data.case import Case
from jaxseg.data.read import list_scans
from jaxseg.errors import JaxsegError
from tests.data.scan_files import noise, picture, read, volume


def test_scans_are_listed_in_natural_order_without_junk(tmp_path):
    for name in ("s10.png", "s2.PNG", "s1.png", "sub/a.jpg", "._s1.png", "__MACOSX/s1.png"):
        picture(tmp_path / name, noise(4, 4), format="PNG")
    for name in (".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_bytes(bytes(200))
    volume(tmp_path / "v.mhd", noise(4, 4, 4))
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    names = [scan.path.relative_to(tmp_path).as_posix() for scan in list_scans(tmp_path)]
    assert names == ["s1.png", "s2.PNG", "s10.png", "sub/a.jpg", "v.mhd"]


def test_a_mask_of_another_size_is_refused_showing_both(tmp_path):
    with pytest.raises(JaxsegError, match=r"mask\.png is 6 x 9 pixels, but .*a\.png is 9 x 6"):
        read(picture(tmp_path / "a.png", noise(6, 9)), picture(tmp_path / "mask.png", noise(9, 6)))


@pytest.mark.parametrize(
    ("name", "cause"), [("gone.png", "does not exist"), ("a.txt", "no known format"), ("", "no DICOM series")]
)
def test_what_is_no_scan_is_refused(tmp_path, name, cause):
    (tmp_path / "a.txt").write_text("text")
    with pytest.raises(JaxsegError, match=f"{name}.*{cause}"):
        read(tmp_path / name)


@pytest.mark.parametrize("array", [np.zeros(4), np.zeros((0, 4)), np.full((4, 4), np.nan)])
def test_an_array_that_is_no_image_is_refused(array):
    with pytest.raises(JaxsegError, match="array"):
        Case.from_array(array)


def test_a_png_needs_no_heavy_library(tmp_path):
    script = (
        "import sys, pathlib; from jaxseg.data import case, labels, read, write;"
        "read.read_case(case.Record('a', (pathlib.Path(sys.argv[1]),)));"
        "print(*{'SimpleITK', 'nibabel', 'pydicom', 'tifffile', 'imagecodecs', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, picture(tmp_path / "a.png", noise(4, 4))]
    assert subprocess.check_output(command, text=True).split() == []
