import numpy as np
import pytest

from nn_core import Model, ops
from nn_core.layers import hidden
from training.examples import Examples
from training.loop import fit
from training.losses import shifted_binary
from training.settings import TrainingSettings
from training.tau.sample import ClassSample
from training.tau.settings import TauSettings

TAU_SLOPE, JET_SLOPE = 40e3, 20e3


def table(count=60_000):
    """Taus and jets that differ in nothing but their exponential pT spectra. A third are jets."""
    rng = np.random.default_rng(0)
    signal = np.arange(count) % 3 > 0
    return {
        "signal": signal,
        "pt": (20e3 + rng.exponential(np.where(signal, TAU_SLOPE, JET_SLOPE))).astype(np.float32),
        "weight": np.ones(count, np.float32),
        "prongs": np.ones(count, np.int8),
        "part": np.zeros(count, np.int8),
        "usable": np.ones((count, 2), bool),
    }


@pytest.mark.parametrize("direction", ["background", "signal"])
def test_the_default_network_is_told_the_odds_that_the_spectra_give(direction):
    given = table()
    sample = ClassSample.of(given, TauSettings(reweight=direction))
    above = given["pt"] - 20e3
    expected = np.log(2 * JET_SLOPE / TAU_SLOPE) + above * (1 / JET_SLOPE - 1 / TAU_SLOPE)
    np.testing.assert_allclose(sample.tempered, 1)
    assert np.abs(sample.log_odds - expected)[above < 80e3].mean() < 0.1


def test_atlas_s_networks_learn_under_reweighting():
    sample = ClassSample.of(table(), TauSettings(network={"kind": "rnn"}))
    assert not sample.log_odds.any()
    np.testing.assert_array_equal(sample.tempered, sample.weight)


def test_a_network_that_is_told_those_odds_learns_nothing_from_the_pt():
    given = table(12_000)
    sample, x = ClassSample.of(given, TauSettings()), ((given["pt"] - 50e3) / 30e3)[:, None]

    def slope(log_odds):
        examples = Examples({"pt": x}, np.column_stack([sample.signal, log_odds]), sample.tempered)
        blank = ops.Dense.blank(hidden(ops.Input("pt", (ops.Variable("pt"),)), [8]), 1)
        settings = TrainingSettings(epochs=4, learning_rate=0.03)
        trained = Model({"logit": fit(blank, examples, examples, shifted_binary, settings).graph})
        return np.diff(trained(np.float32([[-0.5], [0.5]]))["logit"][:, 0])[0]

    assert slope(0 * sample.log_odds) == pytest.approx(30e3 / JET_SLOPE - 30e3 / TAU_SLOPE, abs=0.15)
    assert slope(sample.log_odds) == pytest.approx(0, abs=0.1)
