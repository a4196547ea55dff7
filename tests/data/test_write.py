from pathlib import Path

import numpy as np
import pytest
import tifffile

from jaxseg.data.case import Case, MaskFile, Record
from jaxseg.data.label_values import COLOUR
from jaxseg.data.labels import LabelScheme
from jaxseg.data.masks import with_mask
from jaxseg.data.measurements import measure
from jaxseg.data.write import output_name, write_map, write_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import noise, picture, read, volume

CLASSES = noise(5, 6, 7, high=3)
LABELS = LabelScheme((0, 2, 7))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.b.JPEG", "a.b.png"), ("a.NII.GZ", "a.nii.gz"), ("a.mhd", "a.mha"), ("a.dcm", "a.nii.gz")],
)
def test_an_output_keeps_its_stem_and_sub_folder(name, expected):
    assert output_name(Record(f"sub/{name}", (Path(name),))) == Path("sub", expected)


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz", "a.nrrd"])
@pytest.mark.parametrize("values", [(0, 2, 7), (0, -1, 70000), (0, 255, COLOUR | 0x00FF00)])
def test_a_volumes_mask_reads_back_with_the_same_values(tmp_path, name, values):
    if name == "a.tif":
        tifffile.imwrite(tmp_path / name, CLASSES)
    else:
        volume(tmp_path / name, CLASSES, orientation="RSP")
    case = read(tmp_path / name)
    write_mask(path := tmp_path / "out" / output_name(case.record), CLASSES, case, LabelScheme(values))
    assert [file.name for file in path.parent.iterdir()] == [name]
    assert np.array_equal(with_mask(case, [MaskFile(path)]).mask, np.take(values, CLASSES))


@pytest.mark.parametrize(("channels", "name", "scale"), [(1, "a.png", 255), (3, "a.png", 255), (2, "a.tif", 1)])
def test_a_map_is_a_png_where_it_fits_and_a_float_tiff_elsewhere(tmp_path, channels, name, scale):
    values = noise(1, 6, 7, channels) / np.float32(255)
    assert write_map(tmp_path / "a.png", values, Case.from_array(values)) == tmp_path / name
    np.testing.assert_allclose(read(tmp_path / name).pixels, values * scale, atol=1e-4)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_format_that_cannot_hold_the_mask_is_refused(tmp_path, name):
    with pytest.raises(JaxsegError, match=name):
        write_mask(tmp_path / name, CLASSES, Case.from_array(CLASSES[..., None]), LABELS)
    assert not any(tmp_path.iterdir())


def test_sizes_are_in_millimetres_only_where_the_spacing_is_known(tmp_path):
    classes = np.zeros((2, 6, 7), np.uint8)
    classes[:, :2, :4] = 2
    cases = {
        (16, None, 7.5): read(volume(tmp_path / "a.nii", classes)),
        (8, 3.0, None): read(volume(tmp_path / "b.nii", classes[:1])),
        (8, None, None): read(picture(tmp_path / "c.png", classes[0])),
    }
    for sizes, case in cases.items():
        absent, present = measure(case.pixels[..., 0], case, LABELS)
        assert (absent["label"], absent["pixels"]) == ("2", 0)
        assert [present[key] for key in ("label", "pixels", "area_mm2", "volume_mm3")] == ["7", *sizes]
        assert present["volume_ml"] == (sizes[2] and sizes[2] / 1000)
