import pytest

from jaxseg.data.layouts import list_cases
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
