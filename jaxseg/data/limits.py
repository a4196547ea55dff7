"""How large a file may be. Every reader asks before it decodes a pixel."""

from jaxseg.errors import JaxsegError

MAX_SLICE_PIXELS = 250_000_000  # 15,800 x 15,800
MAX_VALUES = 1_000_000_000  # pixels times channels: a 512 x 512 x 3,800 CT
MAX_SLICES = 20_000
MAX_CHANNELS = 64
MAX_SEG_FRAMES = 200_000  # a DICOM SEG has one for each segment and slice, and they are read one at a time
MAX_ANNOTATED_PIXELS = 50_000_000_000  # in all those frames, or in the boxes around all contours of an RTSTRUCT
MAX_RTSTRUCT_BYTES = 500_000_000
MAX_CONTOUR_LENGTH = 2_000_000  # in pixels
MAX_CONTOURS_LENGTH = 200_000_000  # all together
MAX_JSON_BYTES = 1_000_000_000  # COCO's own training set has 470 MB
MAX_YOLO_BYTES = 50_000_000
MAX_LIST_BYTES = 20_000_000  # a label list; a dataset.json may list every file too
MAX_SEGMENTS = 1_000
MAX_SHAPES = 100_000  # on one picture
MAX_POLYGON_POINTS = 20_000  # of one LabelMe shape
MAX_OUTLINES_LENGTH = 10_000_000  # in pixels, on one picture


def require_within_limits(name: object, depth: int, height: int, width: int, channels: int = 1) -> None:
    """Refuse a size, as a header states it, that is empty or past a limit."""
    plane = int(height) * int(width)  # Python's integers cannot overflow, as a header's own can
    size = f"{width} x {height} x {depth} pixels in {channels} channel(s)"
    if min(depth, height, width, channels) < 1:
        raise JaxsegError(f"{name} has {size}, so it is empty. Export it again.")
    for amount, limit, unit in (
        (plane, MAX_SLICE_PIXELS, "pixels a slice"),
        (depth, MAX_SLICES, "slices"),
        (channels, MAX_CHANNELS, "channels"),
        (plane * int(depth) * int(channels), MAX_VALUES, "values in all"),
    ):
        if amount > limit:
            raise JaxsegError(f"{name} has {size}, past the limit of {limit:,} {unit}. Crop or split it.")


def require_at_most(name: object, amount: float, limit: int, unit: str) -> None:
    """Refuse an annotation past one of its own limits."""
    if amount > limit:
        raise JaxsegError(f"{name} has {amount:,.0f} {unit}, past the limit of {limit:,}. Export fewer structures.")
