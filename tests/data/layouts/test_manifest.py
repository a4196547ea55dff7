import pytest

from jaxseg.data.layouts import list_cases
from jaxseg.data.layouts.write_manifest import write_manifest
from jaxseg.errors import JaxsegError
from tests.data.small_sets import column, pairs, write

PLAIN = """image,mask,patient,split,label
d/é 1.png,d/é 1_mask.png,007,train,cyst
d/b.png,d/b_mask.png,8,val,stone
"""


@pytest.fixture
def listed(tmp_path):
    pairs(tmp_path, "d/é 1", "d/b")

    def listing(text, encoding="utf-8", masks=True):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return list_cases(tmp_path, masks=masks)

    return listing


def test_rows_become_records_relative_to_the_manifest(listed, tmp_path):
    records = listed(PLAIN).records
    assert [(r.name, r.patient, r.split, r.label) for r in records] == [
        ("d/b.png", "8", "val", "stone"),
        ("d/é 1.png", "007", "train", "cyst"),
    ]
    assert (records[0].images, records[0].masks[0].path) == ((tmp_path / "d/b.png",), tmp_path / "d/b_mask.png")
    assert list_cases(tmp_path / "manifest.csv", masks=True).records == records


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace(",", ";").replace("\n", "\r\n;;;;\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , ").replace("\n", ",,\n\n"),
        PLAIN.replace("image,mask,patient,split", "Image,MASK,Patient ID,Split"),
        PLAIN.replace("train", "Training").replace("val,", "validation,"),
        PLAIN.replace("val,", "valid,").replace("/", "\\"),
        "Scans of 2024, site A\n\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in PLAIN.splitlines()),
    ],
)
def test_spreadsheet_forms_read_the_same(listed, text):
    assert listed(text) == listed(PLAIN)


def test_image_columns_are_channels_in_their_order(listed, tmp_path):
    listing = listed("image_t1,image_id,image_flair\nd/é 1.png,4,d/b.png", masks=None)
    assert listing.records[0].images == (tmp_path / "d/é 1.png", tmp_path / "d/b.png")
    assert "not used: image_id" in listing.notes[0]


def test_every_bad_row_is_named_by_line(listed):
    rows = ["x.png,d/b_mask.png,1,val,a", "d/b.png,,1,val,a", "d/b.png,m,1,holdout,a", "a,b,c,d,e,f"]
    problems = listed(PLAIN + "\n".join([*rows, PLAIN.splitlines()[2]])).problems
    causes = [
        "x.png does not exist",
        "line 5 has no mask",
        "line 6 has split 'holdout'",
        "line 7 has more cells",
    ]
    assert all(cause in text for cause, text in zip([*causes, "d/b.png more than once"], problems, strict=True))


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (PLAIN, "cp1252", "CSV UTF-8"),
        ("", "utf-8", "no image column"),
        ("image,mask\n", "utf-8", "no images"),
        ("image\nd/b.png", "utf-8", "no mask column"),
        (PLAIN.replace("patient", "pateint"), "utf-8", "Did you mean 'patient'"),
        (PLAIN.replace("label", "Mask"), "utf-8", "2 mask columns"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(listed, text, encoding, cause):
    with pytest.raises(JaxsegError, match=cause):
        listed(text, encoding)


def test_masks_that_are_not_wanted_need_not_exist(listed):
    listing = listed("image,mask\nd/b.png,gone.png", masks=False)
    assert column(listing.records, "masks") == [()] and not listing.problems


def test_names_never_climb_out_of_a_folder(tmp_path):
    write(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a/list.csv").write_text(f"image\n../b/1.png\n{tmp_path / 'a/1.png'}")
    assert column(list_cases(tmp_path / "a/list.csv", masks=False).records, "name") == ["a/1.png", "b/1.png"]


@pytest.mark.parametrize(("folder", "patient"), [("patient7", "patient7"), ("batch7", None), ("Cyst", None)])
def test_without_a_patient_column_only_a_patients_folder_counts(tmp_path, folder, patient):
    (write(tmp_path, f"{folder}/1.png") / "manifest.csv").write_text(f"image,label\n{folder}/1.png,")
    (record,) = list_cases(tmp_path, masks=False).records
    assert (record.patient, record.label) == (patient, None)


def test_a_column_for_each_structure_may_be_blank(listed, tmp_path):
    both = "d/b_mask.png | d/é 1_mask.png"
    listing = listed(f"image,Mask_Left Lung,mask_s\nd/b.png,,{both}\nd/é 1.png,d/b_mask.png,\nd/b_mask.png,,")
    assert [[(mask.path.name, mask.label) for mask in record.masks] for record in listing.records] == [
        [("b_mask.png", "s"), ("é 1_mask.png", "s")],
        [("b_mask.png", "Left Lung")],
    ]
    assert column(listing.unlabelled, "name") == ["d/b_mask.png"] and not listing.problems
    assert "not used: mask_area" in listed("image,mask,mask_area\nd/b.png,d/b_mask.png,16").notes[0]


def test_any_row_names_the_labels(listed):
    rows = "image,mask,label_names\nd/b.png,d/b_mask.png,{}\nd/é 1.png,d/b_mask.png,1=liver 2=left kidney"
    assert listed(rows.format("")).label_names == {1: "liver", 2: "left kidney"}
    for cell, cause in {"1=spleen": "both spleen and liver", "liver": "Write them as"}.items():
        with pytest.raises(JaxsegError, match=cause):
            listed(rows.format(cell))


@pytest.mark.parametrize("name", ["../a.png", "/a.png", "C:\\a.png", "a\\..\\..\\b", "."])
def test_a_case_name_stays_within_the_output_folder(listed, name):
    assert "no path within a folder" in listed(f"image,case_name\nd/b.png,{name}", masks=None).problems[0]


def test_rows_with_one_fault_get_one_message(listed):
    (problem,) = listed("image,mask\n" + "".join(f"{n}.png,d/b_mask.png\n" for n in range(3))).problems
    assert "0.png does not exist" in problem and "line 3 (1.png), line 4 (2.png)" in problem


def test_names_that_a_spreadsheet_would_run_are_written_as_text_and_read_back(tmp_path):
    listing = list_cases(pairs(tmp_path, "=1+1", "-a|b"), masks=True)
    write_manifest(tmp_path / "manifest.csv", listing, {})
    assert "\n'=1+1.png,'=1+1_mask.png" in (tmp_path / "manifest.csv").read_text()
    assert column(list_cases(tmp_path, masks=True).records, "masks") == column(listing.records, "masks")
