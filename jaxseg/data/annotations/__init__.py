"""Annotations that are more than a picture of label numbers: outlines, layers, label lists and folders of slices."""

from pathlib import Path

from jaxseg.data.annotations import documents, yolo


def annotated_images(path: Path) -> list[str] | None:
    """The images that a COCO, LabelMe or YOLO file annotates, as it names them. None for any other file."""
    if path.suffix.lower() == ".txt":
        return [path.stem] if yolo.is_labels(path) else None
    document = documents.load(path) if path.suffix.lower() == ".json" else None
    if isinstance(document, documents.Coco):
        return list(document.by_file_name)
    return [document.image_path.replace("\\", "/")] if document else None
