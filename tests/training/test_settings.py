import pytest

from hltml.settings import load_settings
from training.flavour.settings import TrackSettings
from training.tau.settings import TauSettings


@pytest.mark.parametrize(("kind", "dropout"), [(TrackSettings, "input_dropout"), (TauSettings, "dropout")])
def test_four_times_the_examples_halve_the_restraint_that_the_user_left_open(kind, dropout):
    settings = load_settings(kind, overrides=["training.weight_decay=0.01"])
    tiny, small, large, larger = (settings.completed(n).training for n in (0, 10_000, 500_000, 2_000_000))
    assert getattr(tiny, dropout) == getattr(small, dropout) > getattr(large, dropout)
    assert getattr(larger, dropout) == pytest.approx(getattr(large, dropout) / 2)
    assert small.weight_decay == larger.weight_decay == 0.01
