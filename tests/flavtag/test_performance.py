from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_auc_score

from flavtag.chain import reconstruct
from flavtag.results import Tagged
from flavtag.validation.comparison import GROUPS, distances, purity_difference
from flavtag.validation.performance import JetTally, Selection
from support.jets import MARLIN, read


@pytest.fixture(scope="module")
def events():
    return read(MARLIN)


@pytest.fixture(scope="module")
def found(events):
    return reconstruct(events)


def tagged(events, found, noise):
    """Tags that lean towards each one's signal."""
    leaning = 2.0 * (events.jets.flavour[:, None] == [5, 4, 4]) - 1
    return Tagged(found, (1 / (1 + np.exp(-leaning - noise))).astype(np.float32), np.zeros(len(noise), bool))


def noise(seed, width=1.0):
    return np.random.default_rng(seed).normal(0, width, (1400, 3))


def grouped(events, weight=1.0, **options):
    return Selection(np.ones(len(events)) * weight, np.arange(len(events)) % GROUPS, GROUPS, **options)


@pytest.mark.parametrize(
    ("tag", "column", "signal", "among"),
    [("btag", 0, 5, (1, 4, 5)), ("ctag", 1, 4, (1, 4, 5)), ("bctag", 2, 4, (4, 5))],
)
def test_weighted_purities_are_those_of_scikit_learn(events, found, tag, column, signal, among):
    result, weight = tagged(events, found, noise(1)), np.random.default_rng(2).uniform(0.5, 2, len(events))
    roc = JetTally.of(events, result, grouped(events, weight)).roc(tag)
    used = np.isin(events.jets.flavour, among)
    truth, score, weights = (
        events.jets.flavour[used] == signal,
        result.tags[used, column],
        weight.repeat(2)[used],
    )
    purity, efficiency, _ = precision_recall_curve(truth, score, sample_weight=weights)
    points = [0.4, 0.6, 0.8]
    np.testing.assert_allclose(
        roc.purity_at(points).value, np.interp(points, efficiency[::-1], purity[::-1]), atol=0.01
    )
    assert roc.auc().value == pytest.approx(roc_auc_score(truth, score, sample_weight=weights), abs=1e-3)


def test_a_jet_that_could_not_be_tagged_counts_and_passes_nothing(events, found):
    result = tagged(events, found, noise(1))
    b_jets = np.flatnonzero(events.jets.flavour == 5)
    result.tags[b_jets[:50]] = np.nan
    tally = JetTally.of(events, result)
    assert tally.untagged == 50
    assert tally.roc("btag").efficiency.value.max() == pytest.approx(1 - 50 / len(b_jets))


def test_forward_jets_and_events_without_a_group_are_left_out(events, found):
    selection = grouped(events, max_cos_theta=0.5)
    selection.group[100:] = -1
    px, py, pz, _ = events.jets.momentum[:200].T
    tally = JetTally.of(events, tagged(events, found, noise(1)), selection)
    assert tally.jets.sum() == np.sum(3 * pz**2 <= px**2 + py**2)


def test_vertex_shares_count_the_jets_of_a_flavour(events, found):
    counts = found.n_vertices[events.jets.flavour == 4]
    shares = JetTally.of(events, tagged(events, found, noise(1))).vertex_shares("c")
    np.testing.assert_allclose(
        shares.value, [np.mean(counts == 1), np.mean(counts == 2), np.mean(counts > 2)]
    )


def test_the_error_of_a_difference_is_the_spread_over_repeated_experiments(events, found):
    def experiment(seed):
        a, b = (tagged(events, found, noise(seed) + more) for more in (0, noise(1000 + seed, 0.4)))
        sides = (JetTally.of(events, side, grouped(events)) for side in (a, b))
        return purity_difference(*sides, "btag", 0.8)

    results = [experiment(seed) for seed in range(30)]
    spread = np.std([result.value for result in results], ddof=1)
    assert np.mean([result.error for result in results]) == pytest.approx(spread, rel=0.45)


def test_a_gap_is_the_kolmogorov_distance_and_unlabelled_samples_are_compared_whole(events, found):
    blind = replace(events, jets=replace(events.jets, flavour=None))
    a, b = tagged(events, found, noise(1)), tagged(events, found, noise(1) + 0.5)
    gaps = distances(JetTally.of(events, a, grouped(events)), JetTally.of(blind, b, grouped(events)))
    cuts = np.linspace(0, 1, 41)
    expected = np.abs((a.tags[:, :1] < cuts).mean(axis=0) - (b.tags[:, :1] < cuts).mean(axis=0)).max()
    assert {gap.flavour for gap in gaps} == {"all"}
    assert next(gap.gap.value for gap in gaps if gap.observable == "btag") == pytest.approx(expected)
    assert max(gap.gap.value for gap in gaps if gap.stage != "networks") < 1e-12
