"""The commands that the pages show, and the hook that builds their links."""

import csv
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jaxseg import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
SHORTER = ["--steps", "40", "--warmup", "5"]
VOLUME_ERRORS = {"organ": 0.05, "lesion": 0.5}  # after so few steps
VALIDATION = "validation: {anchors: warn, unrecognized_links: warn}"


def commands(page):
    """The words of each line of a page's shell blocks."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def volumes(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {(row["name"], row["label_name"]): float(row["volume_ml"]) for row in csv.DictReader(file)}


def test_the_tutorial_ends_with_the_true_volumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for program, *arguments in commands(TUTORIAL):
        if program == "python":
            subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
        else:
            assert program == "jaxseg"
            assert cli.main(arguments + SHORTER if arguments[0] == "train" else arguments) == 0

    page, printed = TUTORIAL.read_text(encoding="utf-8"), capsys.readouterr()
    checked = re.search(r"```text\n(Cases.*?)```", page, re.DOTALL)[1]
    assert checked in printed.out
    assert "unet_3d on" in printed.out + printed.err  # which needs no download
    named = re.findall(r"`((?:runs|results|synthetic)/[^`]*)`", page)
    assert len(named) > 5 and [path for path in named if not Path(path).exists()] == []
    measured, true = volumes("results/measurements.csv"), volumes("synthetic/true_volumes.csv")
    assert measured == {key: pytest.approx(volume, rel=VOLUME_ERRORS[key[1]]) for key, volume in true.items()}


def test_the_readme_shows_the_commands_of_the_tutorial():
    shown = [words for words in commands(ROOT / "README.md") if words[0] in ("python", "jaxseg")]
    assert shown and all(words in commands(TUTORIAL) for words in shown)


def test_every_command_that_a_page_shows_has_valid_flags():
    shown = [(page, words) for page in PAGES for words in commands(page) if words[0] == "jaxseg"]
    assert len(shown) > 20
    for page, words in shown:
        print(page.name, *words)  # the parser exits on a mistake, without saying where it was
        assert callable(cli._parse(words[1:]))


def build_site(root, page):
    """Build a repository whose only page has this text."""
    (root / "docs").mkdir()
    shutil.copy(ROOT / "docs" / "repository_links.py", root / "docs")
    files = {
        "mkdocs.yml": "site_name: test\nhooks: [docs/repository_links.py]\n" + VALIDATION,
        "README.md": "# Home\n[page](docs/page.md)",
        "docs/page.md": page,
        "bench/README.md": "# Bench\n## Method\n[back](../docs/page.md)",
        "configs/one.toml": "seeds = [0]  # [not a link](nowhere.md)",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--no-directory-urls"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_links_out_of_the_docs_lead_to_pages_of_the_site(tmp_path):
    built = build_site(tmp_path, "[a](../bench/README.md#method) [`b`](../configs) [c](../README.md) `[d](../configs)`")
    assert built.returncode == 0, built.stderr
    page = (tmp_path / "site" / "page.html").read_text()
    assert 'href="repository/bench/index.html#method"' in page
    assert 'href="repository/configs.html"' in page
    assert "<code>[d](../configs)</code>" in page
    assert "seeds = [0]" in (tmp_path / "site" / "repository" / "configs" / "one.toml.html").read_text()


@pytest.mark.parametrize("target", ["../bench/missing.py", "../bench/README.md#missing", "../missing"])
def test_a_broken_link_out_of_the_docs_fails_the_build(tmp_path, target):
    built = build_site(tmp_path, f"[a]({target})")
    assert built.returncode != 0 and "missing" in built.stderr
