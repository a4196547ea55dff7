from dataclasses import replace

import msgspec
import numpy as np
import pytest

from jaxseg import Config
from jaxseg.data.case import Case, Geometry
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing, fit_preprocessing
from jaxseg.data.summary import summarise
from jaxseg.errors import JaxsegError
from tests.data.scan_files import disc, noise, read, volume

GREY, COLOUR = noise(48, 48), noise(48, 48, 3)
MRI = disc() * noise(48, 48, low=100, high=900, dtype=np.float32)
CT = np.where(disc(), 40, -1000).astype(np.int16) + noise(48, 48, low=-20, high=20, dtype=np.int16)


def fit(*arrays, spacing=None, patches=False, **options):
    cases = [Case.from_array(array, f"case{index}") for index, array in enumerate(arrays)]
    return fit_preprocessing(
        [summarise(case) for case in cases], Grid.fixed(48, spacing=spacing, patches=patches), **options
    )


def seen(preprocessing, array):
    return preprocessing.slices(Case.from_array(array))[0].squeeze()


def test_8_bit_is_divided_by_255_in_whatever_type_it_comes():
    for form in (
        GREY,
        GREY.astype(int),
        GREY / 255,
        np.dstack([GREY] * 3),
        np.dstack([GREY] * 3 + [GREY | 255]),
    ):
        np.testing.assert_allclose(seen(fit(GREY), form), GREY / 255, atol=1e-6)


def test_deep_values_given_to_an_8_bit_model_are_scaled_with_a_warning(caplog):
    np.testing.assert_array_equal(seen(fit(GREY), MRI), seen(fit(MRI), MRI))
    assert "deeper than" in caplog.text


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (70, 0), (0.01, -4.7), (30, -20000)])
def test_mri_of_any_scale_looks_the_same(gain, offset):
    np.testing.assert_allclose(seen(fit(MRI), MRI * gain + offset), seen(fit(MRI), MRI), atol=1e-5)


def test_no_depth_is_lost_and_a_hot_pixel_changes_nothing_else():
    deep = np.arange(30000, 30000 + 48 * 48, dtype=np.uint16).reshape(48, 48)
    plain = seen(fit(deep), deep)
    assert len(np.unique(plain)) == deep.size
    deep[-1, -1] = 65535
    np.testing.assert_array_equal(seen(fit(deep), deep)[:-1], plain[:-1])


def test_a_set_of_mixed_depths_is_scaled_case_by_case():
    deep = GREY.astype(np.uint16) * 16
    np.testing.assert_allclose(seen(fit(GREY, deep), GREY), seen(fit(GREY, deep), deep), atol=1e-6)


def test_a_blank_deep_image_is_black():
    assert not seen(fit(MRI), np.full((48, 48), 1e20)).any()


def test_ct_keeps_its_units_whatever_else_is_in_the_scan():
    padded = CT.copy()
    padded[:4], padded[-8:] = -3024, 1500
    for scan in (CT, padded):
        np.testing.assert_allclose(seen(fit(padded), scan), (scan / 2000 + 0.5).clip(0), atol=1e-6)
    with pytest.raises(JaxsegError, match="8-bit, but the model takes CT"):
        seen(fit(CT), GREY)


def test_a_window_is_level_and_width_and_leaves_pet_alone():
    both = np.dstack([CT, MRI])
    preprocessing = fit(both, window=(40, 400), spacing=None, patches=True)
    assert msgspec.json.decode(msgspec.json.encode(preprocessing), type=Preprocessing) == preprocessing
    expected = np.dstack([((CT + 160) / 400).clip(0, 1), seen(fit(MRI), MRI)])
    np.testing.assert_allclose(seen(preprocessing, both), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{"window": (40, 0)}, {"spacing": 0}, {"spacing": np.nan}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(JaxsegError, match="positive"):
        Config(**options)


def test_grey_and_colour_mix_but_other_channels_must_match(tmp_path):
    assert fit(GREY, np.dstack([GREY] * 3)).channels == 1
    np.testing.assert_allclose(seen(fit(GREY, COLOUR), GREY), np.dstack([GREY / 255] * 3), atol=1e-6)
    with pytest.raises(JaxsegError, match=r"array has 3 channel\(s\), but the model takes 1"):
        seen(fit(GREY), COLOUR)
    with pytest.raises(JaxsegError, match=r"case0 has 1 channel\(s\), but case1 has 2"):
        fit(GREY, COLOUR[..., :2])
    sequences = read(tuple(volume(tmp_path / f"{index}.nii", COLOUR[None, ..., index]) for index in range(3)))
    with pytest.raises(JaxsegError, match=r"has 1 channel\(s\), but the model takes 3"):
        seen(fit_preprocessing([summarise(sequences)], Grid.fixed(48)), GREY)


@pytest.mark.parametrize(("spacing", "diameter"), [(None, 32), (1.0, 24), (2.0, 12)])
def test_a_disc_stays_round_when_its_pixels_are_not_square(spacing, diameter):
    stretched = Case.from_array(255 * disc().repeat(3, axis=1)[:40])
    case = replace(stretched, geometry=Geometry((1, 40, 144), (5.0, 1.0, 1 / 3)))
    inside = Preprocessing(Grid.fixed(64, spacing=spacing)).slices(case)[0, ..., 0] > 0.5
    assert [inside.any(axis).sum() for axis in (0, 1)] == pytest.approx([diameter] * 2, abs=1)


def test_resampling_needs_a_known_spacing():
    with pytest.raises(JaxsegError, match="array has no pixel spacing"):
        seen(fit(GREY, spacing=1.0), GREY)
