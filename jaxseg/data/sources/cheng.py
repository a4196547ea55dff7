"""The public brain tumour set of Cheng et al., from its MATLAB 7.3 files."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from jaxseg.data.sources.cached import Example, cached_set
from jaxseg.errors import JaxsegError
from jaxseg.runtime.cache import cache_dir

CREDIT = "Data: Cheng et al. 2015, doi:10.6084/m9.figshare.1512427, CC BY 4.0."
URL = "https://ndownloader.figshare.com/files/"
MD5_BY_FILE_ID = {
    "3381290": "74b949ad33f042e6e103523091cd1428",
    "3381296": "7e8a875500d2c8a346f270538e29890e",
    "3381293": "8227bf6080cb71f15a88be8d25c79ae7",
    "3381302": "b378a80d6174e5317d59eb28430c6652",
}
_TUMOURS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def prepare() -> Path:
    return cached_set("brain-tumor-cheng", _examples)


def patient_of(identifier: str) -> str:
    """A final letter marks another scan of the same person.

    >>> patient_of("MR040240B"), patient_of("MR040240")
    ('MR040240', 'MR040240')
    """
    return re.sub(r"(?<=\d)[A-Za-z]$", "", identifier)


def _examples() -> Iterator[Example]:
    downloads = cache_dir() / "downloads" / "brain-tumor-cheng"
    for partial in downloads.glob("tmp*"):  # pooch's, from a download that was killed
        partial.unlink()
    for path in [_download(file_id, downloads) for file_id in MD5_BY_FILE_ID]:
        with zipfile.ZipFile(path) as archive:
            for member in map(Path, archive.namelist()):
                if member.suffix == ".mat" and member.stem.isdigit():
                    yield _example(member.stem, archive.read(member.as_posix()))
    shutil.rmtree(downloads)


def _download(file_id: str, folder: Path) -> str:
    import pooch

    url, name = URL + file_id, f"{file_id}.zip"
    try:
        return pooch.retrieve(url, f"md5:{MD5_BY_FILE_ID[file_id]}", fname=name, path=folder)
    except (OSError, ValueError) as error:
        cause = "its MD5 sum is wrong" if type(error) is ValueError else type(error).__name__
        raise JaxsegError(
            f"Cannot download {url} ({cause}). Try again, or fetch it yourself as {folder / name}."
        ) from error


def _example(stem: str, contents: bytes) -> Example:
    import h5py

    with h5py.File(io.BytesIO(contents)) as file:
        # MATLAB stores columns first, so HDF5 shows every array transposed.
        image, mask, label, codes = (file["cjdata"][key][()].T for key in ("image", "tumorMask", "label", "PID"))
    patient = patient_of("".join(map(chr, codes.ravel())).strip())
    columns = {"patient": patient, "label": _TUMOURS[int(label.item())]}
    return Example(stem, {"image": image, "mask": mask}, columns)
