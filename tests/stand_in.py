"""A segmenter whose network is a plain function of the prepared slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxseg.data.labels import LabelScheme
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.models import model_spec


@dataclass
class _Forward:
    function: object
    batch_size: int

    def __call__(self, images):
        return np.asarray(self.function(images), np.float32)

    def batch_size_for(self, *_):
        return self.batch_size


def stand_in(function, preprocessing, classes=2, batch_size=4, **fields):
    class StandIn(SegmentationPredictor):
        @cached_property
        def unmirrored(self):
            return _Forward(function, batch_size)

    return StandIn(model_spec("unet_light"), {}, preprocessing, LabelScheme(tuple(range(classes))), **fields)
