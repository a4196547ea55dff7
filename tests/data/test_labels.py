import msgspec
import numpy as np
import pytest
from PIL import Image

from jaxseg.data.labels import IGNORE, LabelScheme, fit_labels
from jaxseg.data.summary import summarise
from jaxseg.data.write import write_mask
from jaxseg.errors import JaxsegError
from tests.data.scan_files import disc, noise, picture, read

DISC = disc()
RINGS = disc(radius=18) + DISC + disc(radius=6)
COLOURS = np.array([[0, 0, 0], [0, 0, 255], [255, 0, 0], [255, 255, 255]], np.uint8)


@pytest.fixture
def fit(tmp_path):
    def fit(*masks, suffix=".png", ignore=None, **options):
        image = picture(tmp_path / "image.png", noise(48, 48))
        paths = [picture(tmp_path / f"{index}{suffix}", mask, **options) for index, mask in enumerate(masks)]
        cases = [read(image, path) for path in paths]
        return *fit_labels(map(summarise, cases), ignore), cases

    return fit


def smoothed(mask):
    return np.asarray(Image.fromarray(mask).resize((31, 31), Image.BILINEAR).resize((48, 48), Image.BICUBIC))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_every_way_to_save_a_binary_mask_gives_the_same_classes_in_one_set(fit, suffix):
    alpha = noise(48, 48)
    forms = [DISC, 255 * DISC, DISC > 0, np.dstack([DISC] * 3), np.dstack([255 * DISC] * 3 + [alpha])]
    labels, notes, cases = fit(*forms, suffix=suffix)
    assert (labels.values, len(notes)) == ((0, 255), 1)
    assert all(np.array_equal(labels.encode(case.mask)[0], DISC) for case in cases)


@pytest.mark.parametrize(
    "values",
    [
        np.uint8([0, 1, 2, 4]),
        np.uint8([0, 85, 170, 255]),
        np.uint16([0, 300, 420, 600]),
        COLOURS,
        COLOURS[::-1] | 1,
    ],
)
def test_predictions_are_written_with_the_users_own_values(fit, tmp_path, values):
    labels, _, (case,) = fit(values[RINGS])
    labels = msgspec.json.decode(msgspec.json.encode(labels), type=LabelScheme)
    classes = labels.encode(case.mask)
    assert labels.count == 4
    assert np.array_equal(classes[0] == 0, RINGS == 0)
    write_mask(tmp_path / "out.png", classes, case, labels)
    with Image.open(tmp_path / "out.png") as written:
        assert np.array_equal(written, values[RINGS])


def test_whole_floats_are_labels_and_fractions_are_refused(fit):
    assert fit(np.float32([0, 1, 2.00001, 4])[RINGS], suffix=".tif")[0].values == (0, 1, 2, 4)
    with pytest.raises(JaxsegError, match=r"0\.tif is a mask with fractions"):
        fit(np.float32(RINGS / 3), suffix=".tif")


@pytest.mark.parametrize("quality", [None, 15, 40, 75, 95])
def test_a_grey_fringe_is_binary_and_said_so(fit, quality):
    mask, options = (255 * DISC, {"suffix": ".jpg", "quality": quality}) if quality else (smoothed(255 * DISC), {})
    labels, (note,), (case, _) = fit(mask, 0 * DISC, **options)
    assert labels.count == 2
    assert "fringe" in note
    assert (labels.encode(case.mask)[0] != DISC).mean() < 0.01


@pytest.mark.parametrize(
    ("masks", "suffix", "cause"),
    [
        ([smoothed(np.uint8([0, 128, 128, 255])[RINGS])], ".png", "ambiguous"),
        ([np.maximum(255 * DISC, 128 * disc(radius=13))], ".png", "thin lines of 128"),
        ([smoothed(100 * DISC)], ".png", "ambiguous"),
        ([smoothed(COLOURS[DISC])], ".png", "ambiguous"),
        ([smoothed(255 * DISC), DISC], ".png", "labels 0, 1, but others have a grey fringe"),
        ([COLOURS[RINGS]], ".jpg", "smoothing"),
        ([RINGS], ".jpg", "is a JPEG"),
        ([np.uint16(noise(48, 48, high=60000, dtype=int))], ".png", "too many for a mask"),
        ([0 * DISC, 0 * DISC], ".png", "no foreground"),
    ],
)
def test_masks_whose_meaning_is_unclear_are_refused(fit, masks, suffix, cause):
    with pytest.raises(JaxsegError, match=cause):
        fit(*masks, suffix=suffix)


def test_a_label_in_one_case_only_is_counted_and_an_unknown_one_refused(fit):
    labels, notes, _ = fit(DISC, DISC, 7 * DISC)
    assert (labels.names, notes) == (["background", "1", "7"], [])
    with pytest.raises(JaxsegError, match=r"b\.png has label 3, 9, but the known labels are 0, 1, 7"):
        labels.encode(np.array([[0, 3], [9, 7]]), "b.png")


def test_an_ignore_label_is_no_class_and_is_suggested_where_it_seems_meant(fit):
    outlined = np.uint8([0, 255, 1, 1])[RINGS]
    labels, _, (case,) = fit(outlined, ignore=255)
    assert labels.values == (0, 1)
    assert np.array_equal(labels.encode(case.mask)[0], np.uint8([0, IGNORE, 1, 1])[RINGS])
    labels, (note,), _ = fit(outlined)
    assert labels.count == 3
    assert "ignore label" in note
    with pytest.raises(JaxsegError, match=r"no foreground.*ignore label 255"):
        fit(255 * DISC, ignore=255)


def test_masks_that_seem_inverted_are_pointed_out(fit):
    _, (note,), _ = fit(255 * (1 - DISC))
    assert "inverted" in note and fit(255 * DISC)[1] == []


@pytest.mark.parametrize(
    ("labels", "logits", "classes"),
    [
        (LabelScheme((0, 255)), [[-1], [1]], [0, 1]),
        (LabelScheme((0, 2, 4)), [[1, 0, 0], [0, 0, 1]], [0, 2]),
        (LabelScheme((0, 1, 2), titles=("", "a", "b"), combinations=((), (1,), (1, 2))), [[1, -1], [1, 1]], [1, 2]),
    ],
)
def test_a_scheme_turns_its_own_logits_into_classes(labels, logits, classes):
    probabilities = labels.activate(np.float32(logits))
    assert probabilities.shape[-1] == labels.outputs
    assert labels.decide(probabilities).tolist() == labels.decide(np.asarray(probabilities)).tolist() == classes
    for label in labels.foreground:
        likely = labels.probability(probabilities, label) > 0.5
        assert labels.covers(np.uint8([*classes, IGNORE]), label).tolist() == [*likely.tolist(), False]
