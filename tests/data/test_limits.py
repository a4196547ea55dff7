import struct
import tracemalloc
import zlib

import nibabel
import numpy as np
import pytest
import tifffile

from jaxseg.data.grid import Grid
from jaxseg.data.labels import fit_labels
from jaxseg.data.limits import require_within_limits
from jaxseg.data.measurements import measure
from jaxseg.data.preprocessing import fit_preprocessing
from jaxseg.data.summary import summarise
from jaxseg.data.write import write_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import dicom, noise, picture, read
from tests.stand_in import stand_in


def png(path):
    stored = bytearray(picture(path, noise(4, 4)).read_bytes())
    stored[16:24] = struct.pack(">II", 60_000, 60_000)
    stored[29:33] = struct.pack(">I", zlib.crc32(stored[12:29]))
    path.write_bytes(stored)


def tiff(path):
    tifffile.imwrite(path, noise(4, 4), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(60_000)


def nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    path.write_bytes(header.binaryblock + bytes(4))


# These files hold next to no pixels, so only a refusal from the header can name the limit.
OVERSIZED = {
    "a.png": png,
    "a.tif": tiff,
    "a.nii": nifti,
    "a.nrrd": lambda path: path.write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: gzip\n\n"
    ),
    "a.mha": lambda path: path.write_text(
        "NDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    ),
    "a.dcm": lambda path: dicom(path, noise(4, 4), encode=lambda d: d.update({"Rows": 60_000, "Columns": 60_000})),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_file_past_a_limit_is_refused_from_its_header(tmp_path, name):
    OVERSIZED[name](tmp_path / name)
    with pytest.raises(JaxsegError, match=f"{name} has .* past the limit of"):
        read(tmp_path / name)


def test_a_long_ct_is_within_the_limits_and_twice_that_is_not():
    require_within_limits("ct", 2000, 512, 512)
    with pytest.raises(JaxsegError, match="512 x 512 x 4000"):
        require_within_limits("ct", 4000, 512, 512)


def test_a_ct_goes_in_and_out_with_no_float_copy(tmp_path):
    stored = noise(1, 128, 128, high=2000, dtype=np.int16).repeat(400, axis=0)
    image = nibabel.Nifti1Image(stored.T, np.eye(4))
    image.header.set_slope_inter(1, -1024)
    image.to_filename(tmp_path / "ct.nii")
    nibabel.Nifti1Image((stored.T > 1990).astype(np.uint8), np.eye(4)).to_filename(tmp_path / "mask.nii")
    tracemalloc.start()
    try:
        case = read(tmp_path / "ct.nii", tmp_path / "mask.nii")
        summaries = [summarise(case)]
        labels, preprocessing = fit_labels(summaries)[0], fit_preprocessing(summaries, Grid.fixed(32))
        (prediction,) = stand_in(lambda x: x, preprocessing).predictions([case])
        write_mask(tmp_path / "out.nii", prediction.classes, case, labels)
        measure(prediction.classes, case, labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5.5 * stored.size  # two bytes a voxel for the scan, and one each for three masks
