from contextlib import ExitStack

import numpy as np
import optax
import pytest

from jaxseg.data.dataset import open_dataset
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.models import model_spec
from jaxseg.training.objectives import SegmentationObjective
from jaxseg.training.sampler import Sampler, Sampling
from jaxseg.training.store import SliceStore
from jaxseg.training.trainer import Trainer
from tests.arrays import random_like
from tests.tiny import patients


@pytest.fixture
def trainer(tiny, tmp_path):
    dataset, preprocessing = open_dataset(patients(tmp_path), masks=True), Preprocessing(Grid.fixed(16))

    def make(frozen, optimiser=None, epoch_steps=0, **options):
        spec = model_spec("unet_tiny", size=16, frozen=frozen)
        task = SegmentationPredictor(spec, random_like(spec.shapes()), preprocessing, dataset.labels)
        samplers = (
            Sampler(store, preprocessing.grid, Sampling(4, 0, epoch_steps), np.zeros((len(store.index), 0)))
            for store in (train, val)
        )
        return Trainer(
            task.model,
            task.variables,
            SegmentationObjective(task.labels),
            optimiser or optax.sgd(0.1),
            *samplers,
            **options,
        )

    with ExitStack() as stores:
        train, val = (
            stores.enter_context(SliceStore.build(records, preprocessing, dataset.labels))
            for records in (dataset.part("train")[:-2], dataset.part("val"))
        )
        yield make
