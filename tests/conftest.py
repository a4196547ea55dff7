import os

import jax
import pytest

import jaxseg
from jaxseg.encoders import ENCODERS
from tests.tiny import Tiny

jax.config.update("jax_num_cpu_devices", 2)
# On a GPU: full precision for the comparisons, and memory left for the other test processes.
os.environ |= {"JAXSEG_PRECISION": "float32", "NVIDIA_TF32_OVERRIDE": "0", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@pytest.fixture(scope="module")
def tiny():
    """unet_tiny, ae_tiny and clf_tiny exist for the length of a test module."""
    jaxseg.register_encoder("tiny", Tiny)
    yield
    del ENCODERS["tiny"]
