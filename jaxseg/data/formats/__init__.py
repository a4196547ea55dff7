"""One module per file format. Each reads a file into a `Raster`, exactly as it is stored."""

import os
from pathlib import Path

_SIGNATURES = {
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "pictures": (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"BM", b"RIFF"),
}
_DICOM_PREAMBLE = 128


def by_content(path: Path, by_name: str | None) -> str | None:
    """The module that reads a file. The extensions of pictures often lie, so their first bytes count."""
    if by_name not in ("pictures", "tiff", "dicom") or not (path.is_file() and os.access(path, os.R_OK)):
        return by_name
    with path.open("rb") as file:
        start = file.read(_DICOM_PREAMBLE + 4)
    found = [kind for kind, signatures in _SIGNATURES.items() if start.startswith(signatures)]
    found += ["dicom"] if start[_DICOM_PREAMBLE:] == b"DICM" else []  # its preamble may be a TIFF's header too
    return found[0] if found and by_name not in found else by_name
