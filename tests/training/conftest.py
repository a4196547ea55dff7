from contextlib import ExitStack

import numpy as np
import optax
import pytest

from jaxseg.data.dataset import open_dataset
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.models import Architecture
from jaxseg.tasks import Segmentation
from jaxseg.training.samples import Samples
from jaxseg.training.store import SliceStore
from jaxseg.training.trainer import Trainer
from tests.arrays import random_like
from tests.tiny import patients


@pytest.fixture
def trainer(tiny, tmp_path):
    dataset, preprocessing = open_dataset(patients(tmp_path), masks=True), Preprocessing(16)

    def make(frozen, optimiser=None, **options):
        architecture = Architecture.of("unet_tiny", size=16, frozen=frozen)
        task = Segmentation(architecture, random_like(architecture.shapes()), preprocessing, dataset.labels)
        optimiser = optimiser or optax.sgd(0.1)
        return Trainer(task.model, task.variables, task.measure, optimiser, train, val, batch_size=4, **options)

    with ExitStack() as stores:
        train, val = (
            Samples(stores.enter_context(SliceStore.build(records, preprocessing, dataset.labels)), np.zeros(0))
            for records in (dataset.part("train")[:-2], dataset.part("val"))
        )
        yield make
