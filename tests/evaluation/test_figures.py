import numpy as np
import pytest
from PIL import Image

from jaxseg.reporting.figures import colour, contact_sheet, overlay, save_overlay, tile
from tests.evaluation.cases import label_map, make_case, square

LABELS = label_map(0, 1, 2)
EMPTY = LABELS.coverage(square(0, 0))


def colours(path):
    with Image.open(path) as picture:
        return {colour for _, colour in picture.getcolors(1 << 24)}


def test_overlay_marks_only_the_mask_and_leaves_its_input_alone():
    image = np.full((16, 16, 3), 90, np.uint8)
    picture = overlay(image, LABELS.coverage(2 * square(4, 5)))
    np.testing.assert_array_equal((picture != 90).any(-1), square(4, 5))
    assert tuple(picture[4, 4]) == colour(2) != tuple(picture[6, 6])
    assert (image == 90).all()


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_deep_images_are_stretched_not_clipped(dtype):
    ramp = np.linspace(-30000, 30000, 256).astype(dtype).reshape(16, 16, 1)
    grey = overlay(ramp, EMPTY)[..., 0].ravel()
    assert (grey[0], grey[-1]) == (0, 255)
    assert len(set(grey)) > 240
    assert not overlay(np.zeros_like(ramp), EMPTY).any()


def test_tiles_keep_physical_proportions():
    assert tile(make_case(square(0, 4), spacing=(1, 4, 1)), 0, None).size == (48, 192)


def test_an_image_keeps_its_size_and_a_volume_shows_its_marked_slices(tmp_path):
    save_overlay(tmp_path / "flat.png", make_case(square(0, 4)), square(0, 4)[None], LABELS)
    volume = np.zeros((90, 16, 16), np.uint8)
    volume[[41, 42]] = square(4, 4)
    save_overlay(tmp_path / "volume.png", make_case(volume), volume, LABELS)
    with Image.open(tmp_path / "flat.png") as flat, Image.open(tmp_path / "volume.png") as montage:
        assert (flat.size, montage.width // 256) == ((16, 16), 2)
    assert colour(1) in colours(tmp_path / "volume.png")


@pytest.mark.parametrize("labels", [None, label_map(0, 4)])
def test_contact_sheet_finds_the_slice_with_the_mask(tmp_path, labels):
    volume = np.zeros((9, 16, 16), np.uint8)
    volume[1] = 4 * square(4, 4)
    contact_sheet(tmp_path / "sheet.png", [make_case(volume, name="é.nii")], labels)
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert (sheet.getpixel((48, 48)) == colour(1)) == (labels is not None)
