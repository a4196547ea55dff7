"""On a stand-in whose probability is the image's brightness."""

import numpy as np
import pytest

from jaxseg import Arrays
from jaxseg.data.case import Case
from jaxseg.data.grid import Grid
from jaxseg.data.preprocessing import Preprocessing
from jaxseg.inference.postprocessing import PostProcessing
from jaxseg.inference.tuning import Candidates, tune
from tests.stand_in import stand_in

PREPARED = Preprocessing(Grid.fixed(48, patches=True))
CANDIDATES = Candidates(smallest={1: 100})


def picture(*squares):
    """Each square is (top, left, side, brightness)."""
    image = np.zeros((48, 48), np.uint8)
    for top, left, side, brightness in squares:
        image[top : top + side, left : left + side] = brightness
    return image


def tuned(images, masks):
    records = Arrays(images, masks, patients=range(len(images))).listing(masks=True).records
    return tune(stand_in(lambda x: x, PREPARED), records, CANDIDATES)[0].postprocessing


@pytest.fixture(scope="module")
def cleaning():
    organs = [picture((4, 4, side, 255)) for side in (10, 14, 18)]
    choice = tuned([organ + picture((40, 40, 3, 200)) for organ in organs], organs)
    return stand_in(lambda x: x, PREPARED, postprocessing=choice)


@pytest.mark.parametrize(
    ("piece", "kept"),
    [
        ((30, 30, 10, 255), True),  # as large and as sure as a true structure, although a sixth of the other
        ((30, 30, 3, 255), False),
        ((30, 30, 10, 140), False),
        ((45, 30, 4, 255), True),  # the edge of the scan hides its size
    ],
)
def test_only_a_piece_unlike_any_true_structure_is_removed(cleaning, piece, kept):
    image = picture((2, 2, 25, 255), piece)
    (prediction,) = cleaning.predictions([Case.from_array(image)])
    assert prediction.classes[0, piece[0], piece[1]] == kept != prediction.removed.any()
    assert np.array_equal(cleaning.without_clean_up().predict(image), image > 0)


def test_a_large_false_alarm_does_not_cost_the_true_structure(cleaning):
    assert cleaning.predict(picture((2, 2, 30, 255), (35, 35, 9, 254)))[35, 35]


def test_clean_up_needs_evidence_that_it_helps():
    organs = [picture((4, 4, side, 255)) for side in (10, 14, 18)]
    assert tuned(organs, organs) == PostProcessing()
    with_islands = [organ + picture((40, 40, 3, 255)) for organ in organs]
    assert tuned(with_islands, with_islands) == PostProcessing()
