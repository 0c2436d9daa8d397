import numpy as np
import pytest
from scipy.stats import norm

from nn_core.stats.contest import GROUPS, Contest
from nn_core.stats.reweighting import matched


def contest(seed, count):
    """Two classifiers that share most of their noise."""
    rng, signal = np.random.default_rng(seed), np.arange(count) % 2 == 0
    first = rng.normal(2.0 * signal)
    scores = {"first": first, "second": first + rng.normal(0, 0.3, count)}
    return Contest(scores, signal, ~signal, np.ones(count), rng.integers(GROUPS, size=count))


def test_paired_errors_match_the_scatter_of_repeated_experiments():
    contests = [contest(seed, 2000) for seed in range(40)]
    for found in (
        [c.gain("first", "second", 0.8) for c in contests],
        [c.auc_difference("first", "second") for c in contests],
    ):
        assert np.mean([each.error for each in found]) == pytest.approx(
            np.std([each.value for each in found]), rel=0.45
        )


def test_a_large_sample_keeps_the_resolution_of_its_tail():
    rejection = contest(0, 200_000).roc("first").rejection_at(0.2)
    assert rejection.value == pytest.approx(1 / norm.sf(2 + norm.isf(0.2)), abs=3 * rejection.error)


def test_reweighting_in_two_variables_matches_their_correlation_too():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1.3, (40_000, 2))
    target = rng.multivariate_normal([0.3, 0], [[1, 0.6], [0.6, 1]], 40_000)
    weight = matched(values, np.ones(40_000), target, np.ones(40_000))
    np.testing.assert_allclose(np.average(values, 0, weight), [0.3, 0], atol=0.03)
    np.testing.assert_allclose(np.cov(values.T, aweights=weight), [[1, 0.6], [0.6, 1]], atol=0.08)
