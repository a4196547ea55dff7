import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from jaxseg.data.dataset import open_dataset, survey
from jaxseg.data.layouts import Globs, find_inputs, list_cases
from jaxseg.data.layouts.looks import look_at
from jaxseg.data.scans import Scan
from jaxseg.errors import JaxsegError
from tests.data.layouts.published import SETS, lay_out
from tests.data.scan_files import disc, picture, series
from tests.data.small_sets import column, noise, pairs, save, square, write

PLAIN = [("image", "images/case_#.png"), (0, "masks/case_#.png")]
BESIDE = [("image", "case_#.png"), (0, "case_#_gt.png")]


def problems(folder, **globs):
    return list_cases(folder, masks=None, globs=Globs(**globs)).problems


def smooth(sigma):
    values = gaussian_filter(noise(0, (96, 96)).astype(float), sigma)
    return np.rint((values - values.min()) / np.ptp(values) * 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "pixels", "is_mask"),
    [
        ("thin.png", np.eye(96, dtype=np.uint8), True),
        ("binary.jpg", 255 * disc(96, 30), True),
        ("cells.png", np.arange(144, dtype=np.uint8).reshape(12, 12).repeat(8, 0).repeat(8, 1), True),
        ("colours.png", np.dstack([255 * disc(96, 30), 128 * disc(96, 10), 0 * disc(96)]), True),
        ("smooth.png", smooth(12), False),
        ("on_black.jpg", smooth(3) * disc(96, 30), False),
        ("enlarged.png", smooth(1).repeat(2, 0).repeat(2, 1), False),
        ("few_photons.png", noise(0, (96, 96)) // 32, False),
    ],
)
def test_pixels_tell_a_mask_from_an_image(tmp_path, name, pixels, is_mask):
    assert look_at(Scan(picture(tmp_path / name, pixels))).flat == is_mask


@pytest.mark.parametrize(
    ("entries", "right", "wrong"),
    [
        (PLAIN, "masks/case_3.png", "masks/cse_3.png"),
        (PLAIN, "masks/case_3.png", "masks/case_33.png"),
        (PLAIN, "masks/case_3.png", "masks/case_3b.png"),
        (PLAIN, "images/case_3.png", "images/csae_3.png"),
        (BESIDE, "case_3_gt.png", "case_3_tg.png"),
        (SETS["acdc"][0], "patient003/patient003_frame12_gt.nii.gz", "patient003/patient003_frame21_gt.nii.gz"),
        (SETS["named_people"][0], "bob/spleen.nii.gz", "bob/splen.nii.gz"),
    ],
)
def test_a_misspelt_file_is_refused_by_name(tmp_path, entries, right, wrong):
    (lay_out(tmp_path, *entries) / right).rename(tmp_path / wrong)
    (problem,) = problems(tmp_path)
    assert wrong in problem


def test_a_misspelling_is_refused_among_unlabelled_scans_too(tmp_path):
    lay_out(tmp_path, *PLAIN, ("image", "images/case_#.png", range(10, 20)))
    listing = list_cases(tmp_path, masks=True)
    assert (len(listing.records), len(listing.unlabelled), listing.problems) == (4, 10, [])
    assert "no mask: 10 scans" in listing.notes[0] and len(survey(str(tmp_path), masks=True).unlabelled) == 10
    (tmp_path / "masks/case_3.png").rename(tmp_path / "masks/csae_3.png")
    assert "csae_3.png and images/case_3.png" in problems(tmp_path)[0]


def test_one_cause_gets_one_message(tmp_path):
    lay_out(tmp_path, *PLAIN, cases=range(12))
    for case in (0, 1, 2):
        (tmp_path / f"masks/case_{case}.png").unlink()
        (tmp_path / f"images/case_{case + 3}.png").write_bytes(b"")
    bare, empty = survey(str(tmp_path), masks=True).problems
    assert all(f"case_{case}.png" in bare and f"case_{case + 3}.png" in empty for case in (0, 1, 2))


@pytest.mark.parametrize(
    "entries",
    [
        [("image", "scans/#.png"), (0, "truth/10#.png")],
        [("image", "scans/{ann,bob,eve}.png"), (0, "truth/{x,y,z}.png")],
        [("image", "p#/{1,2,3}.png"), (0, "p#/gt_{11,12,13}.png")],
        [("image", "slice#.png"), (0, "outline.png"), (0, "gt.png")],
    ],
)
def test_names_that_do_not_agree_are_not_paired(tmp_path, entries):
    (problem,) = problems(lay_out(tmp_path, *entries))
    assert "no mask is paired" in problem


def test_label_studios_task_numbers_link_nothing(tmp_path):
    lay_out(tmp_path, ("image", "images/5f82c2d#-scan#.png"), (0, "masks/task-#-annotation-#-by-1-tag-lesion-0.png"))
    assert "Export the project as COCO" in problems(tmp_path)[0]


def test_a_case_that_lacks_a_channel_is_refused(tmp_path):
    (lay_out(tmp_path, *SETS["brats_2021"][0]) / "BraTS2021_00002/BraTS2021_00002_t1.nii.gz").unlink()
    (problem,) = problems(tmp_path)
    assert "00002" in problem and "channel t1 is missing" in problem


def test_globs_choose_channels_and_cases(tmp_path):
    lay_out(tmp_path, ("image", "sub-#/sub-#_{FLAIR,T1w,T2w}.nii.gz"), (0, "sub-#/sub-#_FLAIR_roi.nii.gz"))
    chosen = list_cases(tmp_path, masks=True, globs=Globs(images="*_{flair,t2w}.nii.gz"))
    assert [path.name for path in chosen.records[0].images] == ["sub-1_FLAIR.nii.gz", "sub-1_T2w.nii.gz"]
    some = list_cases(tmp_path, masks=True, globs=Globs(images=f"{tmp_path}/sub-[12]/*FLAIR.nii.gz"))
    assert (column(some.records, "patient"), some.problems) == (["sub-1", "sub-2"], [])
    assert len(find_inputs([tmp_path], images="*T2w*")) == 4 and len(find_inputs([tmp_path], images="absent")) == 12
    for glob, cause in {"*.png": "matches no file", "{a": "brackets", "*": "leave no image"}.items():
        with pytest.raises(JaxsegError, match=cause):
            problems(tmp_path, masks=glob)


def test_inputs_take_the_order_of_the_models_channels(tmp_path):
    lay_out(tmp_path, ("image", "p#/p#_{flair,t1,t1ce}.nii.gz"), cases=[1])
    for paths in ([tmp_path], sorted((tmp_path / "p1").iterdir())):
        (record,) = find_inputs(paths, ("t1ce", "flair", "t1"))
        assert [path.name for path in record.images] == ["p1_t1ce.nii.gz", "p1_flair.nii.gz", "p1_t1.nii.gz"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Annotations/#.xml", "<Annotations/>"),
        ("#.geojson", "{}"),
        ("Labels/#.mat", "MATLAB"),
        ("via_project.json", '{"1.png": {"regions": []}}'),
        ("train.csv", "ImageId,EncodedPixels\n1,2 3"),
    ],
)
def test_annotations_that_cannot_be_read_are_not_called_no_masks(tmp_path, name, text):
    lay_out(tmp_path, ("image", "images/#.png"))
    (tmp_path / "README.txt").write_text("Some scans.")
    assert problems(tmp_path) == []
    for case in "1234":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name.replace("#", case)).write_text(text)
    (problem,) = problems(tmp_path)
    assert name.replace("#", "1") in problem and "Export them as" in problem
    assert len(list_cases(tmp_path, masks=False).records) == 4


@pytest.mark.parametrize(
    ("name", "remedy"), [("a.h5", "NIfTI"), ("a.npz", "NIfTI"), ("a.hdr", "Analyze"), ("manifest.xlsx", "CSV UTF-8")]
)
def test_containers_and_spreadsheets_say_what_to_save(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"PK")
    for attempt in (lambda path: list_cases(path, masks=True), lambda path: find_inputs([path])):
        for path in (tmp_path, tmp_path / name):
            with pytest.raises(JaxsegError, match=f"{name}.*{remedy}"):
                attempt(path)


def test_a_spreadsheet_manifest_is_not_passed_over(tmp_path):
    (pairs(tmp_path, "a") / "Manifest.xlsx").write_bytes(b"PK")
    with pytest.raises(JaxsegError, match="CSV UTF-8"):
        list_cases(tmp_path, masks=True)


def test_coco_files_find_their_images_in_each_part(tmp_path):
    lay_out(tmp_path, ("image", "{train,val}2017/#.jpg"), cases=[1, 2])
    (tmp_path / "annotations").mkdir()
    for part in ("train", "val"):
        images = [{"id": n, "file_name": f"{n}.jpg"} for n in (1, 2, 3)]
        objects = [{"image_id": 1, "category_id": 1, "segmentation": [[2, 2, 9, 2, 9, 9]]}]
        document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "polyp"}]}
        (tmp_path / f"annotations/instances_{part}2017.json").write_text(json.dumps(document))
    listing = list_cases(tmp_path, masks=True)
    found = [(record.split, mask.path.stem, mask.item) for record in listing.records for mask in record.masks]
    assert found == [(part, f"instances_{part}2017", f"{n}.jpg") for part in ("train", "val") for n in (1, 2)]
    assert "not here, or not once: 3.jpg" in listing.notes[1]
    (tmp_path / "annotations/instances_val2017.json").unlink()
    (tmp_path / "annotations/instances_train2017.json").write_text(json.dumps(document)[:-30])
    with pytest.raises(JaxsegError, match=r"train2017\.json cannot be read"):
        list_cases(tmp_path, masks=None)


@pytest.mark.parametrize(
    ("name", "text"),
    [("labels/#.txt", "0 0.1 0.1 0.5 0.1 0.5 0.5"), ("images/#.json", '{"shapes": [], "imagePath": "old.png"}')],
)
def test_outlines_pair_by_name_unless_there_are_masks(tmp_path, name, text):
    lay_out(tmp_path, ("image", "images/#.png"), cases=[1, 2])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    files = [tmp_path / name.replace("#", case) for case in "12"]
    for file in files:
        file.write_text(text)
    (files[0].parent / "classes.txt").write_text("polyp")
    assert [record.masks[0].path for record in list_cases(tmp_path, masks=True).records] == files
    lay_out(tmp_path, (0, "masks/#.png"), cases=[1, 2])
    assert [mask.path.name for r in list_cases(tmp_path, masks=True).records for mask in r.masks] == ["1.png", "2.png"]


def test_a_folder_of_pictures_is_the_mask_of_a_series(tmp_path):
    for patient in (1, 2):
        series(tmp_path / f"CT/{patient}/DICOM_anon", noise(patient, (3, 16, 16)), SeriesInstanceUID=f"1.{patient}")
        lay_out(tmp_path, (0, f"CT/{patient}/Ground/liver_GT_###.png"), cases=range(3))
    found = [(r.images[0], r.masks[0].path, r.patient) for r in list_cases(tmp_path, masks=True).records]
    assert found == [(tmp_path / f"CT/{p}/DICOM_anon", tmp_path / f"CT/{p}/Ground", p) for p in "12"]


def test_a_series_of_labels_is_no_channel(tmp_path):
    for patient in (1, 2):
        series(tmp_path / f"{patient}/PATIENT", noise(patient, (3, 16, 16)), SeriesInstanceUID=f"1.{patient}")
        series(tmp_path / f"{patient}/ORGANS", square((3, 16, 16)), SeriesInstanceUID=f"2.{patient}")
    found = [(r.images, r.masks[0].path) for r in list_cases(tmp_path, masks=True).records]
    assert found == [((tmp_path / p / "PATIENT",), tmp_path / p / "ORGANS") for p in "12"]


def test_a_folder_of_augmented_copies_stays_with_the_originals(tmp_path):
    pairs(tmp_path, *[f"{name}{n}" for name in ("original/scan", "augmented/scan") for n in range(4)])
    records = survey(str(tmp_path), masks=True).records
    assert len({(record.name[-5], record.patient) for record in records}) == 4


@pytest.mark.parametrize(
    ("stems", "patients"),
    [
        ("Image_0#L Image_0#R", 4),
        ("vol#_slice1 vol#_slice2", 4),
        ("#_1 #_2", 0),
        ("benign_slice# normal_slice# cyst_slice#", 0),
        ("case1_# case2_#", 0),
    ],
)
def test_names_give_pictures_patients_only_where_they_say_so(tmp_path, stems, patients):
    pairs(tmp_path, *[stem.replace("#", case) for stem in stems.split() for case in "1234"])
    assert len(set(column(list_cases(tmp_path, masks=True).records, "patient")) - {None}) == patients


@pytest.mark.parametrize("copy", ["scan{0}_png.rf.{0}{1}" + 15 * "ab", "scan{0}_aug{1}"])
def test_augmented_copies_stay_in_one_part(tmp_path, copy):
    pairs(tmp_path, *[f"train/{copy.format(source, n)}" for source in range(6) for n in range(3)], "test/other")
    for seed in range(3):
        records = open_dataset(str(tmp_path), masks=True, seed=seed).records
        assert len({(record.name.split("_")[0], record.split) for record in records}) == 7
    write(tmp_path, f"test/{copy.format(0, 7)}.png")
    save(tmp_path / f"test/{copy.format(0, 7)}_mask.png", square())
    with pytest.raises(JaxsegError, match="Augmented copies of one image are in"):
        open_dataset(str(tmp_path), masks=True)
