import tracemalloc

import numpy as np

from jaxseg.data.groups import NEAR_IDENTICAL, group_by_content, signature


def scan(seed, slices, drift=0.15):
    """Slices that each differ a little from the one before, so that the ends share almost nothing."""
    rng = np.random.default_rng(seed)
    images = [rng.normal(size=(16, 16, 1))]
    for _ in range(slices - 1):
        images.append(np.sqrt(1 - drift**2) * images[-1] + drift * rng.normal(size=(16, 16, 1)))
    return images


def grouped(images, labels=None):
    return group_by_content([signature(image) for image in images], labels or [None] * len(images))


def test_shuffled_scans_are_found_again():
    images = [image for seed in range(6) for image in scan(seed, 40)]
    order = np.random.default_rng(0).permutation(len(images))
    groups = grouped([images[index] for index in order]).groups
    assert len(set(groups)) == len(set(zip(groups, order // 40, strict=True))) == 6


def test_thick_slices_join_only_within_their_class():
    images = [image for seed in range(40) for image in scan(seed, 2, drift=0.7)]
    assert grouped(images).groups.tolist() == np.repeat(range(40), 2).tolist()
    assert len(set(grouped(images, ["a", "b"] * 40).groups)) == 80


def test_a_loose_chain_never_swallows_the_set():
    assert np.bincount(grouped(scan(0, 200, drift=0.7)).groups).max() <= 10


def test_a_copy_at_another_size_depth_and_class_is_near_identical():
    images = [scan(seed, 1)[0] for seed in range(5)]
    copy = np.tile(500 * images[0].repeat(3, 0).repeat(2, 1) - 1000, 3).astype(np.int16)
    assert grouped([*images, copy], [*"aaaaab"]).groups.tolist() == [0, 1, 2, 3, 4, 0]


def test_unrelated_and_blank_images_stay_apart():
    images = [scan(seed, 1)[0] for seed in range(8)] + [np.zeros((5, 7, 1))] * 2
    assert grouped(images).groups.tolist() == list(range(10))
    assert grouped(images[:1]).groups.tolist() == [0]


def test_the_bar_rises_where_all_images_are_alike():
    rng = np.random.default_rng(0)
    atlas = rng.normal(size=(16, 16, 1))
    grouping = grouped([atlas + 0.2 * rng.normal(size=atlas.shape) for _ in range(40)])
    assert grouping.threshold > NEAR_IDENTICAL[0] and np.bincount(grouping.groups).max() <= 20


def test_memory_stays_far_below_that_of_all_pairs():
    signatures = list(np.random.default_rng(0).normal(size=(8000, 256)).astype(np.float16))
    group_by_content(signatures[:2], [None] * 2)  # imports are not counted
    tracemalloc.start()
    group_by_content(signatures, [None] * len(signatures))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(signatures) ** 2 / 4
