import numpy as np
import pydicom
import pytest
from pydicom import uid

from jaxseg.data.case import MaskFile
from jaxseg.data.masks import with_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import ORIGIN, SPACING, dicom, item, multi_frame, noise, read, series, volume

CT = noise(4, 21, 27, high=1000, dtype=np.int16)  # its frames do not end on a byte
LIVER, TUMOUR = (CT > 300) * np.array([0, 1, 0, 1], bool)[:, None, None], CT > 900


@pytest.fixture
def case(tmp_path):
    return read(series(tmp_path / "ct", CT, FrameOfReferenceUID="1.5"))


def structures(path, case):
    found = with_mask(case, [MaskFile(path)])
    meanings = found.legend.meanings
    return {name: np.isin(found.mask, [v for v in meanings if name in meanings[v]]) for name in found.legend.drawn}


def segmentation(path, segments, frames, kind="BINARY", padded=False, **attributes):
    """A DICOM SEG from each number's name or description, and (slice, segment number, plane)."""

    def pack(dataset):
        planes = dataset.pixel_array.reshape(len(frames), -1)
        dataset.PixelData = np.packbits(planes, axis=1 if padded else None, bitorder="little").tobytes()
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 1, 1, 0

    depths, numbers, planes = zip(*frames, strict=True)
    groups = [{"SegmentIdentificationSequence": [item(ReferencedSegmentNumber=number)]} for number in numbers]
    described = {number: {"SegmentLabel": one} if isinstance(one, str) else one for number, one in segments.items()}
    tags = {"SOPClassUID": uid.SegmentationStorage, "Modality": "SEG", "SegmentationType": kind}
    tags["SegmentSequence"] = [item(SegmentNumber=number, **one) for number, one in described.items()]
    tags["encode"] = pack if kind == "BINARY" else None
    return multi_frame(path, np.array(planes, np.uint8), depths, groups, **tags | attributes)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("liver", "tumour"), [(1, 2), (2, 1)])
def test_segments_go_by_name_and_may_overlap(tmp_path, case, liver, tumour, padded):
    frames = [(z, tumour, TUMOUR[z]) for z in (2, 0, 3, 1)] + [(z, liver, LIVER[z]) for z in (3, 1)]
    frames += 20 * [(0, 3, CT[0] < 0)]  # until padding shows in the length
    path = segmentation(tmp_path / "a.dcm", {liver: "liver", tumour: "tumour", 3: "cyst"}, frames, padded=padded)
    np.testing.assert_equal(structures(path, case), {"liver": LIVER, "tumour": TUMOUR, "cyst": CT < 0})
    with pytest.raises(JaxsegError, match="segmentation, not an image"):
        read(path)


def test_fractions_are_cut_at_half_and_a_label_map_has_a_background(tmp_path, case):
    frames = [(z, 1, 50 + TUMOUR[z]) for z in range(4)]
    path = segmentation(tmp_path / "a.dcm", {1: "tumour"}, frames, "FRACTIONAL", MaximumFractionalValue=100)
    np.testing.assert_equal(structures(path, case), {"tumour": TUMOUR})
    frames = [(z, None, np.where(TUMOUR[z], 7, 3 * LIVER[z])) for z in range(4)]
    names = {0: "Background", 3: "liver", 7: "tumour"}
    path = segmentation(path, names, frames, "LABELMAP", encode=lambda dataset: dataset.compress(uid.RLELossless))
    np.testing.assert_equal(structures(path, case), {"liver": LIVER & ~TUMOUR, "tumour": TUMOUR})


def test_a_segment_with_no_name_of_its_own_goes_by_its_code(tmp_path, case):
    left = [item(CodeMeaning="Left")]
    kidney = item(CodeValue="64033007", CodeMeaning="Kidney", SegmentedPropertyTypeModifierCodeSequence=left)
    tissue = item(CodeValue="85756007", CodeMeaning="Tissue")
    pairs = [("Segment_1", kidney), ("cyst", kidney), ("Segment_3", tissue)]
    segments = {n: {"SegmentLabel": a, "SegmentedPropertyTypeCodeSequence": [b]} for n, (a, b) in enumerate(pairs, 1)}
    path = segmentation(tmp_path / "a.dcm", segments, [(0, 1, TUMOUR[0]), (1, 2, TUMOUR[1])])
    assert list(structures(path, case)) == ["Kidney Left", "cyst", "Segment_3"]


def test_frames_may_be_cropped_flipped_or_larger_than_the_image(tmp_path, case):
    frames = [(z, 1, np.pad(TUMOUR[z, 5:, ::-1], ((0, 4), (0, 0)))) for z in range(4)] + [(9, 1, np.zeros((20, 27)))]
    dataset = pydicom.dcmread(path := segmentation(tmp_path / "a.dcm", {1: "tumour"}, frames))
    dataset.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient = [-1, 0, 0, 0, 1, 0]
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        place = frame.PlanePositionSequence[0]
        place.ImagePositionPatient = np.add(place.ImagePositionPatient, [26 * SPACING[0], 5 * SPACING[1], 0]).tolist()
    dataset.save_as(path)
    assert np.array_equal(structures(path, case)["tumour"], TUMOUR & (np.arange(21) >= 5)[:, None])


@pytest.mark.parametrize(
    ("z", "number", "tags", "cause"),
    [
        (0.5, 1, {}, "a frame of .* but .*ct is"),
        (7, 1, {}, "a frame of"),
        (1, 2, {}, "segment 2, which it does not describe"),
        (1, 1, {"FrameOfReferenceUID": "1.6"}, "drawn on another scan"),
    ],
)
def test_a_seg_that_does_not_fit_is_refused(tmp_path, case, z, number, tags, cause):
    path = segmentation(tmp_path / "a.dcm", {1: "a"}, [(0, 1, TUMOUR[0]), (z, number, TUMOUR[1])], **tags)
    with pytest.raises(JaxsegError, match=cause):
        structures(path, case)


@pytest.mark.parametrize(("frames", "cause"), [(30_000, "ends before its last frame"), (300_000, "past the limit")])
def test_a_seg_may_have_more_frames_than_a_scan_has_slices_but_not_any_number(tmp_path, case, frames, cause):
    dataset = pydicom.dcmread(path := segmentation(tmp_path / "a.dcm", {1: "a"}, 2 * [(0, 1, TUMOUR[0])]))
    dataset.NumberOfFrames = frames
    dataset.save_as(path)
    with pytest.raises(JaxsegError, match=cause):
        structures(path, case)


def box(top, left, bottom, right, margin=0.4):
    """Around these pixels, as (row, column)."""
    top, left, bottom, right = top - margin, left - margin, bottom + margin, right + margin
    return [(top, left), (top, right), (bottom, right), (bottom, left)]


def filled(top, left, bottom, right, z=1):
    mask = np.zeros(CT.shape, bool)
    mask[z, top : bottom + 1, left : right + 1] = True
    return mask


def contour(points, z=1, kind="CLOSED_PLANAR"):
    voxels = [
        (column, row, level) for (row, column), level in zip(points, np.broadcast_to(z, len(points)), strict=True)
    ]
    return item(
        ContourGeometricType=kind, ContourData=(np.multiply(voxels, SPACING) + ORIGIN).round(4).ravel().tolist()
    )


def structure_set(path, regions, frame="1.5", bare=False):
    dataset = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID="1.7",
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame)],
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(regions, 5)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=drawn) for n, drawn in enumerate(regions.values(), 5)
        ][::-1],
    )
    dataset.save_as(path, implicit_vr=True, enforce_file_format=not bare)
    return path


OUTER, HOLE, ISLAND, CROSSING = (2, 3, 15, 20), (5, 6, 12, 16), (8, 9, 9, 11), (13, 18, 18, 24)
RING = filled(*OUTER) & ~filled(*HOLE)
KEYHOLE = [*box(*OUTER), box(*OUTER)[0], *box(*HOLE)[:1], *box(*HOLE)[::-1]]
DRAWINGS = {
    "nested": ([contour(box(*one)) for one in (ISLAND, OUTER, HOLE)], RING | filled(*ISLAND)),
    "keyhole": ([contour(KEYHOLE)], RING),
    "through centres": ([contour(box(*OUTER, margin=0)), contour(box(*HOLE, margin=1))], RING),
    "crossing": ([contour(box(*OUTER)), contour(box(*CROSSING))], filled(*OUTER) | filled(*CROSSING)),
    "xor": (
        [contour(box(*one), kind="CLOSEDPLANAR_XOR") for one in (OUTER, HOLE, CROSSING)],
        RING ^ filled(*CROSSING),
    ),
    "repeated": (2 * [contour(box(*OUTER))], filled(*OUTER)),
    "past the edges": ([contour(box(-9, -9, 4, 99), z) for z in (-1, 1, 4)], filled(0, 0, 4, 26)),
    "finer than the slices": (
        [contour(box(*(OUTER if z == 1 else HOLE)), z) for z in (0.67, 1, 1.33)],
        filled(*OUTER),
    ),
}


@pytest.mark.parametrize("drawing", DRAWINGS)
def test_contours_enclose_what_was_meant(tmp_path, case, drawing):
    contours, expected = DRAWINGS[drawing]
    assert np.array_equal(structures(structure_set(tmp_path / "a.dcm", {"a": contours}), case)["a"], expected)


@pytest.mark.parametrize("bare", [False, True])
def test_regions_go_by_name_and_those_that_enclose_nothing_are_not_drawn(tmp_path, case, bare):
    regions = {
        "body": [contour(box(*OUTER))],
        "unused": None,
        "isocentre": [contour([(3, 3)], 0.4, "POINT")],
        "needle": [contour(box(*HOLE), [0, 1, 2, 3], "OPEN_NONPLANAR"), contour(box(*HOLE), kind="OPEN_PLANAR")],
        "target": [contour(box(*HOLE))],
    }
    path = structure_set(tmp_path / "a.dcm", regions, bare=bare)
    for like in (case, read(volume(tmp_path / "ct.nii", CT, orientation="SAR"))):
        np.testing.assert_equal(structures(path, like), {"body": filled(*OUTER), "target": filled(*HOLE)})


@pytest.mark.parametrize(
    ("z", "frame", "cause"),
    [
        (1.4, "1.5", "do not lie on the slices"),
        ([0, 0, 2, 2], "1.5", "do not lie on the slices"),
        (40, "1.5", "no contour within"),
        (1, "1.6", "drawn on another scan"),
        (1e7, "1.5", "no position"),
    ],
)
def test_contours_of_another_scan_are_refused(tmp_path, case, z, frame, cause):
    with pytest.raises(JaxsegError, match=rf"a\.dcm .*{cause}"):
        structures(structure_set(tmp_path / "a.dcm", {"a": [contour(box(*OUTER), z)]}, frame), case)


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("undefined_length", [False, True])
def test_a_truncated_structure_set_is_refused_wherever_it_ends(tmp_path, case, undefined_length):
    dataset = pydicom.dcmread(structure_set(tmp_path / "a.dcm", {"a": [contour(box(*OUTER), z) for z in range(4)]}))
    for element in dataset.iterall():
        element.is_undefined_length = undefined_length and element.VR == "SQ"
    dataset.save_as(tmp_path / "a.dcm")
    assert structures(tmp_path / "a.dcm", case)["a"].any(axis=(1, 2)).all()
    whole = (tmp_path / "a.dcm").read_bytes()
    for length in range(len(whole) - 450, len(whole), 3):
        (tmp_path / "a.dcm").write_bytes(whole[:length])
        with pytest.raises(JaxsegError, match=r"a\.dcm cannot be read"):
            structures(tmp_path / "a.dcm", case)


def test_an_endless_contour_is_refused(tmp_path):
    like = read(dicom(tmp_path / "ct.dcm", noise(2000, 2), z=1))
    with pytest.raises(JaxsegError, match="along one contour, past the limit"):
        structures(structure_set(tmp_path / "a.dcm", {"a": [contour(600 * [(0, 0), (1999, 1)])]}), like)
