"""SEG and RTSTRUCT as they are written, read back by the standard's rules and not by the readers under test."""

import numpy as np
import pydicom
import pytest
from matplotlib.path import Path as Polygon
from pydicom import uid

from jaxseg.data.case import Record
from jaxseg.data.formats import dicom_annotations, dicom_seg_writer, rtstruct_writer
from jaxseg.data.formats.dicom_source import require_source
from jaxseg.errors import JaxsegError
from tests.data.scan_files import PATIENT, SERIES, dicom, item, multi_frame, noise, read, series, volume

WRITERS = {"seg": dicom_seg_writer.write, "rtstruct": rtstruct_writer.write}
SCAN = noise(4, 21, 27, high=1000, dtype=np.int16)  # its frames do not end on a byte
ROW, COLUMN = 0.75, 0.5
PLANES = {  # the orientation, and the step between slices
    "axial": ([1, 0, 0, 0, 1, 0], [0, 0, 1.25]),
    "prone": ([-1, 0, 0, 0, -1, 0], [0, 0, -1.25]),
    "thin sagittal": ([0, 1, 0, 0, 0, -1], [0.6, 0, 0]),
    "oblique": ([0.8, 0.6, 0, -0.36, 0.48, 0.8], [1.44, -1.92, 1.8]),
    "tilted": ([1, 0, 0, 0, 0.96, -0.28], [0, 0, 2]),
}


def masks_of(pixels):
    """Overlapping noise, which is all single pixels, thin lines, holes and islands in holes, and an empty mask."""
    return {"dense": pixels > 250, "sparse": pixels % 7 == 0, "none": pixels < 0, "all": pixels >= 0}


def source(folder, plane="axial", **attributes):
    orientation, step = PLANES[plane]
    for z, pixels in enumerate(SCAN):
        place = {"ImagePositionPatient": np.round(np.multiply(step, z) - 7, 4).tolist()}
        jittered = np.round(np.add(orientation, 1e-6 * z), 6).tolist()
        dicom(folder / f"{z}.dcm", pixels, ImageOrientationPatient=jittered, **place, **attributes)
    return read(folder), [pydicom.dcmread(folder / f"{z}.dcm") for z in range(len(SCAN))]


def read_seg(dataset, slices):
    masks = {segment.SegmentNumber: np.zeros(SCAN.shape, bool) for segment in dataset.SegmentSequence}
    bits = np.unpackbits(np.frombuffer(dataset.PixelData, np.uint8), bitorder="little")
    planes = bits[: dataset.NumberOfFrames * SCAN[0].size].reshape(-1, *SCAN.shape[1:])
    for plane, frame in zip(planes, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        image = frame.DerivationImageSequence[0].SourceImageSequence[0]
        z = [one.SOPInstanceUID for one in slices].index(image.ReferencedSOPInstanceUID)
        assert frame.PlanePositionSequence[0].ImagePositionPatient == slices[z].ImagePositionPatient
        holder = frame if "SegmentIdentificationSequence" in frame else dataset.SharedFunctionalGroupsSequence[0]
        masks[holder.SegmentIdentificationSequence[0].ReferencedSegmentNumber][z] = plane
    normal = np.cross(*np.reshape(slices[0].ImageOrientationPatient, (2, 3)))
    gap = abs(np.subtract(slices[1].ImagePositionPatient, slices[0].ImagePositionPatient) @ normal)
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert [measures.SliceThickness, measures.SpacingBetweenSlices] == pytest.approx([gap, gap], abs=1e-3)
    assert dataset.SegmentsOverlap == ("YES" if sum(masks.values()).max() > 1 else "NO")
    return {segment.SegmentLabel: masks[segment.SegmentNumber] for segment in dataset.SegmentSequence}


def read_rtstruct(dataset, slices):
    """By uniting the contours, so that a hole survives only as a keyhole."""
    masks, centres = {}, np.indices(SCAN.shape[1:]).reshape(2, -1).T
    for roi, drawn in zip(dataset.StructureSetROISequence, dataset.ROIContourSequence, strict=True):
        mask = masks[roi.ROIName] = np.zeros(SCAN.shape, bool)
        for contour in drawn.get("ContourSequence", []):
            z = [one.SOPInstanceUID for one in slices].index(contour.ContourImageSequence[0].ReferencedSOPInstanceUID)
            across, down = np.reshape(slices[z].ImageOrientationPatient, (2, 3))
            points = (
                np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)) - slices[z].ImagePositionPatient
            )
            assert np.abs(points @ np.cross(across, down)).max() < 1e-4
            outline = Polygon(np.transpose([points @ down / ROW, points @ across / COLUMN]))
            mask[z] |= outline.contains_points(centres).reshape(SCAN.shape[1:])
    return masks


READERS = {"seg": read_seg, "rtstruct": read_rtstruct}


def assert_reads_back(path, case, masks):
    found = dicom_annotations.read(path, case)
    for name, mask in masks.items():
        values = [value for value, names in found.legend.meanings.items() if name in names]
        assert np.array_equal(np.isin(found.mask, values), mask)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("plane", PLANES)
def test_masks_come_back_exactly(tmp_path, kind, plane):
    case, slices = source(tmp_path / "scan", plane)
    WRITERS[kind](path := tmp_path / "out.dcm", case, masks_of(case.pixels[..., 0]).items())
    np.testing.assert_equal(READERS[kind](pydicom.dcmread(path), slices), masks_of(SCAN))
    assert_reads_back(path, case, masks_of(case.pixels[..., 0]))


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("levels", [[], [2], [0, 3]], ids=str)
def test_exclusive_labels_on_few_slices_or_none(tmp_path, kind, levels, caplog):
    case, slices = source(tmp_path / "scan")
    shown = np.isin(np.arange(len(SCAN)), levels)[:, None, None]
    masks = {"low": shown & (SCAN < 200), "high": shown & (SCAN > 700)}
    WRITERS[kind](path := tmp_path / "out.dcm", case, masks.items())
    np.testing.assert_equal(READERS[kind](pydicom.dcmread(path), slices), masks)
    assert_reads_back(path, case, masks)
    assert not caplog.text


@pytest.mark.parametrize("kind", WRITERS)
def test_the_object_is_automatic_and_belongs_to_the_study(tmp_path, kind):
    study = {"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4", "PatientID": "7", "PatientName": "Müller^Jo"}
    case, _ = source(tmp_path / "scan", SpecificCharacterSet="ISO_IR 100", PatientSex="U", **study)
    names = ["肝臓", "a\\b", "é" * 70 + "left", "é" * 70 + "right"]
    WRITERS[kind](tmp_path / "out.dcm", case, [(name, SCAN > 900) for name in names])
    dataset = pydicom.dcmread(tmp_path / "out.dcm")
    assert {keyword: dataset.get(keyword) for keyword in study} == study

    def values(*keywords):
        return [element.value for element in dataset.iterall() if element.keyword in keywords]

    assert values("SeriesInstanceUID").count(SERIES) == 1 and dataset.SeriesInstanceUID != SERIES
    assert values("SegmentAlgorithmType", "ROIGenerationAlgorithm") == 4 * ["AUTOMATIC"]
    assert values("SegmentLabel", "ROIName") == ["肝臓", "a/b", "é" * 29 + "... 3", "é" * 29 + "... 4"]
    assert values("SegmentDescription", "ROIDescription")[2:] == names[2:]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("nuclear", [False, True])
def test_the_frames_of_one_file_are_referred_to_by_number(tmp_path, kind, nuclear):
    if nuclear:
        detector = item(ImagePositionPatient=[1, 2, 3], ImageOrientationPatient=PLANES["axial"][0])
        tags = {"SOPClassUID": uid.NuclearMedicineImageStorage, "Modality": "NM", "SpacingBetweenSlices": -2}
        tags |= dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient"))
        case = read(dicom(tmp_path / "a.dcm", SCAN[::-1], DetectorInformationSequence=[detector], **tags))
    else:
        order = [2, 0, 3, 1]
        case = read(
            multi_frame(tmp_path / "a.dcm", SCAN[order], order, 4 * [{}], SOPClassUID=uid.EnhancedCTImageStorage)
        )
    masks = {"first": (SCAN > 300) & (np.arange(4) == 0)[:, None, None]}
    WRITERS[kind](path := tmp_path / "out.dcm", case, masks.items())
    assert_reads_back(path, case, masks)
    drawn = pydicom.dcmread(path)["PerFrameFunctionalGroupsSequence" if kind == "seg" else "ROIContourSequence"][0]
    assert {one.value for one in drawn.iterall() if one.keyword == "ReferencedFrameNumber"} == {4 if nuclear else 2}


def test_a_radiograph_gets_a_seg_but_no_contours(tmp_path):
    tags = {"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR", "ImagePositionPatient": None}
    case = read(dicom(tmp_path / "a.dcm", SCAN[0], **tags))
    dicom_seg_writer.write(tmp_path / "out.dcm", case, masks_of(SCAN[:1]).items())
    assert_reads_back(tmp_path / "out.dcm", case, masks_of(SCAN[:1]))
    with pytest.raises(JaxsegError, match=r"a\.dcm has no position"):
        require_source(case.record, "rtstruct")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_malformed_header_is_copied_without_being_printed(tmp_path, kind, recwarn, caplog):
    for path in series(tmp_path / "scan", SCAN, StudyDate="20200101").iterdir():
        changes = {b"77777": b"0777x", b"20200101": b"removed!", PATIENT.encode(): b"Secret Patient"}
        for old, new in changes.items():
            path.write_bytes(path.read_bytes().replace(old, new))
    case = read(tmp_path / "scan")
    WRITERS[kind](tmp_path / "out.dcm", case, [("a", SCAN > 500)])
    assert not recwarn.list and "Secret" not in caplog.text
    assert b"0777x" in (tmp_path / "out.dcm").read_bytes()


def test_what_is_not_dicom_is_refused(tmp_path):
    with pytest.raises(JaxsegError, match=r"a\.nii is not DICOM"):
        require_source(Record("a", (volume(tmp_path / "a.nii", SCAN),)), "seg")
