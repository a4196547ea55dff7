from collections import Counter
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from jaxseg.data.split import draw_split

SIZES = st.lists(st.integers(1, 40), min_size=3, max_size=9)


def expand(classes):
    cases = [((c, g), str(c)) for c, sizes in enumerate(classes) for g, n in enumerate(sizes) for _ in range(n)]
    return [group for group, _ in cases], [label for _, label in cases]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(SIZES, min_size=1, max_size=4), st.integers(0, 99))
def test_groups_stay_whole_and_every_class_is_in_every_part(classes, seed):
    groups, labels = expand(classes)
    parts = draw_split(groups, labels, seed=seed)
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
    assert len(set(zip(labels, parts, strict=True))) == 3 * len(classes)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SIZES)
def test_no_other_choice_of_groups_is_nearer_a_tenth(sizes):
    held = draw_split(*expand([sizes]), seed=0, held_out=("val",)).count("val")
    target = round(sum(sizes) * 0.1)
    totals = [sum(chosen) for n in range(1, len(sizes)) for chosen in combinations(sizes, n)]
    assert abs(held - target) == min(abs(total - target) for total in totals)


def test_the_seed_decides():
    groups, labels = expand([[2] * 25, [1] * 35, [3] * 5])
    first, again, other = (draw_split(groups, labels, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_rounding_does_not_add_up_over_classes():
    parts = draw_split(*expand([[1] * 15] * 4), seed=0)
    assert Counter(parts) == {"train": 48, "val": 6, "test": 6}


def test_a_class_with_two_groups_trains_unless_no_class_has_more():
    assert draw_split(*expand([[1, 1], [1] * 10]), seed=0)[:2] == ["train", "train"]
    assert set(draw_split(*expand([[1, 1], [1, 1]]), seed=0)) == {"train", "val", "test"}


def test_a_group_of_two_classes_counts_for_the_rarer():
    groups, labels = [*range(30), 0, 1, 2], ["healthy"] * 30 + ["rare"] * 3
    assert set(draw_split(groups, labels, seed=0)[30:]) == {"train", "val", "test"}
