"""Small synthetic scans on disk, written by other code than the readers under test."""

import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image
from pydicom import uid

from jaxseg.data.case import MaskFile, Record
from jaxseg.data.read import read_case

ORIGIN, SPACING = (-10.0, 20.0, 5.0), (0.5, 0.75, 1.25)  # x, y, z
PATIENT, SERIES = "Secret^Patient", "1.2.826.0.1.77777"


def read(image, mask=None, series=None):
    images = image if isinstance(image, tuple) else (image,)
    return read_case(Record(images[0].name, images, (MaskFile(mask),) if mask else (), series=series))


def noise(*shape, high=256, dtype=np.uint8, low=0):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


def disc(size=48, radius=12):
    """Off centre, so that any flip or transposition shows."""
    rows, columns = np.mgrid[:size, :size]
    return (np.hypot(rows - 0.4 * size, columns - 0.55 * size) < radius).astype(np.uint8)


def picture(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)
    return path


def itk_image(array, orientation="LPS", origin=ORIGIN, spacing=SPACING):
    """An axial (z, y, x) array, stored in another orientation."""
    image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    return sitk.DICOMOrient(image, orientation)


def volume(path, array, compress=False, **geometry):
    sitk.WriteImage(itk_image(array, **geometry), str(path), useCompression=compress)
    return path


def truncate(path, keep=0.7):
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    return path


def item(**attributes):
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def position(z):
    return [*ORIGIN[:2], ORIGIN[2] + z * SPACING[2]]


def dicom(path, pixels, z=0, photometric="MONOCHROME2", bits=None, encode=None, **attributes):
    defaults = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "PatientName": PATIENT,
        "SeriesInstanceUID": SERIES,
        "InstanceNumber": 1,
        "ImagePositionPatient": position(z),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [SPACING[1], SPACING[0]],
    }
    dataset = item(**defaults | attributes)
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    if encode:
        encode(dataset)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def series(folder, pixels, prefix="IM", **attributes):
    """Files with no extension and one instance number, named in another order than they lie."""
    for number, z in enumerate(np.random.default_rng(1).permutation(len(pixels)).tolist()):
        dicom(folder / f"{prefix}{number}", pixels[z], z, **attributes)
    return folder


def multi_frame(path, pixels, depths, groups, **attributes):
    """A file of frames at the given slice numbers, each with its own further functional groups."""
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[SPACING[1], SPACING[0]], SliceThickness=9)],
    )
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=position(z))], **group)
        for z, group in zip(depths, groups, strict=True)
    ]
    return dicom(
        path,
        pixels,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        **dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")),
        **attributes,
    )
