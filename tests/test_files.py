import resource
from contextlib import contextmanager

import pytest

from jaxseg.data.case import Case
from jaxseg.data.write import write_pixels
from jaxseg.files import append_csv
from tests.data.scan_files import noise


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["mask.png", "mask.tif", "mask.nii.gz", "mask.nrrd"])
def test_a_full_disk_names_the_result_and_leaves_none_of_it(tmp_path, name):
    case = Case.from_array(noise(300, 300))
    write_pixels(tmp_path / "with room" / name, case.pixels, case)
    with pytest.raises(OSError) as raised, room_for(3000):
        write_pixels(tmp_path / name, case.pixels, case)
    assert str(tmp_path / name) in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["with room"]


def test_a_full_disk_names_the_table_and_keeps_its_rows(tmp_path):
    append_csv(table := tmp_path / "table.csv", [{"name": "a"}])
    with pytest.raises(OSError, match=r"table\.csv"), room_for(3000):
        append_csv(table, [{"name": "b" * 4000}])
    assert table.read_text() == "name\na\n"
