import json
import shutil

import numpy as np
import pytest
from PIL import Image

from jaxseg.cli import main
from jaxseg.commands.check import check
from jaxseg.errors import JaxsegError
from tests.data.layouts.published import AMBIGUOUS, SETS, lay_out
from tests.data.small_sets import manifest, noise, pairs, save, write


def test_a_sound_set_is_described_and_drawn(tmp_path):
    data = pairs(tmp_path / "data", *[f"p{n // 2}/{n}" for n in range(20)])
    save(data / "p0/1.png", noise("p0/0.png"))
    result = check(data, out=tmp_path / "out")
    facts = ["20, with 20 slices", "Patients    10", "16 x 16 (20)", "1: 6.25% of pixels, in 20 of 20 cases"]
    facts += ["p0/0.png = p0/1.png", "train: 16 cases (80%), 8 patients", "Problems    none"]
    assert [fact for fact in facts if fact not in result.text] == [] == result.problems
    sheet = np.asarray(Image.open(result.sheet))
    assert result.sheet.parent == tmp_path / "out" and (sheet[:192, :192].std(axis=-1) > 50).any()


def test_every_problem_is_listed_beside_what_is_sound(tmp_path):
    source = manifest(tmp_path, "patient,split", "a,1,train", "b,1,val", "c,2,train", "d,3,test")
    (tmp_path / "c.png").write_bytes(b"broken")
    (tmp_path / "d_mask.png").unlink()
    result = check(source)
    assert len(result.problems) == 3 and all(problem in result.text for problem in result.problems)
    assert "Cases       2" in result.text and result.sheet is None
    assert len(check(source, allow_leaks=True).problems) == 2


def test_class_folders_need_no_masks(tmp_path):
    data = write(tmp_path / "data", *[f"{label}/{n}.png" for label in ("Cyst", "Stone") for n in range(3)])
    result = check(data, out=tmp_path / "sheet.png")
    assert all(fact in result.text for fact in ("no masks", "Cyst (3), Stone (3)", "6 groups by content"))
    assert not result.problems and result.sheet == tmp_path / "sheet.png"


def test_too_few_patients_is_said_but_is_no_fault(tmp_path):
    result = check(pairs(tmp_path, "p1/a", "p1/b"))
    assert "With only 1 patient" in result.text and not result.problems


def test_an_ambiguous_folder_can_be_checked_as_one_pair(tmp_path):
    write(tmp_path, "ct.nii.gz", "other/mr.nii.gz", "liver_seg.nrrd")
    assert "--mask" in check(tmp_path, out=tmp_path).problems[0]
    result = check(tmp_path / "ct.nii.gz", mask=tmp_path / "liver_seg.nrrd")
    assert not result.problems and "3 x 16 x 16 (1)" in result.text and "1 x 1 x 1 mm" in result.text


def test_the_sheet_never_replaces_an_input(tmp_path):
    with pytest.raises(JaxsegError, match="another --out"):
        check(pairs(tmp_path, "a"), out=tmp_path / "a_mask.png")


def test_json_is_all_that_is_printed_whatever_is_wrong(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(lay_out(tmp_path, *SETS["acdc"][0]))
    assert main(["check", ".", "--json"]) == 0
    labels = [{"name": name, "share": 24 / 256} for name in "12"]
    expected = {"cases": 8, "patients": 4, "channels": 1, "labels": labels, "unlabelled": 4, "problems": []}
    assert json.loads(capsys.readouterr().out) == expected and not (tmp_path / "runs").exists()
    assert main(["check", "absent", "--json"]) == 1
    failed = json.loads(capsys.readouterr().out)
    assert list(failed) == list(expected) and "absent does not exist" in failed["problems"][0]


@pytest.mark.parametrize("name", ["pddca", "busi", "amos"])
def test_the_manifest_gives_the_same_report_and_is_never_replaced(tmp_path, name):
    data = lay_out(tmp_path, *SETS[name][0])
    if name == "amos":
        (data / "dataset.json").write_text('{"labels": {"0": "background", "1": "liver", "2": "spleen"}}')
    first, second = check(data, manifest=data / "manifest.csv"), check(data)
    assert first.summary == second.summary and first.text.split("Notes")[0] == second.text.split("Notes")[0]
    with pytest.raises(JaxsegError, match=r"new \.csv file"):
        check(data, manifest=data / "manifest.csv")


def test_score_takes_the_true_masks_by_a_glob(tmp_path, capsys):
    data = lay_out(tmp_path / "data", *AMBIGUOUS["two_folders"][1])
    predicted = shutil.copytree(data / "labels", tmp_path / "predicted")
    printed = []
    for glob in ("labels/*", "masks/*"):
        assert main(["score", str(predicted), "--data", str(data), "--masks", glob]) == 0
        printed.append(json.loads(capsys.readouterr().out))
    assert [scores["dice"] for scores in printed] == [1, 0]
