import io

import jax
import numpy as np
import optax
import pytest

from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.reconstruction import ReconstructionPredictor
from jaxseg.models import model_spec
from jaxseg.training import checkpoints, split_layers
from jaxseg.training.data_parallel import DataParallel
from jaxseg.training.objectives import ReconstructionObjective
from jaxseg.training.sampler import Sampler, Sampling
from jaxseg.training.store import SliceStore
from jaxseg.training.trainer import Trainer
from tests.arrays import assert_close, normal, random_like


def two_epochs(trainer):
    measures = [(trainer.train(epoch), trainer.validate()) for epoch in (1, 2)]
    return jax.device_get(trainer.variables), measures


def test_no_result_depends_on_how_much_is_cached(trainer):
    trainers = [trainer("all", cache_bytes=budget) for budget in (0, 30_000, 100_000, 1e9)]
    shares = [one.cache.share for one in trainers]
    assert 0 == shares[0] < shares[1] < shares[2] < shares[3] == 1
    assert trainers[1].cache.bytes <= 30_000 and trainers[2].cache.bytes <= 100_000
    uncached, *others = map(two_epochs, trainers)
    for other in others:
        jax.tree.map(np.testing.assert_array_equal, other, uncached)


def test_a_full_cache_spares_the_encoder(trainer, monkeypatch):
    cached = trainer("all", cache_bytes=1e9)
    cached.train(1)
    monkeypatch.setattr(cached.cache, "_encoder", lambda _: pytest.fail("The encoder ran again."))
    assert len(cached.train(2)["loss"]) == 22


def test_frozen_stages_stay_bit_identical_and_have_no_optimiser_state(trainer):
    partly = trainer(1, optax.adamw(0.01, weight_decay=0.1))  # decay would move weights that have no gradient
    before, (after, _) = jax.device_get(partly.variables), two_epochs(partly)
    assert list(partly.state.variables["params"]["encoder"]) == ["stage2"]
    for moment in ("mu", "nu"):
        assert list(optax.tree.get(partly.state.optimiser, moment)["encoder"]) == ["stage2"]
    for collection in ("params", "batch_stats"):
        same = jax.tree.map(np.array_equal, before[collection]["encoder"], after[collection]["encoder"])
        assert all(jax.tree.leaves(same["stage1"])) and not any(jax.tree.leaves(same["stage2"]))


@pytest.mark.parametrize("split", [False, True])
def test_two_lanes_train_as_one_does(trainer, monkeypatch, split):
    monkeypatch.setattr(DataParallel, "choose", lambda *_: DataParallel(jax.devices("cpu")))
    if split:
        monkeypatch.setattr(split_layers, "_LEAST_WEIGHTS", 0)
        monkeypatch.setattr(split_layers, "_LEAST_WEIGHTS_PER_VALUE", 0)
    both = trainer(0)
    two = two_epochs(both)
    assert split != all(leaf.is_fully_replicated for leaf in jax.tree.leaves(both.state))
    assert all(leaf.is_fully_replicated for leaf in jax.tree.leaves(both.variables))
    monkeypatch.setattr(DataParallel, "choose", lambda *_: DataParallel(jax.devices()[:1]))
    assert_close(two, two_epochs(trainer(0)), 2e-3)


@pytest.mark.parametrize(("batch", "lanes"), [(8, 4), (6, 3), (5, 1)])
def test_lanes_share_a_batch_equally(monkeypatch, batch, lanes):
    monkeypatch.setattr(jax, "local_devices", lambda _: list("abcd"))
    monkeypatch.setattr(DataParallel, "__init__", lambda self, devices: setattr(self, "devices", devices))
    assert len(DataParallel.choose(batch).devices) == lanes


def test_split_dense_layers_train_as_whole_ones_and_restore(tiny, monkeypatch):
    spec = model_spec("ae_tiny", size=16, frozen=0)
    task = ReconstructionPredictor(spec, random_like(spec.shapes()), Preprocessing(Grid.fixed(16)))
    store = SliceStore(io.BytesIO(), [])
    store.index += [[store.append(np.asarray(image), None)] for image in normal(4, 16, 16, 3)]
    samples = Sampler(store, Grid.fixed(16), Sampling(2), np.zeros((4, 0), np.float32))

    def on(count):
        monkeypatch.setattr(DataParallel, "choose", lambda *_: DataParallel(jax.devices("cpu")[:count]))
        return Trainer(task.model, task.variables, ReconstructionObjective(), optax.sgd(0.1, 0.9), samples, samples)

    one, two = on(1), on(2)
    assert not two.state.variables["params"]["head"]["image"]["kernel"].is_fully_replicated
    one.train(1)
    two.restore(jax.device_get(one.state))
    assert_close(two.train(2), one.train(2))
    assert_close(jax.device_get(two.state), jax.device_get(one.state), 1e-3)


def test_the_state_is_donated(trainer):
    one = trainer("all")
    before = one.state
    one.train(1)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before))


def test_the_last_weights_are_averaged_across_a_checkpoint(trainer, tmp_path):
    first, resumed, seen = trainer(0, averages=True), trainer(0, averages=True), []
    for epoch, rate in enumerate([0.2, 1.0, 0.4, 0.3]):  # the first is a warm-up
        first.train(epoch, [rate])
        seen.append(jax.device_get(first.state.variables))
    checkpoints.save(tmp_path / "saved", first.state, checkpoints.Progress([{}], []))
    resumed.restore(checkpoints.restore(tmp_path / "saved", resumed.state)[0])
    resumed.train(4, [0.1])
    last = [*seen[2:], jax.device_get(resumed.state.variables)]
    assert_close(jax.device_get(resumed.variables), jax.tree.map(lambda *each: np.mean(each, 0), *last), 1e-6)
    assert not np.allclose(*(jax.tree.leaves(one["params"])[-1] for one in (resumed.variables, last[-1])))
