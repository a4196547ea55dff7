import json

import pytest

from jaxseg.data.dataset import survey
from jaxseg.data.layouts import find_inputs, list_cases
from jaxseg.data.layouts.patients import name_by_pattern
from jaxseg.errors import JaxsegError
from tests.data.scan_files import dicom, noise, series
from tests.data.small_sets import column, manifest, pairs, write


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/a.JPG", "masks/a.png", None),
        ("Images/a.png", "Labels/a.tif", None),
        ("images/a.png", "masks/a_mask.png", None),
        ("train/images/a.png", "train/masks/a.png", "train"),
        ("images/valid/a.png", "labels/valid/a.png", "val"),
        ("Testing/é b.c.png", "Testing/é b.c_mask.png", "test"),
        ("a.nii.gz", "a_mask.nrrd", None),
        ("imagesTr/a_0001.nii.gz", "labelsTr/a_0001.nii.gz", None),
    ],
)
def test_images_pair_with_their_masks(tmp_path, image, mask, split):
    write(tmp_path, image, mask)
    for junk in (".DS_Store", "Thumbs.db", "._a.png"):
        (tmp_path / image).with_name(junk).write_bytes(b"junk")
    listing = list_cases(tmp_path, masks=True)
    (record,) = listing.records
    assert (record.name, record.masks[0].path, record.split) == (image, tmp_path / mask, split)
    assert (record.patient, record.label, listing.problems) == (None, None, [])


def test_slices_come_in_natural_order_and_are_not_channels(tmp_path):
    stems = ["1", "2", "10", "s_0000", "s_0001"]
    records = list_cases(pairs(tmp_path, *stems), masks=True).records
    assert column(records, "name") == [f"{stem}.png" for stem in stems]


def test_all_pairing_problems_are_named_at_once(tmp_path):
    write(tmp_path, "images/ok.png", "images/bare.png", "images/twin.png", "images/twin.jpg", "preview.png")
    write(tmp_path, "masks/ok.png", "masks/twin.png", "masks/orphan.png")
    listing = list_cases(tmp_path, masks=True)
    twin, bare, orphan = listing.problems
    assert "twin.jpg and" in twin and "twin.png share a stem" in twin
    assert "bare.png has no mask" in bare and "orphan.png is a mask with no image" in orphan
    assert column(listing.records, "name") == ["images/ok.png"] and "preview.png" in listing.notes[0]


@pytest.mark.parametrize("masks", [True, None])
def test_a_folder_that_cannot_be_paired_says_how_to(tmp_path, masks):
    (problem,) = list_cases(write(tmp_path, "a.png", "b.png", "liver_seg.nrrd"), masks=masks).problems
    assert "liver_seg.nrrd" in problem and "NAME_mask" in problem


@pytest.mark.parametrize(
    ("folders", "masked", "patients", "labels"),
    [
        (["TCGA_01", "TCGA_02"], True, ["TCGA_01", "TCGA_02"], [None] * 2),
        (["TCGA_01"], True, ["TCGA_01"], [None]),
        (["set2/p1/visit1", "set2/p1/visit2", "set2/p2"], True, ["p1", "p1", "p2"], [None] * 3),
        (["t1/p1", "t1/p2", "t2/p1", "t2/p3"], True, ["p1", "p2", "p1", "p3"], ["t1", "t1", "t2", "t2"]),
        (["p1/case1", "p1/case2", "p2/case3"], True, ["p1", "p1", "p2"], [None] * 3),
        (["patient_a", "patient_b"], False, ["patient_a", "patient_b"], [None] * 2),
        (["benign", "malignant"], True, [None] * 2, ["benign", "malignant"]),
        (["Cyst", "Stone"], False, [None] * 2, ["Cyst", "Stone"]),
        (["test/grade1", "train/grade2"], False, [None] * 2, ["grade1", "grade2"]),
        (["HGG/b17", "LGG/b18"], False, ["b17", "b18"], ["HGG", "LGG"]),
        ([f"id{n}" for n in range(11)], False, [f"id{n}" for n in range(11)], [None] * 11),
    ],
)
def test_folders_name_patients_or_classes(tmp_path, folders, masked, patients, labels):
    stems = [f"{folder}/1" for folder in folders]
    pairs(tmp_path, *stems) if masked else write(tmp_path, *[f"{stem}.png" for stem in stems])
    records = list_cases(tmp_path, masks=False).records
    assert (column(records, "patient"), column(records, "label")) == (patients, labels)
    assert not any(column(records, "masks"))


def test_a_pattern_names_patients(tmp_path):
    listing = list_cases(pairs(tmp_path, "ann/p1_s1", "ann/p1_s2", "bob/p2_s1", "bob/x"), masks=True)
    named = name_by_pattern(listing, r"p(\d+)_")
    assert column(named.records, "patient") == ["1", "1", "2"] and "bob/x.png does not match" in named.problems[0]
    assert column(name_by_pattern(listing, "([^/]+)/").records, "patient") == ["ann", "ann", "bob", "bob"]
    with pytest.raises(JaxsegError, match="not a regular expression"):
        name_by_pattern(listing, "(")


def test_nnunet_channels_labels_and_test_part(tmp_path):
    cases = ["imagesTr/a", "imagesTr/b", "imagesTs/c"]
    write(tmp_path, *[f"{case}_000{n}.nii.gz" for case in cases for n in (0, 1)])
    write(tmp_path, "labelsTr/a.nii.gz", "labelsTr/b.nii.gz")
    description = {"channel_names": {"0": "CT", "1": "CT"}, "labels": {"liver": 1, "ignore": 2}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    listing = list_cases(tmp_path, masks=True)
    assert [(r.name, r.split) for r in listing.records] == [(f"{case}.nii.gz", None) for case in cases[:2]]
    assert [path.name for path in listing.records[0].images] == ["a_0000.nii.gz", "a_0001.nii.gz"]
    assert (listing.label_names[1], listing.ignore_label, listing.modality) == ("liver", 2, "CT")
    assert "test part has no masks" in listing.notes[-1]

    write(tmp_path, "labelsTs/c.nii.gz")
    (tmp_path / "imagesTr/b_0001.nii.gz").unlink()
    listing = list_cases(tmp_path, masks=True)
    assert column(listing.records, "split") == ["train", "test"] and "_0001 is missing" in listing.problems[0]


def test_a_broken_description_is_refused(tmp_path):
    (pairs(tmp_path, "a") / "dataset.json").write_text("{")
    with pytest.raises(JaxsegError, match=r"dataset\.json"):
        list_cases(tmp_path, masks=True)


def test_inputs_keep_sub_folders_and_leave_masks_out(tmp_path):
    write(tmp_path, "p/a.png", "p/a_mask.png", "images/s_0000.png", "images/s_0001.png", "labels/b.png")
    assert column(find_inputs([tmp_path]), "name") == ["images/s_0000.png", "images/s_0001.png", "p/a.png"]
    assert column(find_inputs([tmp_path / "p/a_mask.png"]), "name") == ["a_mask.png"]
    (record,) = find_inputs([manifest(tmp_path / "m", "patient", "a,1")])
    assert (record.name, record.masks) == ("a.png", ())


def test_numbered_volumes_are_channels_of_one_input(tmp_path):
    write(tmp_path, "a_0000.nii.gz", "a_0001.nii.gz")
    files = sorted(tmp_path.iterdir())
    for paths in ([tmp_path], files, files[::-1]):
        assert [(r.name, r.images) for r in find_inputs(paths)] == [("a.nii.gz", tuple(files))]


def test_missing_and_empty_inputs_are_named_together(tmp_path):
    with pytest.raises(JaxsegError, match=r"(?s)gone does not exist.*holds no images"):
        find_inputs([tmp_path / "gone", tmp_path])


def test_volumes_numbered_like_their_masks_are_not_channels(tmp_path):
    write(tmp_path, *[f"{role}/case_000{n}.nii.gz" for role in ("images", "masks") for n in (0, 1)])
    assert column(find_inputs([tmp_path]), "name") == ["images/case_0000.nii.gz", "images/case_0001.nii.gz"]


def test_a_dicom_seg_beside_its_series_is_no_input(tmp_path):
    dicom(series(tmp_path / "ct", noise(3, 8, 8)) / "liver.dcm", noise(8, 8), Modality="SEG")
    assert column(find_inputs([tmp_path]), "name") == ["ct"]


def test_dicom_slices_with_a_mask_each_are_cases(tmp_path):
    series(write(tmp_path, "masks/p1/IM0.png", "masks/p1/IM1.png") / "images/p1", noise(3, 16, 16))
    found = survey(str(tmp_path), masks=True)
    assert [(r.name, r.patient) for r in found.records] == [("images/p1/IM0", "p1"), ("images/p1/IM1", "p1")]
    assert ["IM2 has no mask" in problem for problem in found.problems] == [True]


def test_a_picture_in_another_format_is_refused_and_not_passed_over(tmp_path):
    found = survey(str(write(tmp_path, "a.jfif", "b.pgm")), masks=False)
    assert column(found.records, "name") == ["a.jfif"] and "b.pgm is in no known format" in found.problems[0]


def test_a_manifest_ignores_an_ids_letter_case_and_a_files_series(tmp_path):
    manifest(tmp_path, "patient,series", "a,P1,T1", "b,p1,T2")
    records = list_cases(tmp_path, masks=True).records
    assert [(record.name, record.patient) for record in records] == [("a.png", "P1"), ("b.png", "P1")]
