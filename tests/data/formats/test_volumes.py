import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from jaxseg.data.labels import LabelScheme
from jaxseg.data.write import output_name, write_map, write_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import SPACING, itk_image, noise, picture, read, truncate, volume

ANATOMY = noise(5, 6, 7, low=-1000, high=3000, dtype=np.int16)
LABELS = (ANATOMY > 1000).astype(np.uint8)
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


def written(case, folder):
    write_mask(path := folder / "out" / output_name(case.record), case.mask, case, LabelScheme((0, 1)))
    return path


def assert_same_grid(one, other):
    for field in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(one, field)() == pytest.approx(getattr(other, field)(), abs=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("orientation", ["LPS", "RAS", "PIL", "SRA"])
def test_any_orientation_reads_the_same_and_is_written_back_as_stored(tmp_path, suffix, orientation):
    path = volume(tmp_path / f"a{suffix}", ANATOMY, orientation=orientation)
    case = read(path, volume(tmp_path / "mask.nrrd", LABELS, orientation="ASR"))
    assert np.array_equal(case.pixels[..., 0], ANATOMY)
    assert np.array_equal(case.mask, LABELS)
    assert case.geometry.spacing == pytest.approx(SPACING[::-1])
    source, mask = sitk.ReadImage(path), sitk.ReadImage(written(case, tmp_path))
    assert_same_grid(source, mask)
    assert np.array_equal(sitk.GetArrayFromImage(mask), sitk.GetArrayFromImage(source) > 1000)


@pytest.mark.parametrize("orientation", ["LPS", "PIL", "SAR"])
def test_thick_sagittal_slices_stay_sagittal(tmp_path, orientation):
    case = read(volume(tmp_path / "a.nii", ANATOMY, spacing=(5, 1, 1), orientation=orientation))
    assert case.geometry.spacing == (5, 1, 1)
    assert np.array_equal(case.pixels[2, ..., 0], ANATOMY[::-1, :, 2])  # head up, face left


def test_both_transforms_of_an_oblique_nifti_are_kept_and_its_description_is_not(tmp_path):
    sheared = np.array([[0.9, 0.2, 0.1, 3], [-0.2, 0.9, 0.3, -7], [0, 0.1, -1.4, 11], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(ANATOMY, sheared)
    image.set_qform(np.diag([1, 1, 1.5, 1]), "scanner")
    image.header["descrip"] = b"Secret"
    image.to_filename(tmp_path / "a.NII")
    nibabel.Nifti1Image((ANATOMY > 1000).astype(np.float32), sheared).to_filename(tmp_path / "mask.nii")
    path = written(read(tmp_path / "a.NII", tmp_path / "mask.nii"), tmp_path)
    mask = nibabel.load(path)
    assert np.allclose(mask.affine, sheared)
    assert np.allclose(mask.get_qform(), image.get_qform())
    assert np.array_equal(mask.dataobj, LABELS)
    assert b"Secret" not in path.read_bytes()


@pytest.mark.parametrize(("slope", "dtype"), [(1, np.int16), (0.5, np.float32)])
def test_nifti_scale_factors_and_units_are_applied(tmp_path, slope, dtype):
    stored = (ANATOMY + 1000).astype(">u2")
    stored[0] = 0  # a first slice of whole numbers must not settle the type
    image = nibabel.Nifti1Image(stored.T, np.diag([-500, -500, 500, 1]), nibabel.Nifti1Header(endianness=">"))
    image.set_data_dtype(">u2")
    image.header.set_slope_inter(slope, -1024)
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / "a.nii.gz")
    case = read(tmp_path / "a.nii.gz")
    assert case.pixels.dtype == dtype
    assert np.array_equal(case.pixels[..., 0], stored * float(slope) - 1024)
    assert case.geometry.spacing == (0.5, 0.5, 0.5)


def test_channels_come_from_files_vectors_or_a_fourth_axis(tmp_path):
    both = np.stack([ANATOMY, -ANATOMY], axis=-1)
    sitk.WriteImage(sitk.JoinSeries(itk_image(ANATOMY), itk_image(-ANATOMY)), tmp_path / "4d.nii")
    files = (volume(tmp_path / "a.nii", ANATOMY), volume(tmp_path / "b.mha", -ANATOMY, orientation="RSA"))
    for source in (
        files,
        tmp_path / "4d.nii",
        volume(tmp_path / "v.nrrd", both),
        volume(tmp_path / "v.nii", both),
    ):
        case = read(source)
        assert np.array_equal(case.pixels, both)
        path = write_map(tmp_path / "out" / output_name(case.record), case.pixels / 4, case)
        assert np.array_equal(read(path).pixels, both / 4)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_two_dimensional_files_stay_so(tmp_path, suffix):
    sitk.WriteImage(itk_image(ANATOMY, "RPS")[:, :, 0], path := tmp_path / f"a{suffix}")
    case = read(path, picture(tmp_path / "mask.png", LABELS[0, :, ::-1]))
    assert np.array_equal(case.mask, LABELS[:1])
    assert case.geometry.spacing[1:] == (0.75, 0.5)
    assert_same_grid(sitk.ReadImage(path), sitk.ReadImage(written(case, tmp_path)))


def test_a_spacing_that_is_not_stated_is_unknown(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 7 6 5\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + LABELS.tobytes())
    nibabel.Nifti1Image(LABELS.T, None).to_filename(tmp_path / "a.nii")
    for path in (
        tmp_path / "a.nrrd",
        tmp_path / "a.nii",
        picture(tmp_path / "a.png", LABELS[0], dpi=(72, 72)),
    ):
        assert read(path).geometry.spacing is None


def test_a_cropped_mask_is_placed_by_its_geometry(tmp_path):
    sitk.WriteImage(sitk.DICOMOrient(itk_image(LABELS)[2:6, 1:4, 3:4], "IRP"), tmp_path / "mask.nrrd")
    expected = np.zeros_like(LABELS)
    expected[3:4, 1:4, 2:6] = LABELS[3:4, 1:4, 2:6]
    assert np.array_equal(read(volume(tmp_path / "a.nii", ANATOMY), tmp_path / "mask.nrrd").mask, expected)


@pytest.mark.parametrize(
    ("labels", "geometry"),
    [
        (LABELS, {"origin": (-9.75, 20, 5)}),
        (LABELS, {"origin": (-9, 20, 5)}),
        (LABELS, {"spacing": (0.5, 0.75, 1.5)}),
        (LABELS[::2], {"spacing": (0.5, 0.75, 2.5)}),
        (np.pad(LABELS, (0, 1)), {}),
        (LABELS[:, ::2, ::2], {}),
        (LABELS[1:], {}),
    ],
)
def test_a_mask_on_another_lattice_is_refused_showing_both(tmp_path, labels, geometry):
    both = r"mask\.nii is \d.* mm from .*a\.nii is 7 x 6 x 5 voxels of 0.5 x 0.75 x 1.25 mm from \(-10, 20, 5\)"
    with pytest.raises(JaxsegError, match=both):
        read(volume(tmp_path / "a.nii", ANATOMY), volume(tmp_path / "mask.nii", labels, **geometry))


def test_a_cropped_channel_is_refused(tmp_path):
    with pytest.raises(JaxsegError, match=r"b\.nii is 7 x 6 x 4 .*a\.nii is 7 x 6 x 5"):
        read((volume(tmp_path / "a.nii", ANATOMY), volume(tmp_path / "b.nii", ANATOMY[:4])))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("keep", [0.01, 0.7, 0.998])
def test_truncated_volumes_are_refused_by_name(tmp_path, suffix, compress, keep):
    path = volume(tmp_path / f"a{suffix}", noise(8, 32, 32, high=4000, dtype=np.int16), compress)
    with pytest.raises(JaxsegError, match=f"a{suffix} cannot be read") as refusal:
        read(truncate(path, keep))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_nan_in_a_volume_is_refused_by_name(tmp_path, suffix):
    with pytest.raises(JaxsegError, match=f"a{suffix} holds NaN"):
        read(volume(tmp_path / f"a{suffix}", np.where(ANATOMY.max() == ANATOMY, np.nan, ANATOMY)))


@pytest.mark.parametrize(("unit", "millimetres"), [("um", 1e-3), ("\N{MICRO SIGN}m", 1e-3), ("cm", 10), ("mm", 1)])
def test_the_units_of_a_nrrd_are_applied_and_its_masks_still_overlay_it(tmp_path, unit, millimetres):
    drawn = volume(tmp_path / "drawn.nrrd", labels := noise(4, 5, 6, high=2))  # ITK writes no units
    units = f'\nspace units: "{unit}" "{unit}" "{unit}"\n\n'.encode()
    (tmp_path / "a.nrrd").write_bytes(drawn.read_bytes().replace(b"\n\n", units, 1))
    case = read(tmp_path / "a.nrrd", drawn)
    assert case.geometry.spacing == pytest.approx(np.multiply(SPACING[::-1], millimetres))
    assert np.array_equal(case.mask, labels)
    write_mask(tmp_path / "out.nrrd", labels, case, LabelScheme((0, 1)))
    assert sitk.ReadImage(tmp_path / "out.nrrd").GetSpacing() == pytest.approx(SPACING)
    assert read(tmp_path / "out.nrrd").geometry.spacing == pytest.approx(case.geometry.spacing)
