import mpmath
import numpy as np
import pytest
from scipy import stats

from flavtag.vertexing.elementary import atan2, chi2_probability, erfc, exp, log, sin_cos
from nn_core.freestanding import freestanding_kernel

RNG = np.random.default_rng(0)


@freestanding_kernel
def every_function(x, y):
    return exp(x), log(x), atan2(y, x), erfc(x), sin_cos(x), chi2_probability(x, int(y))


def errors(pick, exact, xs, ys=None):
    """The absolute errors, and the exact values."""
    with mpmath.workdps(40):
        points = list(zip(xs, np.ones(len(xs)) if ys is None else ys, strict=True))
        truth = [exact(mpmath.mpf(x), mpmath.mpf(y)) for x, y in points]
        found = [pick(every_function(x, y)) for x, y in points]
        return np.array([[abs(f - t), abs(t)] for f, t in zip(found, truth, strict=True)], float).T


def test_exp_is_within_one_ulp():
    xs = np.concatenate([RNG.uniform(-708, 709, 500), RNG.normal(size=500), [0.0]])
    error, size = errors(lambda found: found[0], lambda x, _: mpmath.exp(x), xs)
    assert (error <= np.spacing(size)).all()


def test_log_is_within_two_ulp():
    xs = np.concatenate(
        [10 ** RNG.uniform(-307, 308, 400), RNG.uniform(0.5, 2, 400), 1 + RNG.normal(0, 1e-9, 99)]
    )
    error, size = errors(lambda found: found[1], lambda x, _: mpmath.log(x), xs)
    assert (error <= 2 * np.spacing(size)).all()


def test_atan2_is_within_three_ulp_in_every_octant():
    xs, ys = RNG.normal(size=(2, 2000)) * 10.0 ** RNG.integers(-2, 1, (2, 2000))
    xs, ys = np.append(xs, [0, 0, 1, -1, 1]), np.append(ys, [1, -1, 0, 0, 1])
    error, size = errors(lambda found: found[2], lambda x, y: mpmath.atan2(y, x), xs, ys)
    assert (error <= 3 * np.spacing(size)).all()


def test_erfc_keeps_its_relative_error_far_into_the_tail():
    xs = np.concatenate([RNG.uniform(0, 26, 300), RNG.uniform(0, 2, 300), [0.0]])
    error, size = errors(lambda found: found[3], lambda x, _: mpmath.erfc(x), xs)
    assert (error <= (2e-15 + 2e-16 * xs**2) * size).all()


@pytest.mark.parametrize(("which", "exact"), [(0, mpmath.sin), (1, mpmath.cos)])
def test_sine_and_cosine_hold_for_any_number_of_turns(which, exact):
    xs = np.concatenate([RNG.uniform(-7, 7, 500), RNG.uniform(-1e9, 1e9, 200), np.arange(-8, 9) * np.pi / 4])
    assert errors(lambda found: found[4][which], lambda x, _: exact(x), xs)[0].max() < 3e-16


@pytest.mark.parametrize("ndf", [1, 2, 3, 10, 31, 34, 997, 19_997])
def test_the_chi2_probability_is_scipys(ndf):
    chi2 = stats.chi2.isf([1, 0.999, 0.5, 0.01, 1e-30, 1e-200], ndf)
    found = [every_function(value, float(ndf))[5] for value in chi2]
    np.testing.assert_allclose(found, stats.chi2.sf(chi2, ndf), rtol=1e-10)


def test_arguments_beyond_the_range_give_finite_results():
    assert 0 < every_function(-1e300, 1.0)[0] < 1e-307
    assert 1e307 < every_function(1e300, 1.0)[0] < np.inf
    assert every_function(0.0, 0.0)[1:3] == (pytest.approx(-708.396), 0)
    assert every_function(1e300, 1.0)[3] == 0
