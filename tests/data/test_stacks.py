from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jaxseg.data.case import Case, Record
from jaxseg.data.dataset import open_dataset
from jaxseg.data.folds import fold
from jaxseg.data.grid import Grid
from jaxseg.data.intensity import BODY, Scaling
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.data.stacks import scans, stacked
from jaxseg.planning.fingerprint import fingerprint
from tests.tiny import patients, stack, stacks

FIRST, SECOND = stack(0)[0], stack(1)[0]


def cases(images, name="a/{}.png".format, patient=lambda number: None):
    return [
        replace(Case.from_array(image), record=Record(name(number), (Path(name(number)),), patient=patient(number)))
        for number, image in enumerate(images)
    ]


@pytest.mark.parametrize(
    ("found", "depths"),
    [
        (cases(FIRST), [8]),
        (cases([*FIRST, *SECOND]), [8, 8]),
        (cases(FIRST, lambda number: f"a/p{number // 4}_s{number % 4}_t1.png"), [4, 4]),
        (cases(FIRST, lambda number: f"{number // 4}/{number}.png"), [4, 4]),
        (cases(FIRST, lambda number: f"{number + (number > 2)}.png"), [3, 5]),
        (cases(FIRST, patient=lambda number: str(number // 5)), [5, 3]),
        (cases([stack(seed)[0][3] for seed in range(6)]), [1] * 6),
        (cases([*FIRST[:3], FIRST[3, 1:]]), [1] * 4),
        (cases(stack(0, depth=24)[0]), [1] * 24),
    ],
    ids=["one", "cut", "names", "folders", "gap", "patients", "unrelated", "sizes", "too deep"],
)
def test_only_neighbouring_slices_of_one_patient_form_a_scan(found, depths):
    grouped = list(scans(stacked(found, 20), lambda case: case))
    assert list(map(len, grouped)) == depths
    assert [case.record for scan in grouped for case in scan] == [case.record for case in found]


def test_a_stack_is_scaled_as_its_volume_is_and_whatever_its_gain():
    preprocessing = Preprocessing(Grid.fixed(32), (Scaling("body"),))
    volume = preprocessing.slices(Case.from_array(FIRST[..., None]))
    slices = np.concatenate([preprocessing.slices(case) for case in stacked(cases(FIRST * 7.0 + 100), 20)])
    np.testing.assert_allclose(slices, volume, atol=1e-5)
    assert volume[volume > volume.mean()].mean() == pytest.approx(BODY, rel=0.05)


def look(folder):
    dataset = open_dataset(folder, masks=True)
    return fingerprint(dataset.records, dataset.labels, patients_known=True)


def test_the_fingerprint_tells_stacks_lesions_and_sides(tmp_path):
    one, two = (look(stacks(tmp_path / str(lesions), lesions=lesions)) for lesions in (1, 2))
    assert (one.stack_depth, one.single, one.sided, one.structures[1][0].width) == (
        8,
        (1,),
        (False, False),
        pytest.approx(4),
    )
    assert (two.stack_depth, two.single) == (8, ())
    apart = look(patients(tmp_path / "sided", values=(2, 4)))
    assert (apart.stack_depth, apart.single, apart.sided) == (0, (1, 2), (False, True))


def test_every_patient_is_held_out_by_one_fold_and_a_supplied_test_part_by_none(tmp_path):
    drawn = open_dataset(patients(tmp_path), masks=True)
    for dataset, parts in ((drawn, ("train", "val", "test")), (replace(drawn, split_supplied=True), ("train", "val"))):
        folds = [fold(dataset, number, 3, seed=0) for number in (1, 2, 3)]
        expected = sorted(case.name for case in dataset.records if case.split in parts)
        assert sorted(case.name for one in folds for case in one.part("test")) == expected
        for one in folds:
            assert sorted(case.name for case in one.records) == expected and one.part("val")
            assert len({(case.patient, case.split) for case in one.records}) == len(expected) // 3
