import re
import shlex

import pytest

from jaxseg.data.layouts import Globs, find_inputs, list_cases
from jaxseg.data.layouts.channels import channel_names
from jaxseg.data.layouts.write_manifest import write_manifest
from tests.data.layouts.published import AMBIGUOUS, SETS, lay_out


def summary(listing):
    records = listing.records
    return {
        "cases": len(records),
        "patients": len({record.patient for record in records} - {None}) or None,
        "channels": max(len(record.images) for record in records),
        "labels": {mask.label for record in records for mask in record.masks} - {None},
        "files": max(len(record.masks) for record in records),
        "unlabelled": len(listing.unlabelled),
        "parts": {record.split for record in records} - {None},
        "classes": {record.label for record in records} - {None},
    }


def files_of(record):
    return [path.resolve() for path in record.images], {(mask.path.resolve(), mask.label) for mask in record.masks}


@pytest.mark.parametrize("name", SETS)
def test_a_set_is_read_as_published_and_as_its_manifest_and_is_predicted(tmp_path, name):
    entries, expected = SETS[name]
    data = lay_out(tmp_path / "data", *entries)
    listing = list_cases(data, masks=True)
    assert listing.problems == []
    assert summary(listing) == expected

    write_manifest(tmp_path / "tables/cases.csv", listing, {})
    again = list_cases(tmp_path / "tables/cases.csv", masks=True)
    assert (again.problems, len(again.unlabelled)) == ([], expected["unlabelled"])
    for one, other in zip(listing.records, again.records, strict=True):
        assert (one.name, one.split, one.label, files_of(one)) == (
            other.name,
            other.split,
            other.label,
            files_of(other),
        )
        assert other.patient == (one.patient or one.name)

    channels, cases = channel_names(listing.records), {record.images for record in listing.records + listing.unlabelled}
    assert {record.images for record in find_inputs([data], channels)} == cases
    for mask in {mask.path for record in listing.records for mask in record.masks}:
        mask.unlink()
    assert {record.images for record in find_inputs([data], channels)} >= cases


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_rival_sets_are_refused_once_with_flags_that_work(tmp_path, name):
    flag, entries = AMBIGUOUS[name]
    (problem,) = list_cases(lay_out(tmp_path, *entries), masks=None).problems
    readings = []
    for line in problem.splitlines()[1:]:
        option, glob, *_ = shlex.split(line)
        listing = list_cases(tmp_path, masks=True, globs=Globs(**{option[2:]: glob}))
        assert (option, listing.problems, listing.unlabelled) == (flag, [], [])
        readings.append(str([files_of(record) for record in listing.records]))
        if example := re.search(r" like (.*)", line):
            assert example[1] in readings[-1]
    assert len(set(readings)) == len(readings) > 1
