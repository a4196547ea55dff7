import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.data.scan_files import dicom, item, noise, read

NOWHERE = dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
ANATOMY = noise(3, 8, 8, low=100, high=400, dtype=np.int16)
CODECS = {
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: lambda x: imagecodecs.jpeg8_encode(x, lossless=True),
    uid.HTJ2KLossless: lambda x: imagecodecs.htj2k_encode(x, reversible=True, rgb=False),
}


@pytest.mark.parametrize("syntax", CODECS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(("photometric", "red"), [("YBR_FULL", (76, 85, 255)), ("RGB", (254, 0, 0))])
def test_compressed_colours_become_rgb(tmp_path, syntax, photometric, red):
    def encode(dataset):
        dataset.PixelData = encapsulate([CODECS[syntax](stored)])
        dataset.file_meta.TransferSyntaxUID = syntax

    stored = np.full((8, 9, 3), red, np.uint8)
    case = read(dicom(tmp_path / "a.dcm", stored, photometric=photometric, encode=encode))
    assert np.array_equal(case.pixels, np.full((1, 8, 9, 3), (254, 0, 0)))


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
def test_a_modality_table_is_applied(tmp_path, photometric):
    table = item(LUTDescriptor=[256, 0, 16], LUTData=(np.arange(256, dtype="<u2") ** 2).tobytes())
    case = read(dicom(tmp_path / "a.dcm", noise(4, 4), photometric=photometric, ModalityLUTSequence=[table]))
    real = noise(4, 4, dtype=int) ** 2
    assert np.array_equal(case.pixels[0, ..., 0], real if photometric == "MONOCHROME2" else 65535 - real)


@pytest.mark.parametrize(
    ("modality", "padding", "limit", "kept"),
    [("MR", 16383, None, False), ("MR", -9000, -8000, False), ("MR", 90, None, True), ("CT", -2000, None, True)],
)
def test_padding_never_squeezes_the_anatomy(tmp_path, modality, padding, limit, kept):
    stored = ANATOMY.copy()
    stored[0], stored[1, :3] = padding, limit or padding
    for z, plane in enumerate(stored):
        tags = {"PixelPaddingValue": padding, "PixelPaddingRangeLimit": limit, "RescaleIntercept": -50}
        dicom(tmp_path / f"{z}.dcm", plane, z, Modality=modality, **tags)
    real = stored == ANATOMY
    expected = stored if kept else np.where(real, stored, stored[real].min())
    assert np.array_equal(read(tmp_path).pixels[..., 0], expected - 50)


def region(delta):
    return item(PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=3, PhysicalDeltaX=delta, PhysicalDeltaY=0.01)


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({"ImagerPixelSpacing": [0.1, 0.2]}, (0.1, 0.2)),
        ({"ImagerPixelSpacing": [0.2, 0.4], "EstimatedRadiographicMagnificationFactor": 2}, (0.1, 0.2)),
        ({"ImagerPixelSpacing": [5, 5], "PixelSpacing": [0.1, 0.2]}, (0.1, 0.2)),
        ({"SequenceOfUltrasoundRegions": [region(0.02)]}, (0.1, 0.2)),
        ({"SequenceOfUltrasoundRegions": [region(0.02), region(0.05)]}, None),
        ({"ImagerPixelSpacing": [0, 0]}, None),
    ],
)
def test_a_flat_image_takes_its_spacing_from_where_its_modality_keeps_it(tmp_path, tags, spacing):
    found = read(dicom(tmp_path / "a.dcm", ANATOMY[0], **NOWHERE | tags)).geometry.spacing
    assert (found and found[1:]) == pytest.approx(spacing)


@pytest.mark.parametrize("gap", [4.4, -4.4])
def test_nuclear_medicine_slices_follow_the_first_by_their_signed_distance(tmp_path, gap):
    detector = item(ImagePositionPatient=[1, 2, 3], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    tags = NOWHERE | {"Modality": "NM", "PixelSpacing": [4, 4], "SpacingBetweenSlices": gap}
    case = read(dicom(tmp_path / "a.dcm", ANATOMY, DetectorInformationSequence=[detector], **tags))
    assert case.geometry.spacing == pytest.approx((4.4, 4, 4))
    assert np.array_equal(case.pixels[..., 0], ANATOMY if gap > 0 else ANATOMY[::-1])
    assert read(dicom(tmp_path / "b.dcm", ANATOMY, **tags)).geometry.spacing == pytest.approx((4.4, 4, 4))


def test_files_without_a_preamble_are_read(tmp_path):
    for z, plane in enumerate(ANATOMY):
        bare = pydicom.Dataset(pydicom.dcmread(dicom(tmp_path / f"{z}.dcm", plane, z)))
        bare.save_as(tmp_path / f"{z}.dcm", implicit_vr=True)
    assert b"DICM" not in (tmp_path / "0.dcm").read_bytes()
    assert np.array_equal(read(tmp_path).pixels[..., 0], ANATOMY)
