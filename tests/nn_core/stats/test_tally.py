import numpy as np
import pytest

from nn_core.stats.jackknife import jackknife
from nn_core.stats.tally import Tally

EDGES = np.linspace(0, 1, 6)


def test_the_tallies_of_chunks_add_up_to_the_histogram_of_everything():
    rng = np.random.default_rng(0)
    values, weights, group = rng.random(300), rng.normal(1, 1, 300), rng.integers(4, size=300)
    parts = [Tally(4), Tally(4), Tally(4)]
    for part, rows in zip(parts, (slice(100), slice(100, None)), strict=False):
        part.fill("x", values[rows], EDGES, weights[rows], group[rows])
    total = Tally.sum(parts)
    assert np.allclose(total["x"].sumw[1:-1], np.histogram(values, EDGES, weights=weights)[0])
    rest = np.histogram(values[group != 2], EDGES, weights=weights[group != 2] ** 2)[0]
    assert np.allclose(total.without("x", 2).sumw2[1:-1], rest)
    assert parts[0]["x"].total == pytest.approx(weights[:100].sum())


def test_the_jackknife_of_a_mean_is_its_standard_error():
    values = np.random.default_rng(1).normal(size=(40, 2))
    found = jackknife(lambda out: values[np.arange(40) != out].mean(axis=0), range(40))
    assert np.allclose(found.value, values.mean(axis=0))
    assert np.allclose(found.error, values.std(axis=0, ddof=1) / np.sqrt(40))


@pytest.mark.parametrize("groups", [[], [0], [0, 1]])
def test_fewer_than_two_finite_replicas_give_no_error(groups):
    found = jackknife(lambda out: np.nan if out == 1 else 3.0, groups)
    assert found.value == 3 and np.isnan(found.error)
