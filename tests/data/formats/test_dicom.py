import gzip
import warnings

import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate

from jaxseg.data.labels import LabelScheme
from jaxseg.data.measurements import measure
from jaxseg.data.read import Scan, list_scans
from jaxseg.data.write import output_name, write_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import (
    ORIGIN,
    PATIENT,
    SERIES,
    SPACING,
    dicom,
    item,
    multi_frame,
    noise,
    read,
    series,
    truncate,
    volume,
)

CT = noise(4, 24, 32, low=-1000, high=2000, dtype=np.int16)


def compressed(syntax, codec):
    def encode(dataset):
        stored = dataset.pixel_array.view(np.uint16) & (2**dataset.BitsStored - 1)
        dataset.PixelData = encapsulate([codec(stored)])
        dataset.file_meta.TransferSyntaxUID = syntax

    return encode


ENCODINGS = {
    "plain": None,
    "rle": lambda dataset: dataset.compress(uid.RLELossless),
    "deflated": lambda dataset: setattr(dataset.file_meta, "TransferSyntaxUID", uid.DeflatedExplicitVRLittleEndian),
    "jpeg": compressed(uid.JPEGLosslessSV1, lambda x: imagecodecs.jpeg8_encode(x, lossless=True, bitspersample=12)),
    "jpeg-ls": compressed(uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "htj2k": compressed(uid.HTJ2KLossless, lambda x: imagecodecs.htj2k_encode(x, reversible=True)),
    "jpeg 2000": compressed(
        uid.JPEG2000Lossless, lambda x: imagecodecs.jpeg2k_encode(x, codecformat="j2k", bitspersample=12)
    ),
}


def segmentation(path, frames):
    """A one-bit DICOM SEG from (slice number, segment, plane)."""

    def pack(dataset):
        dataset.PixelData = np.packbits(dataset.pixel_array, bitorder="little").tobytes()
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 1, 1, 0

    depths, segments, planes = zip(*frames, strict=True)
    groups = [{"SegmentIdentificationSequence": [item(ReferencedSegmentNumber=number)]} for number in segments]
    kind = {"SOPClassUID": uid.SegmentationStorage, "Modality": "SEG", "SegmentationType": "BINARY"}
    return multi_frame(path, np.array(planes, np.uint8), depths, groups, encode=pack, **kind)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_series_is_ordered_by_position_in_real_units(tmp_path, encoding):
    series(tmp_path, CT, bits=12, encode=ENCODINGS[encoding], RescaleSlope=2, RescaleIntercept=-24)
    case = read(tmp_path)
    assert np.array_equal(case.pixels[..., 0], 2 * CT - 24)
    assert (case.pixels.dtype, case.modality) == (np.int16, "CT")
    assert case.geometry.spacing == pytest.approx(SPACING[::-1])


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("keep", [0.08, 0.2, 0.9])
def test_a_truncated_slice_is_refused_by_name(tmp_path, encoding, keep):
    truncate(series(tmp_path, CT, bits=12, encode=ENCODINGS[encoding]) / "IM2", keep)
    with pytest.raises(JaxsegError, match="IM2"):
        read(tmp_path)


def test_an_empty_last_slice_is_refused_but_an_empty_marker_is_not(tmp_path):
    (series(tmp_path, CT) / "LOCKFILE").touch()
    assert len(read(tmp_path).pixels) == len(CT)
    (tmp_path / "IM10").touch()
    with pytest.raises(JaxsegError, match="damaged DICOM files: IM10"):
        read(tmp_path)


def test_an_oblique_series_lies_where_itk_puts_it_and_nothing_identifies_it(tmp_path):
    for z, plane in enumerate(CT):
        place = {
            "ImageOrientationPatient": [0, 0.8, 0.6, 0, 0.6, -0.8],
            "ImagePositionPatient": [9 - 3 * z, 2, 1],
        }
        dicom(tmp_path / "scan.1" / f"{z}.dcm", plane, **place)
    case = read(tmp_path / "scan.1")
    assert output_name(case.record).name == "scan.1.nii.gz"
    write_mask(path := tmp_path / "mask.nii.gz", (case.pixels[..., 0] > 500).view(np.uint8), case, LabelScheme((0, 1)))
    source = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "scan.1")))
    overlaid = sitk.Resample(sitk.ReadImage(path), source, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(overlaid), sitk.GetArrayFromImage(source) > 500)
    for secret in (PATIENT, SERIES):
        assert secret.encode() not in gzip.decompress(path.read_bytes()) + repr(case).encode()


def test_annotations_are_listed_with_their_series_and_doses_and_plans_are_not_scans(tmp_path):
    series(tmp_path, CT)
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=SERIES)])
    others = {
        "RTSTRUCT": {"ReferencedFrameOfReferenceSequence": [item(RTReferencedStudySequence=[study])]},
        "SEG": {"ReferencedSeriesSequence": [item(SeriesInstanceUID="1.2.3")]},
        "RTPLAN": {"SOPClassUID": uid.RTPlanStorage, "encode": lambda dataset: dataset.pop("Rows")},
        "RTDOSE": {"SOPClassUID": uid.RTDoseStorage},
    }
    for modality, attributes in others.items():
        dicom(tmp_path / modality, CT[0], Modality=modality, SeriesInstanceUID="1.9", **attributes)
    assert [(scan.path, bool(scan.annotation), scan.uids) for scan in list_scans(tmp_path)] == [
        (tmp_path, False, {SERIES}),
        (tmp_path / "RTSTRUCT", True, {SERIES}),
        (tmp_path / "SEG", True, {"1.2.3"}),
    ]
    assert SERIES not in repr(list_scans(tmp_path))
    assert np.array_equal(read(tmp_path).pixels[..., 0], CT)


def test_a_malformed_uid_is_not_printed(tmp_path):
    for path in series(tmp_path, CT).iterdir():
        path.write_bytes(path.read_bytes().replace(b"77777", b"0777x"))
    with warnings.catch_warnings(action="error"):
        assert read(tmp_path).geometry.shape == CT.shape


def test_a_tilted_gantry_gives_a_sheared_grid_and_the_true_volume(tmp_path):
    for z, plane in enumerate(CT):
        dicom(tmp_path / "ct" / f"{z}.dcm", plane, ImagePositionPatient=[0, z, 2 * z])
    case, everything = read(tmp_path / "ct"), np.ones(CT.shape, np.uint8)
    write_mask(tmp_path / "mask.nii", everything, case, LabelScheme((0, 1)))
    assert nibabel.load(tmp_path / "mask.nii").affine[:3, 2] == pytest.approx([0, -1, 2])
    assert measure(everything, case, LabelScheme((0, 1)))[0]["volume_mm3"] == CT.size * 0.5 * 0.75 * 2


def test_the_mask_of_a_tilted_series_lies_on_it_in_itk_and_itks_mask_is_read(tmp_path):
    for z, plane in enumerate(CT):
        dicom(tmp_path / "ct" / f"{z}.dcm", plane, z, ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28])
    case = read(tmp_path / "ct")
    write_mask(tmp_path / "mask.nii", (case.pixels[..., 0] > 500).view(np.uint8), case, LabelScheme((0, 1)))
    source = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "ct")))
    overlaid = sitk.Resample(sitk.ReadImage(tmp_path / "mask.nii"), source, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(overlaid), CT > 500)
    sitk.WriteImage(source > 500, tmp_path / "drawn.nrrd")
    for mask in ("mask.nii", "drawn.nrrd"):
        assert np.array_equal(read(tmp_path / "ct", tmp_path / mask).mask, CT > 500)


def test_a_radiograph_in_monochrome1_is_inverted_and_needs_no_position(tmp_path):
    stored = noise(6, 9, high=4096, dtype=np.uint16)
    for name in ("a.dcm", "b.dcm"):
        dicom(
            tmp_path / name,
            stored,
            photometric="MONOCHROME1",
            bits=12,
            ImagePositionPatient=None,
            PixelSpacing=None,
        )
    assert list_scans(tmp_path) == [Scan(tmp_path / "a.dcm"), Scan(tmp_path / "b.dcm")]
    case = read(tmp_path / "a.dcm")
    assert np.array_equal(case.pixels[0, ..., 0], 4095 - stored)
    assert case.geometry.spacing is None


def test_frames_of_one_file_have_their_own_positions_and_slopes(tmp_path):
    depths, slopes = [2, 0, 3, 1], np.array([1, 2, 0.5, 3])
    groups = [{"PixelValueTransformationSequence": [item(RescaleSlope=slopes[z], RescaleIntercept=0)]} for z in depths]
    case = read(multi_frame(tmp_path / "a.dcm", CT[depths], depths, groups))
    assert np.array_equal(case.pixels[..., 0], CT * slopes[:, None, None])
    assert case.geometry.grid.origin == ORIGIN


def test_two_series_and_a_localiser_in_one_folder_are_never_mixed(tmp_path):
    series(tmp_path, CT, "A")
    series(tmp_path, -CT, "B", SeriesInstanceUID="1.2.3")
    dicom(tmp_path / "scout", CT[0], ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    assert list_scans(tmp_path) == [Scan(tmp_path, "1"), Scan(tmp_path, "2"), Scan(tmp_path / "scout")]
    assert np.array_equal(read(tmp_path, series="1").pixels[..., 0], CT)
    assert np.array_equal(read(tmp_path, series="2").pixels[..., 0], -CT)
    with pytest.raises(JaxsegError, match="1: 4 files from A0; 2: 4 files from B0"):
        read(tmp_path)


@pytest.mark.parametrize(("depths", "cause"), [((0, 1, 2, 4), "1.25 to 2.5 mm apart"), ((0, 0, 1, 1), "one position")])
def test_missing_or_repeated_slices_are_refused(tmp_path, depths, cause):
    for number, z in enumerate(depths):
        dicom(tmp_path / f"{number}.dcm", CT[number], z)
    with pytest.raises(JaxsegError, match=cause):
        read(tmp_path)


def test_a_dicom_seg_agrees_with_the_same_mask_as_nrrd(tmp_path):
    labels = noise(*CT.shape, high=3) * np.uint8([0, 1, 0, 1])[:, None, None]
    folder = series(tmp_path / "ct", CT)
    seg = segmentation(folder / "seg.dcm", [(z, n, labels[z] == n) for n in (2, 1) for z in (3, 1)])
    for mask in (seg, volume(tmp_path / "mask.nrrd", labels, orientation="RAI")):
        assert np.array_equal(read(folder, mask).mask, labels)
    with pytest.raises(JaxsegError, match="segmentation, not an image"):
        read(seg)


@pytest.mark.parametrize(("z", "cause"), [(0.5, "a frame of .* but .*ct is"), (7, "a frame of")])
def test_a_dicom_seg_that_does_not_fit_is_refused(tmp_path, z, cause):
    seg = segmentation(tmp_path / "seg.dcm", [(0, 1, CT[0] > 0), (z, 2, CT[1] > 0)])
    with pytest.raises(JaxsegError, match=cause):
        read(series(tmp_path / "ct", CT), seg)
