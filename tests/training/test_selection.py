import pytest

from jaxseg.training.selection import Selection


@pytest.mark.parametrize(
    ("scores", "level_rate", "falling_rate"),
    [
        ([0.5, 0.7, 0.8, 0.85], 4, 4),
        ([0.8, 0.86, 0.82, 0.83, 0.82], 2, 5),  # a lucky early epoch
        ([0.8, 0.85, 0.84, 0.3, 0.2], 2, 3),  # a collapse
        ([None, None], 2, 2),  # the loss decides
    ],
)
def test_the_epoch_that_is_kept(scores, level_rate, falling_rate):
    history = [{"epoch": epoch, "val_dice": dice, "val_loss": 1 / epoch} for epoch, dice in enumerate(scores, 1)]
    assert Selection("dice").best_epoch(history) == level_rate
    assert Selection("dice", falling_rate=True).best_epoch(history) == falling_rate
