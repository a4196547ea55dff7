"""The choices made for a GPU. Without one, they are forced on the CPU."""

import threading
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

import jaxseg
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.forward import Forward
from jaxseg.inference.segmentation import SegmentationPredictor
from jaxseg.models import model_spec
from jaxseg.ops import conv2d
from jaxseg.run_folder import Run
from jaxseg.runtime import accelerator
from jaxseg.runtime.xla import compiled
from jaxseg.training import distributed
from jaxseg.training.augment import Augmentation
from jaxseg.training.objectives import SegmentationObjective
from jaxseg.training.setup import OwnParts
from jaxseg.training.split_layers import SplitLayers
from jaxseg.training.steps import Batch, State, train_step
from jaxseg.training.trainer import Trainer
from tests.arrays import assert_close, normal
from tests.tiny import QUICK, patients, scan

pytestmark = pytest.mark.usefixtures("tiny")


@pytest.fixture(autouse=True)
def own_jax_settings():
    before = {
        name: jax.config.values[name] for name in ("jax_default_matmul_precision", "jax_enable_compilation_cache")
    }
    jax.config.update("jax_default_matmul_precision", None)
    yield
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def products(text):
    return [line for line in text.splitlines() if "stablehlo.convolution" in line or "stablehlo.dot_general" in line]


@pytest.fixture
def forced(monkeypatch):
    monkeypatch.setattr(accelerator, "present", lambda: True)
    monkeypatch.delenv("JAXSEG_PRECISION")


def test_a_run_learns_in_bfloat16_and_stores_and_exports_float32(forced, tmp_path, capsys):
    run = jaxseg.train(
        model="unet_tiny", data=patients(tmp_path / "data"), out=tmp_path / "run", **QUICK | {"epochs": 6}
    )
    assert "Training in bfloat16" in capsys.readouterr().err and run.metrics["test"]["dice"] > 0.7
    model, (image, mask) = jaxseg.load(run), scan(1000)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model.variables)} == {"float32"}
    assert (model.predict(image) == mask).mean() > 0.9
    exported = jax.export.deserialize(bytearray(jaxseg.export(run, out=tmp_path / "model.stablehlo").read_bytes()))
    assert "bf16" not in exported.mlir_module()
    assert {"HIGHEST" in line for line in products(exported.mlir_module())} == {True}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_float32_rules_out_tf32_in_both_directions(forced, monkeypatch, precision):
    monkeypatch.setenv("JAXSEG_PRECISION", precision)
    program = compiled(jax.value_and_grad(lambda x, kernel: (conv2d(x, kernel) @ kernel[0, 0]).sum(), (0, 1)))
    text = program.trace(normal(1, 8, 8, 4), normal(3, 3, 4, 4)).lower(lowering_platforms=("cuda",)).as_text()
    assert ["HIGHEST" in line for line in products(text)] == [precision == "float32"] * 6


def test_reading_ahead_and_the_cache_on_the_device_change_no_result(trainer, monkeypatch):
    def three_epochs(present):
        monkeypatch.setattr(accelerator, "present", lambda: present)
        one = trainer("all", cache_bytes=1e9)
        return [one.train(epoch) for epoch in (1, 2, 3)], one

    jax.config.update("jax_default_matmul_precision", "highest")  # as it is for float32 on a GPU
    (expected, _), (found, one) = three_epochs(False), three_epochs(True)
    jax.tree.map(np.testing.assert_array_equal, found, expected)
    kept = [sample for level in one.cache._kept.values() for sample in level.values()]
    assert kept and all(isinstance(sample, jax.Array) for sample in kept)


def test_the_host_neither_reads_nor_waits_between_steps(forced, trainer, monkeypatch):
    one, events, fetch = trainer(0, epoch_steps=20), [], jax.device_get
    step, read = one._step, one._train.read
    monkeypatch.setattr(one, "_step", lambda *arguments: events.append("step") or step(*arguments))
    monkeypatch.setattr(jax, "device_get", lambda tree: events.append("wait") or fetch(tree))
    readers = set()
    monkeypatch.setattr(one._train, "read", lambda *a, **k: readers.add(threading.current_thread()) or read(*a, **k))
    one.train(1)
    assert events[:17] == ["step"] * 17 and events.count("wait") == 20
    assert readers and threading.current_thread() not in readers


@pytest.mark.parametrize("name", ["unet_light", "unet_vgg16", "unet_1x4"])
def test_the_step_lowers_for_cuda_with_native_bfloat16_convolutions(forced, name):
    spec, optimiser = model_spec(name, size=32), optax.adam(1e-3)
    task = SegmentationPredictor(spec, spec.shapes(), Preprocessing(Grid.fixed(32)))
    learning, frozen = task.model.partition(task.variables)
    state = State(learning, jax.eval_shape(optimiser.init, learning["params"]), np.int32(0), np.zeros(2, np.uint32))
    batch = Batch(
        normal(2, 32, 32, spec.channels), np.zeros((2, 32, 32), np.uint8), np.zeros((2, 0)), None, np.arange(2)
    )
    step = jax.jit(
        partial(
            train_step, task.model, SegmentationObjective(task.labels).measure, optimiser, Augmentation(), SplitLayers()
        )
    )
    text = jax.export.export(step, platforms=["cuda"])(state, frozen, batch, np.float32(1)).mlir_module()
    convolutions = [line for line in text.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) > 20 and all("bf16" in line and "xf32" not in line for line in convolutions)
    assert "callback" not in text and "optimization_barrier" not in text and "inlineable" not in text


@pytest.mark.parametrize(("processes", "gpu", "cached"), [(2, True, False), (1, True, True), (2, False, True)])
def test_processes_that_autotune_together_use_no_compilation_cache(monkeypatch, processes, gpu, cached):
    monkeypatch.setattr(accelerator, "present", lambda: gpu)
    monkeypatch.setattr(jax, "process_count", lambda: processes)
    monkeypatch.setattr(distributed, "broadcast", lambda *_: None)
    distributed.together(lambda: Run(Path("run")), OwnParts())
    assert jax.config.jax_enable_compilation_cache == cached


def test_chunks_suit_the_number_and_size_of_images(forced):
    forward = Forward(lambda _, images: images + 1, {})
    for shape in [(3, 8, 8, 1), (40, 8, 8, 1), (1, 8, 8, 1), (5, 1024, 1024, 1)]:
        assert_close(forward(normal(*shape)), normal(*shape) + 1)
    assert list(forward._programs) == [(4, 8, 8, 1), (16, 8, 8, 1), (2, 1024, 1024, 1)]


def test_on_a_cpu_each_core_gets_a_chunk(monkeypatch):
    monkeypatch.setattr(accelerator, "present", lambda: False)
    monkeypatch.setattr("jaxseg.inference.forward.cores", lambda: 2)
    forward = Forward(lambda _, images: images + 1, {})
    for shape in [(2, 8, 8, 1), (40, 8, 8, 1), (5, 8, 8, 1), (16, 256, 256, 1)]:
        assert_close(forward(normal(*shape)), normal(*shape) + 1)
    assert list(forward._programs) == [(1, 8, 8, 1), (8, 8, 8, 1), (4, 256, 256, 1)]


def test_running_out_of_memory_says_what_to_lower_and_frees_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "train", lambda *_: jax.numpy.zeros((2**25, 2**25)).block_until_ready())
    with pytest.raises(jaxseg.JaxsegError, match=r"Out of memory.*--batch-size"):
        jaxseg.train(model="unet_tiny", data=patients(tmp_path / "data"), out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run/config.toml").exists()


def test_a_wrong_precision_is_explained(monkeypatch):
    monkeypatch.setenv("JAXSEG_PRECISION", "float16")
    with pytest.raises(jaxseg.JaxsegError, match="JAXSEG_PRECISION"):
        accelerator.precision()
