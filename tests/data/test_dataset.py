import shutil
from collections import Counter

import numpy as np
import pytest

from jaxseg.data.dataset import open_dataset, survey
from jaxseg.data.listing import LeakNote
from jaxseg.errors import JaxsegError
from tests.data.scan_files import series
from tests.data.small_sets import column, manifest, noise, pairs, save, square, write


def parts_of(dataset, field="patient"):
    return {(getattr(record, field), record.split) for record in dataset.records}


@pytest.fixture
def patients(tmp_path):
    return str(pairs(tmp_path / "data", *[f"p{patient}/{n}" for patient in range(10) for n in (1, 2)]))


def test_patients_are_split_80_10_10_and_their_slices_stay_2d(patients):
    dataset = open_dataset(patients, masks=True)
    assert Counter(column(dataset.records, "split")) == {"train": 16, "val": 2, "test": 2}
    assert len(parts_of(dataset)) == 10 and dataset.patients_known and not dataset.synthetic
    assert {summary.shape[0] for summary in dataset.summaries} == {1}
    assert dataset.labels.count == 2 and open_dataset(patients, masks=False).labels is None


def test_a_saved_split_overrides_the_seed(patients):
    first = open_dataset(patients, masks=True)
    assert open_dataset(patients, masks=True, seed=1).records != first.records


def test_digests_follow_content_not_place(patients, tmp_path):
    def digests(folder):
        found = survey(folder, masks=True)
        return (*found.digests, *found.mask_digests)

    moved = shutil.copytree(patients, tmp_path / "moved")
    prints = [digests(patients), digests(moved)]
    for name, array in {"p0/1_mask.png": 1 - square(), "p0/1.png": noise(0)}.items():
        save(moved / name, array)
        prints.append(digests(moved))
    assert prints[0] == prints[1] and len(set(prints)) == 3


def test_patients_who_share_an_image_are_never_parted(patients, tmp_path):
    for patient in range(5):
        save(tmp_path / f"data/p{patient}/1.png", noise("shared"))
    for seed in range(4):
        assert len(set(column(open_dataset(patients, masks=True, seed=seed).records[:10], "split"))) == 1


def test_all_bad_files_are_refused_at_once(patients, tmp_path):
    (tmp_path / "data/p0/1.png").write_bytes(b"")
    (tmp_path / "data/p1/1_mask.png").unlink()
    save(tmp_path / "data/p2/1_mask.png", square((9, 9)))
    with pytest.raises(JaxsegError, match="3 problems") as error:
        open_dataset(patients, masks=True)
    assert all(name in str(error.value) for name in ("p0/1.png", "p1/1.png", "p2/1_mask.png"))
    assert len(survey(patients, masks=True).records) == 17


def test_labels_come_from_every_part_and_need_a_foreground(tmp_path):
    source = manifest(tmp_path, "split", "a,train", "b,val")
    save(tmp_path / "b_mask.png", 2 * square())
    assert open_dataset(source, masks=True).labels.count == 3
    assert open_dataset(source, masks=True, ignore_label=2).labels.count == 2
    for name in "ab":
        save(tmp_path / f"{name}_mask.png", 0 * square())
    with pytest.raises(JaxsegError, match="foreground"):
        open_dataset(source, masks=True)


def test_too_few_patients_says_what_is_needed(tmp_path):
    source = str(pairs(tmp_path, "p1/a", "p1/b", "p2/a", "p2/b"))
    with pytest.raises(JaxsegError, match=r"Found 2 distinct patients.*p1, p2.*at least 3"):
        open_dataset(source, masks=True)
    dataset = open_dataset(source, masks=True, allow_leaks=True)
    assert len(set(column(dataset.records, "split"))) == 3 and "optimistic" in dataset.notes[-1]
    assert [note for note in dataset.notes if isinstance(note, LeakNote)] == dataset.notes[-1:]


def test_a_volume_is_its_own_patient(tmp_path):
    write(tmp_path, *[f"{folder}Tr/{n}.nii.gz" for folder in ("images", "labels") for n in range(3)])
    (tmp_path / "dataset.json").write_text('{"modality": {"0": "CT"}, "labels": {"0": "air", "1": "liver"}}')
    dataset = open_dataset(str(tmp_path), masks=True)
    assert column(dataset.records, "patient") == column(dataset.records, "name") and dataset.patients_known
    assert dataset.labels.names[1] == "liver" and dataset.summaries[0].modality == "CT"


def test_a_supplied_split_needs_no_test_part(tmp_path):
    dataset = open_dataset(manifest(tmp_path, "patient,split", "a,1,train", "b,2,val"), masks=True)
    assert column(dataset.records, "split") == ["train", "val"] and dataset.part("test") == []


def test_validation_is_taken_from_training_by_patient(tmp_path):
    rows = [f"{n},{n // 2},train" for n in range(8)]
    dataset = open_dataset(manifest(tmp_path, "patient,split", *rows, "x,9,test"), masks=True)
    assert Counter(part for _, part in parts_of(dataset)) == {"train": 3, "val": 1, "test": 1}
    assert column(dataset.part("test"), "name") == ["x.png"]


@pytest.mark.parametrize(
    ("stems", "cause"),
    [(["test/a", "val/b"], "Add some to train"), (["train/a", "b"], r"b\.png is in no part")],
)
def test_an_incomplete_split_is_refused(tmp_path, stems, cause):
    with pytest.raises(JaxsegError, match=cause):
        open_dataset(str(pairs(tmp_path, *stems)), masks=True)


def test_leaks_are_refused_unless_allowed(tmp_path):
    source = manifest(tmp_path, "patient,split", "a,1,train", "b,1,test", "c,2,train", "d,3,val")
    save(tmp_path / "d.png", np.dstack([noise("c.png")] * 3))
    with pytest.raises(JaxsegError, match=r"(?s)Patient 1 is in train \(a.png\) and test.*same image.*d.png"):
        open_dataset(source, masks=True)
    assert "leaks" in open_dataset(source, masks=True, allow_leaks=True).notes[-1]


def test_blank_slices_are_not_leaks(tmp_path):
    source = manifest(tmp_path, "patient,split", "a,1,train", "b,2,val")
    for name in "ab":
        save(tmp_path / f"{name}.png", np.full((16, 16), 7, np.uint8))
    assert open_dataset(source, masks=True).digests == [None, None]


def test_near_copies_across_a_supplied_split_are_pointed_out(tmp_path):
    pairs(tmp_path, "train/a", "train/b", "train/c", "val/a")
    save(tmp_path / "val/a.png", noise("train/a.png") // 2)
    assert "train/a.png ~ val/a.png" in " ".join(open_dataset(str(tmp_path), masks=True).notes)


@pytest.fixture
def classes(tmp_path):
    for label in ("Cyst", "Stone"):
        for n in range(20):
            save(tmp_path / label / f"{n}.png", noise((label, n // 4)) // 2 + n)
    return str(tmp_path)


def test_without_ids_images_are_split_by_content_within_each_class(classes):
    dataset = open_dataset(classes, masks=False)
    assert dataset.class_names == ["Cyst", "Stone"] and len(parts_of(dataset, "label")) == 6
    assert set(Counter(column(dataset.records, "patient")).values()) == {4} and len(parts_of(dataset)) == 10
    assert not dataset.patients_known and "into 10 groups" in " ".join(dataset.notes)


def test_only_the_chosen_classes_are_read(classes, tmp_path):
    (tmp_path / "Cyst/0.png").write_bytes(b"broken")
    assert open_dataset(classes, masks=False, classes=["Stone"]).class_names == ["Stone"]
    with pytest.raises(JaxsegError, match="Did you mean 'Stone'"):
        open_dataset(classes, masks=False, classes=["stone"])


def test_a_class_that_a_part_lacks_is_noted(classes, tmp_path):
    write(tmp_path, "Rare/1.png")
    assert "The test part has no case of Rare." in open_dataset(classes, masks=False).notes


def test_channels_that_differ_are_refused_in_any_part(tmp_path):
    source = manifest(tmp_path, "split", "a,train", "b,train", "c,val")
    save(tmp_path / "c.png", noise("c", (16, 16, 3)))
    assert [summary.channels for summary in open_dataset(source, masks=True).summaries] == [1, 1, 3]
    (tmp_path / "c.png").unlink()
    save(tmp_path / "c.nrrd", noise("c", (1, 16, 16, 2)))
    (tmp_path / "manifest.csv").write_text("image,split\na.png,train\nb.png,train\nc.nrrd,val")
    with pytest.raises(JaxsegError, match=r"(?s)2 problems.*a\.png has 1 channel.*c\.nrrd has 2"):
        open_dataset(source, masks=False)


def test_two_series_in_a_folder_are_two_cases_of_one_patient(tmp_path):
    for number in (1, 2):
        pixels = noise(number, (3, 16, 16)).astype(np.int16)
        series(tmp_path / "ct", pixels, prefix=f"S{number}_", SeriesInstanceUID=f"1.2.{number}")
    found = survey(str(tmp_path), masks=False)
    assert [(r.name, r.patient) for r in found.records] == [("ct_series1", "ct"), ("ct_series2", "ct")]
    (tmp_path / "manifest.csv").write_text("image,series\nct,2")
    assert survey(str(tmp_path), masks=False).digests == found.digests[1:]


def test_a_pattern_keeps_patients_whole(tmp_path):
    source = str(pairs(tmp_path, *[f"scan_{n // 3}_{n}" for n in range(12)]))
    dataset = open_dataset(source, masks=True, patient_pattern=r"scan_(\d+)")
    assert dataset.patients_known and sorted(patient for patient, _ in parts_of(dataset)) == [*"0123"]
