import base64
import re
import subprocess
import sys

from jaxseg.reporting.page import Figure, Section, Table, curves_section, write_report

MARKUP = '<b>x"'


def test_users_text_stays_text_everywhere(tmp_path):
    tables = [Table(MARKUP, [{MARKUP: MARKUP}] * count) for count in (1, 100)]
    section = Section(MARKUP, MARKUP, tables, [Figure("picture", MARKUP, b"")])
    page = write_report(tmp_path, MARKUP, [section], notes=[MARKUP], settings={MARKUP: MARKUP}).read_text()
    assert "<b>" not in page
    assert 'x"' not in page
    assert "<li>&lt;b&gt;x&#34;</li>" in page
    assert page.count("<details>") == 1


def test_the_page_is_self_contained_and_every_figure_is_also_a_file(tmp_path):
    history = [
        {"epoch": "1", "seconds": "2", "train_loss": "9", "val_loss": ""},
        {"epoch": 2, "train_loss": 0.1},
    ]
    page = write_report(tmp_path, "Run", [curves_section(history)] * 2).read_text()
    embedded = [base64.b64decode(data) for data in re.findall(r'src="data:image/png;base64,([^"]+)"', page)]
    assert embedded == [(tmp_path / "figures" / name).read_bytes() for name in ("curves.png", "curves-2.png")]
    assert embedded[0].startswith(b"\x89PNG")
    assert not re.search(r'(src|href)="(?!data:|#)|<script|<link', page)
    assert "matplotlib.pyplot" not in sys.modules


def test_no_history_is_said_in_words():
    assert curves_section([]) == Section("Training", "No epoch has finished.")


def test_scoring_imports_no_plotting_library():
    code = "import sys, jaxseg.evaluation.segmentation; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
