"""Data sets of tensorflow-datasets, read without TensorFlow."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxseg.data.listing import PART_SPELLINGS
from jaxseg.data.sources.cached import Example, cached_set
from jaxseg.errors import JaxsegError

_MASK_FEATURES = ("mask", "segmentation_mask", "segmentation", "annotation", "label")
_PATIENT_FEATURES = ("patient", "patient_id")


def prepare(name: str) -> tuple[Path, list[str]]:
    """The folder of the converted set, and notes. A set that is built again is converted again."""
    import tensorflow_datasets as tfds

    try:
        splits = tfds.data_source(name)
    except (ValueError, NotImplementedError, RuntimeError, OSError, ImportError) as error:
        raise JaxsegError(
            f"tfds:{name} cannot be opened: {str(error).strip().splitlines()[0]} "
            "Build it in TFDS_DATA_DIR with file_format='array_record'."
        ) from error
    info = next(iter(splits.values())).dataset_info
    if "image" not in info.features:
        raise JaxsegError(f"tfds:{name} has no feature 'image', only {', '.join(info.features)}. Rename one.")

    # Without OpenCV, TFDS cannot decode 16-bit pictures itself.
    deep = [
        key for key, one in info.features.items() if isinstance(one, tfds.features.Image) and one.np_dtype == np.uint16
    ]
    if deep:
        splits = tfds.data_source(name, decoders={key: tfds.decode.SkipDecoding() for key in deep})
    unused = [split for split in splits if len(splits) > 1 and split not in PART_SPELLINGS]
    used = {split: source for split, source in splits.items() if split not in unused}
    built = Path(info.data_dir, "dataset_info.json").resolve()
    version = hashlib.sha256(f"{built} {built.stat().st_mtime_ns}".encode()).hexdigest()[:12]
    folder = cached_set(f"tfds-{info.name}-{version}", lambda: _examples(used, info.features))
    return folder, [f"Splits of tfds:{name} that are not used: {', '.join(unused)}."] if unused else []


def _examples(splits: Mapping[str, Any], features: Any) -> Iterator[Example]:
    mask = next((key for key in _MASK_FEATURES if key in features and len(features[key].shape) >= 2), None)
    patient = next((key for key in _PATIENT_FEATURES if key in features), None)
    names = getattr(features["label"], "names", None) if "label" in features else None
    for split, source in splits.items():
        for index in range(len(source)):
            example = source[index]
            arrays = {"image": _decoded(example["image"])} | ({"mask": _decoded(example[mask])} if mask else {})
            # A set that comes in one piece calls it "train", which is no split to keep.
            columns = {"split": split} if len(splits) > 1 else {}
            if patient:
                columns["patient"] = _text(example[patient])
            if names:  # a withheld label is -1
                columns["label"] = names[example["label"]] if example["label"] >= 0 else ""
            yield Example(f"{split}/{index}", arrays, columns)


def _decoded(picture: np.ndarray | bytes) -> np.ndarray:
    import imagecodecs

    return imagecodecs.png_decode(picture) if isinstance(picture, bytes) else picture


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
