"""What a network is for. A task brings its loss, metrics, figures and outputs to the shared workflows."""

from jaxseg.tasks.base import Task
from jaxseg.tasks.classification import Classification
from jaxseg.tasks.reconstruction import Reconstruction
from jaxseg.tasks.segmentation import Segmentation

TASKS: dict[str, type[Task]] = {
    "segmentation": Segmentation,
    "reconstruction": Reconstruction,
    "classification": Classification,
}

__all__ = ["TASKS", "Classification", "Reconstruction", "Segmentation", "Task"]
