import numpy as np
import pandas as pd
import pytest
from scipy import stats

from datacert import Axis, Binning, Conditions, Histograms
from datacert.cells import cell_counts
from datacert.features import observe
from datacert.histograms import same_element
from datacert.neighbours import running_median
from datacert.runs import Run, reduce
from datacert.spec import Monitored, Spec
from nn_core import InputError
from support.dqm import BINNING, changed, peak


def moments(counts):
    """Mean, RMS and skew in bins, of entries that are spread evenly within each bin."""
    mean, variance, skew = stats.rv_histogram((counts, np.arange(len(counts) + 1.0)), density=False).stats(
        moments="mvs"
    )
    return [mean, np.sqrt(variance), skew]


def test_moments_of_a_map_are_those_of_its_projections():
    counts = np.random.default_rng(0).poisson(np.outer([5, 40, 9], [30, 8, 3, 1]), (1, 3, 4))
    record = reduce(Histograms("map", Binning(Axis(4, 0, 1), Axis(3, 0, 1)), [1], [1], counts), 0)[0]
    assert record["entries"] == counts.sum()
    np.testing.assert_allclose(
        record["moments"], moments(counts[0].sum(0)) + moments(counts[0].sum(1)), rtol=1e-4
    )


def test_step_1_sees_the_moments_and_rate_of_the_summed_run():
    data = changed(peak(runs=[1]), 1, range(1, 20), lambda counts: np.roll(counts, 3, axis=1) // 2)
    watched = Monitored(name="charge", binning=BINNING, flag="A", group="", usual_entries=10, min_entries=1)
    spec = Spec(histograms=(watched,), neighbours=10, luminosity=False, loss=0.01)
    summed = observe(Run.join(reduce(data, 0), spec.names), spec, Conditions()).summed()
    mean, rms, skew = moments(data.counts.sum(0, dtype=float))
    np.testing.assert_allclose(summed, [np.log(data.counts.sum() / 60), mean, np.log(rms), skew], rtol=1e-3)


@pytest.mark.parametrize("length", [1, 2, 5, 80])
def test_the_running_median_is_that_of_pandas(length):
    series = np.random.default_rng(length).integers(0, 9, (length, 19)).astype(np.float32)
    rolled = pd.DataFrame(series).rolling(7, center=True, min_periods=1).median()
    np.testing.assert_array_equal(running_median(series, 3), rolled)


@pytest.mark.parametrize(
    ("shape", "grid"),
    [((1, 5), (1, 5)), ((1, 100), (1, 100)), ((1, 300), (1, 112)), ((8, 12), (8, 12)), ((41, 37), (11, 10))],
)
def test_cells_keep_the_counts_of_equal_parts_far_within_their_counting_errors(shape, grid):
    counts = np.random.default_rng(0).poisson(50, shape)
    binning = Binning(*(Axis(bins, 0, 1) for bins in shape[::-1] if bins > 1))
    cells = cell_counts(reduce(Histograms("h", binning, [1], [1], counts.reshape(1, -1)), 0))[0]
    for axis, parts in enumerate(grid):
        counts = np.add.reduceat(counts, np.arange(parts) * shape[axis] // parts, axis=axis)
    assert np.all(np.abs(cells[: counts.size] - counts.ravel()) < 0.2 * counts.ravel() ** 0.5)
    assert not cells[counts.size :].any()


def test_histograms_join_by_lumisection_not_by_row():
    a, b = peak("a", [1], 4), peak("b", [1], 4, entries=50)[np.array([3, 0])]
    run = Run.join(np.concatenate([reduce(b, 1), reduce(a, 0), reduce(a, 0)]), ["a", "b"])
    assert run.lumi.tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(
        run.table["entries"][1], [b.counts[1].sum(), np.nan, np.nan, b.counts[0].sum()]
    )


def test_duplicates_with_equal_moments_but_other_bins_are_refused_by_name():
    counts = np.full((2, 20), 50.0)
    counts[1, 5:10] += [1, -4, 6, -4, 1]
    with pytest.raises(InputError, match=r"'charge' appears twice for run 7, lumisection 3"):
        Run.join(reduce(Histograms("charge", BINNING, [7, 7], [3, 3], counts), 0), ["charge"])


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Pixel/Tracks/charge", "charge", True),
        ("ZeroBias:Pixel/Tracks/charge", "Pixel_Tracks_charge", True),
        ("ZeroBias:charge", "JetHT:charge", False),
        ("Pixel/charge", "Strip/charge", False),
    ],
)
def test_names_match_across_file_forms(one, other, same):
    assert same_element(one, other) == same_element(other, one) == same


def test_too_many_bins_are_refused():
    with pytest.raises(InputError, match="limit of 1,000,000 bins"):
        Binning(Axis(2000, 0, 1), Axis(2000, 0, 1))
