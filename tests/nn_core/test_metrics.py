import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from scipy.stats import binomtest

from nn_core import metrics
from nn_core.metrics import (
    Estimate,
    Histogram,
    Roc,
    binned_efficiency,
    efficiency,
    matthews,
    score_edges,
    weighted_quantile,
)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_quantiles_of_equal_weights_are_numpys_and_nan_is_left_out(rng):
    x, q = rng.normal(size=101), [0, 0.05, 0.5, 0.93, 1]
    np.testing.assert_allclose(weighted_quantile([*x, np.nan], q), np.quantile(x, q, method="hazen"))
    assert np.isnan(weighted_quantile([], 0.5))


def test_negative_weights_subtract_a_distribution(rng):
    # A normal plus a uniform, minus another sample of that uniform, is a normal.
    x = np.concatenate([rng.normal(size=100_000), rng.uniform(-1, 3, 60_000)])
    weights = np.concatenate([np.ones(130_000), -np.ones(30_000)])
    q = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(weighted_quantile(x, q, weights), scipy.stats.norm.ppf(q), atol=0.02)


@pytest.mark.parametrize("passed", [0, 1, 17, 40])
def test_the_error_of_an_unweighted_efficiency_is_wilsons(passed):
    interval = scipy.stats.binomtest(passed, 40).proportion_ci(0.6826894921, "wilson")
    found = efficiency(np.arange(40) < passed, 2.5)
    assert (found.value, found.error) == pytest.approx((passed / 40, (interval.high - interval.low) / 2))


def test_errors_of_weighted_figures_match_their_scatter_over_toys(rng):
    found = []
    for _ in range(300):
        signal, background = rng.normal(1.5, 1, 500), rng.normal(0, 1, 500)
        weights = rng.choice([1.0, 3.0, -0.5], (2, 500), p=[0.6, 0.3, 0.1])
        roc = Roc.of(signal, background, *weights)
        found.append([(e.value, e.error) for e in (efficiency(signal > 1, weights[0]), roc.auc())])
    values, errors = np.transpose(found, (2, 1, 0))
    np.testing.assert_allclose(errors.mean(axis=1), values.std(axis=1), rtol=0.12)


def test_the_curve_is_scikit_learns_with_ties_and_weights(rng):
    label = rng.random(400) < 0.3
    score, weight = np.round(rng.normal(label, 1), 1), rng.uniform(0.1, 2, 400)
    roc = Roc.of(score[label], score[~label], weight[label], weight[~label])
    fpr, tpr, cuts = sklearn.metrics.roc_curve(label, score, sample_weight=weight, drop_intermediate=False)
    precision, _, _ = sklearn.metrics.precision_recall_curve(label, score, sample_weight=weight)
    np.testing.assert_allclose(
        [roc.mistag.value, roc.efficiency.value, roc.thresholds], np.flip([fpr, tpr, cuts], 1)
    )
    np.testing.assert_allclose(roc.purity.value[:-1], precision[:-1])
    assert roc.auc().value == pytest.approx(sklearn.metrics.roc_auc_score(label, score, sample_weight=weight))


def test_a_curve_summed_over_chunks_gives_the_rejection_of_two_gaussians(rng):
    def filled(mean):
        parts = [
            Histogram.of(scipy.special.expit(rng.normal(mean, 1, 50_000)), score_edges()) for _ in range(4)
        ]
        return sum(parts[1:], parts[0])

    roc, normal = Roc(filled(2), filled(0)), scipy.stats.norm
    mistag = normal.sf(2 - normal.ppf(0.8))
    assert roc.rejection_at(0.8).value == pytest.approx(1 / mistag, rel=0.02)
    assert roc.efficiency_at(mistag).value == pytest.approx(0.8, abs=0.005)
    assert roc.purity_at(0.8).value == pytest.approx(0.8 / (0.8 + mistag), abs=0.003)
    assert scipy.special.logit(roc.threshold_at(0.8)) == pytest.approx(2 - normal.ppf(0.8), abs=0.02)


def test_what_was_not_scored_counts_but_never_passes():
    roc = Roc.of([0.9, 0.8, 0.7, np.nan], [0.1, 0.2])
    assert roc.efficiency.value.max() == 0.75
    assert roc.efficiency_at(0).value == 0.75
    assert roc.rejection_at(0.75).value == np.inf
    assert np.isnan([roc.mistag_at(0.9).value, roc.threshold_at(0.9)]).all()


def test_nothing_at_all_gives_nan_without_a_warning():
    roc = Roc.of([], [0.5])
    assert np.isnan([roc.auc().value, roc.rejection_at(0.5).value, efficiency([]).value]).all()


def test_efficiency_in_bins():
    x, passed, weights = (
        np.array([0.5, 0.5, 2.5, 9]),
        np.array([True, False, True, True]),
        np.array([3, 1, 2, 5]),
    )
    found = binned_efficiency(
        Histogram.of(x[passed], range(4), weights[passed]), Histogram.of(x, range(4), weights)
    )
    np.testing.assert_array_equal(found.value, [0.75, np.nan, 1])


def test_matthews_is_scikit_learns(rng):
    truth, weights = rng.random(200) < 0.2, rng.uniform(0.5, 2, 200)
    predicted = truth ^ (rng.random(200) < 0.15)
    expected = sklearn.metrics.matthews_corrcoef(truth, predicted, sample_weight=weights)
    assert matthews(truth, predicted, weights) == pytest.approx(expected)
    assert matthews(truth, np.ones(200)) == 0


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(12.345, 0.456, "12.35 ± 0.46"), (4321, 234, "4320 ± 230"), (np.nan, 1, "n/a")],
)
def test_an_estimate_is_rounded_to_its_error(value, error, text):
    assert str(Estimate(value, error)) == text


@pytest.mark.parametrize(("passed", "total"), [(0, 10), (1, 10), (9, 10), (10, 10), (700, 1000), (1, 1)])
def test_a_share_has_wilsons_interval_which_stays_within_0_and_1(passed, total):
    expected = binomtest(passed, total).proportion_ci(0.682689492, "wilson")
    found = metrics.fraction(passed, passed, total, total)
    assert found.bounds == pytest.approx((expected.low, expected.high), abs=1e-6)
    assert (found * 100).bounds == pytest.approx((100 * expected.low, 100 * expected.high), abs=1e-4)
    if 0 < passed < total:
        binomial = np.sqrt(passed * (total - passed) / total**3)
        assert metrics.Estimate(passed / total, binomial).as_share().bounds == pytest.approx(found.bounds)


def test_an_error_that_would_reach_past_1_is_written_as_two():
    assert str(metrics.fraction(10, 10, 10, 10) * 100) == "100.0 +0.0 \N{MINUS SIGN}9.1"
    assert str(metrics.fraction(700, 700, 1000, 1000) * 100) == "70.0 ± 1.4"
    curve = metrics.Roc.of([0.7, 0.8, 0.9], [0.1, 0.75])
    for estimate in (curve.purity_at([0.3, 0.6]), curve.efficiency_at(0.5), curve.auc()):
        assert np.all(estimate.bounds[1] <= 1)
