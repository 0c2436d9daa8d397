import numpy as np
import pytest

from nn_core.stats.reweighting import balance, match, spectrum


def exponential(mean, n, seed, negative=0.0):
    """pT in MeV above 20 GeV, with this mean in GeV, and weights of 1 or -1."""
    rng = np.random.default_rng(seed)
    return 1000 * (20 + rng.exponential(mean, n)), np.where(rng.random(n) < negative, -1.0, 1.0)


def fraction_above(gev, pt, weight):
    return weight[pt > 1000 * gev].sum() / weight.sum()


@pytest.mark.parametrize(
    ("direction", "means"), [("background", (25, 25)), ("signal", (35, 35)), ("none", (25, 35))]
)
@pytest.mark.parametrize("negative", [0, 0.2])
def test_the_chosen_sample_takes_the_spectrum_of_the_other_and_totals_agree(direction, means, negative):
    samples = exponential(25, 60_000, 1, negative), exponential(35, 90_000, 2, negative)
    totals = []
    for (pt, weight), factors, mean in zip(
        samples, balance(*(spectrum(*sample) for sample in samples), direction), means, strict=True
    ):
        totals.append((weight * factors(pt)).sum())
        for gev in (30, 50, 90):
            assert fraction_above(gev, pt, weight * factors(pt)) == pytest.approx(
                np.exp((20 - gev) / mean), abs=0.01
            )
    assert totals[0] == pytest.approx(totals[1])


def test_samples_that_hardly_overlap_give_no_entry_a_dominant_weight():
    source, target = exponential(3, 2000, 3), exponential(100, 2000, 4)
    factors = match(spectrum(*source), spectrum(*target))(source[0])
    assert 0 < factors.min() <= factors.max() <= 2000 / 30


def test_tiny_samples_are_only_scaled():
    source, target = exponential(30, 5, 5), exponential(30, 10, 6)
    assert match(spectrum(*source), spectrum(*target))(source[0]) == pytest.approx(2)


def test_a_sample_weighted_over_many_decades_is_matched_into_its_tail():
    rng = np.random.default_rng(7)
    source, target = 2e4 * 50 ** rng.random((2, 3000))
    weight = (source / 2e4) ** -5
    weight *= match(spectrum(source, weight), spectrum(target, np.ones(3000)))(source)
    for share in (0.5, 0.1):
        assert fraction_above(20 * 50 ** (1 - share), source, weight) == pytest.approx(share, abs=0.02)
