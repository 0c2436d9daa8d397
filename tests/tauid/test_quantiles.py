import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import norm

from tauid.quantiles import fit_quantiles

LEVELS = np.array([0.008, 0.035, 0.135, 0.35, 0.5, 0.9])


def taus(n, seed):
    """Normal scores whose mean and width bend with log pT and pile-up."""
    rng = np.random.default_rng(seed)
    place = np.column_stack([np.minimum(rng.exponential(0.4, n), 2), rng.uniform(10, 70, n)])
    mean = 4 * np.sqrt(place[:, 0] + 0.1) - 0.04 * place[:, 1]
    width = 1 + 0.4 * place[:, 0]
    return rng.normal(mean, width), place, mean, width


def true_fractions_below(surfaces, place, mean, width):
    inside = np.clip(place, [axis[0] for axis in surfaces.axes], [axis[-1] for axis in surfaces.axes])
    cuts = RegularGridInterpolator(surfaces.axes, surfaces.values)(inside)
    return norm.cdf((cuts - mean[:, None]) / width[:, None])


@pytest.mark.parametrize(("n", "tolerance"), [(40_000, 0.015), (1500, 0.06)])
def test_each_fraction_holds_in_every_quarter_of_pt_and_pileup(n, tolerance):
    score, place, *_ = taus(n, 0)
    surfaces = fit_quantiles(score, place, np.ones(n), LEVELS, (9, 4))
    _, place, mean, width = taus(10_000, 1)
    below = true_fractions_below(surfaces, place, mean, width)
    for column in place.T:
        for rows in np.array_split(np.argsort(column), 4):
            assert below[rows].mean(axis=0) == pytest.approx(LEVELS, abs=tolerance)
            assert below[rows, 0].mean() == pytest.approx(LEVELS[0], abs=tolerance / 3)


def test_negative_weights_take_away_what_they_cancel():
    score, place, *_ = taus(30_000, 2)
    weight = np.ones(30_000)
    score[:6000] -= 3
    weight[:3000] = -1
    surfaces = fit_quantiles(score, place, weight, LEVELS, (9, 4))
    below = true_fractions_below(surfaces, *taus(10_000, 3)[1:])
    assert below.mean(axis=0) == pytest.approx(LEVELS, abs=0.015)


def test_a_sample_without_pileup_gives_cuts_that_do_not_depend_on_it():
    score, place, *_ = taus(2000, 4)
    values = fit_quantiles(score, place * [1, 0], np.ones(2000), LEVELS, (9, 4)).values
    assert values[:, 1].mean(axis=0) == pytest.approx(values[:, 0].mean(axis=0), abs=1e-6)


def test_identical_scores_give_that_score():
    _, place, *_ = taus(30, 5)
    assert fit_quantiles(np.full(30, 2.0), place, np.ones(30), LEVELS, (9, 4)).values == pytest.approx(
        2, abs=0.01
    )
