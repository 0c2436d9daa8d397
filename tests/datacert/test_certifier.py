import pickle
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import nn_core
from datacert import Axis, Binning, Certifier, Conditions, Histograms, Luminosity, LumiSet, Status
from datacert.kernels import troughs
from datacert.scores import combine, fuzzy_and
from nn_core import InputError, LoadError, Model
from support.dqm import BINNING, changed, peak
from training.cert.recipe import train

PIXEL, HCAL = "ZeroBias:PixelPhase1/charge", "JetHT:Hcal/time"


def fresh(runs=(11,), **options):
    return peak(PIXEL, runs, seed=5, **options), peak(HCAL, runs, seed=6, **options)


def verdict(verdicts, lumi):
    row = int(np.flatnonzero(verdicts.lumisections["lumi"] == lumi)[0])
    return str(Status(verdicts.lumisections["status"][row])), verdicts.reason(row)


def dead_bin(counts):
    return counts * (np.arange(20) != 7)


def test_about_the_stated_share_of_new_good_data_is_lost(certifier):
    status = certifier(fresh(range(11, 61))).lumisections["status"]
    assert 0.001 < np.mean(status != Status.GOOD) < 0.03


@pytest.mark.parametrize(
    ("lumis", "change", "reason"),
    [
        ([30], dead_bin, "shape"),
        ([30, 31], lambda counts: counts // 2, "rate jump"),
        (range(1, 61), lambda counts: counts // 2, "novelty"),
    ],
)
def test_a_fault_is_found_and_named(certifier, lumis, change, reason):
    pixel, hcal = fresh()
    verdicts = certifier([changed(pixel, 11, lumis, change), hcal])
    assert verdict(verdicts, 30) == ("bad", f"{reason}: {PIXEL}")
    assert dict(zip(verdicts.flag_names, verdicts.flags[29], strict=True)) == {
        "Pix": Status.BAD,
        "Hcal": Status.GOOD,
    }
    assert not verdicts.golden.contains(11, lumis).any()


@pytest.fixture(scope="module")
def wide_ranging():
    """Trained without luminosity on rates that span a factor of five, so that half a rate is nothing new."""
    rates = dict(enumerate([8000, 40_000, 12_000, 28_000, 18_000, 9000, 36_000, 14_000, 24_000, 20_000], 1))
    return train(
        peak(name, [run], entries=rate, seed=10 * run + seed)
        for run, rate in rates.items()
        for seed, name in enumerate((PIXEL, HCAL))
    )


def test_one_rate_halved_for_a_whole_run_is_found_by_the_other_histograms(wide_ranging):
    pixel, hcal = fresh(entries=30_000)
    verdicts = wide_ranging([changed(pixel, 11, range(1, 61), lambda counts: counts // 2), hcal])
    assert len(verdicts.golden) == 0
    assert verdict(verdicts, 30) == ("bad", f"rate balance: {PIXEL}")
    assert len(wide_ranging(fresh(entries=15_000)).golden) >= 57


def test_a_dip_in_every_rate_that_outlasts_the_neighbours_is_found(wide_ranging):
    dip = range(51, 151)
    data = [changed(item, 11, dip, lambda counts: counts // 2) for item in fresh(length=200, entries=30_000)]
    verdicts = wide_ranging(data)
    assert not verdicts.golden.contains(11, dip).any()
    assert verdict(verdicts, 100)[1].startswith("rate trough")
    assert len(verdicts.golden) >= 85


@pytest.mark.parametrize(
    ("level", "depth"),
    [
        ([3, 3, 1, np.nan, 1, 1, 2, 2], [0, 0, 1, np.nan, 1, 1, 0, 0]),
        ([3, 3, 1, 1, 1], [0] * 5),
        ([1, 1, 3, 3, 1], [0] * 5),
        ([3, 2.9, 2.8, 2.7, 2.6, 2.5, 3], [0, 0.1, 0.2, 0.2, 0.2, 0.2, 0]),
        ([np.nan], [np.nan]),
    ],
)
def test_a_trough_needs_a_sudden_fall_and_a_sudden_rise(level, depth):
    np.testing.assert_allclose(troughs(np.array([level], np.float32), 2), [depth], atol=1e-6)


def test_a_short_shift_within_the_drift_between_runs_is_found_by_its_neighbours(certifier):
    pixel, hcal = fresh()
    shifted = changed(pixel, 11, [30], lambda _: peak(runs=[11], length=1, centre=5.08).counts)
    assert verdict(certifier([shifted, hcal]), 30) == ("bad", f"shape jump: {PIXEL}")


def test_missing_empty_low_and_invalid_each_have_their_reason_and_are_never_golden(certifier):
    pixel, hcal = fresh()
    for lumi, change in {2: 0, 3: 0.001, 4: -1, 5: np.nan}.items():
        pixel = changed(pixel, 11, [lumi], lambda counts, factor=change: counts * factor)
    verdicts = certifier([pixel[pixel.lumi != 1], hcal])
    reasons = ["missing", "empty", "low statistics", "invalid", "invalid"]
    assert [verdict(verdicts, lumi) for lumi in range(1, 6)] == [
        ("unscored", f"{r}: {PIXEL}") for r in reasons
    ]
    assert np.isnan(verdicts.lumisections["score"][:5]).all()
    assert not verdicts.golden.contains(11, range(1, 6)).any()


def test_dcs_bits_come_first_and_an_empty_mask_is_a_mask(certifier):
    verdicts = certifier(fresh(), Conditions(dcs=LumiSet.of({11: [[3, 268_435_455]]})))
    assert verdict(verdicts, 2) == ("bad", "DCS off")
    assert all(item.first > 2 for item in verdicts.review())
    assert len(certifier(fresh(), Conditions(dcs=LumiSet())).golden) == 0


def test_a_short_fault_that_the_runs_sum_hides_is_missed_only_by_the_plain_scheme(certifier):
    pixel, hcal = fresh([4], length=2000)
    data = [changed(pixel, 4, [700], dead_bin), hcal]
    assert not certifier(data).runs["grey"][0]
    assert verdict(certifier(data), 700)[0] == "bad"
    assert certifier(data, plain=True).golden == LumiSet.of({4: [[1, 2000]]})


def test_a_grey_run_goes_through_step_2_in_the_plain_scheme_too(certifier):
    pixel, hcal = fresh()
    verdicts = certifier([changed(pixel, 11, range(1, 61), dead_bin), hcal], plain=True)
    assert verdicts.runs["grey"][0]
    assert len(verdicts.golden) == 0


def test_the_review_list_is_worst_first(certifier):
    pixel, hcal = fresh()
    pixel = changed(changed(pixel, 11, [5, 6], lambda counts: counts * 0.8), 11, [40, 41, 42], dead_bin)
    ranges = certifier([changed(pixel, 11, [20], np.zeros_like), hcal]).review()
    assert [(r.first, r.last) for r in (*ranges[:2], ranges[-1])] == [(40, 42), (5, 6), (20, 20)]


def test_order_pieces_pickling_and_the_file_change_no_score(certifier, tmp_path):
    data = fresh([11, 12])
    order = np.random.default_rng(0).permutation(120)
    pieces = [item[rows] for rows in np.array_split(order, 7) for item in data]
    nn_core.save(certifier.model, tmp_path / "m.onnx")
    for other in (pickle.loads(pickle.dumps(certifier)), Certifier.load(tmp_path / "m.onnx")):
        np.testing.assert_array_equal(
            other(pieces).lumisections["score"], certifier(data).lumisections["score"]
        )


def test_awkward_records_give_the_same_verdicts(certifier):
    pixel, hcal = fresh()
    masked = ak.mask(ak.from_regular(ak.Array(pixel.counts)), pixel.lumi != 9)
    records = ak.Array({"run": pixel.run, "lumi": pixel.lumi, "charge": masked, HCAL: hcal.counts})[::-1]
    expected = certifier([pixel[pixel.lumi != 9], hcal]).lumisections
    np.testing.assert_array_equal(certifier(records).lumisections["score"], expected["score"])


def test_onnxruntime_and_the_reference_agree_with_the_core(certifier):
    pixel, hcal = fresh()
    moments = np.tile([9.9, 10, 0.88, 0], (60, 2)) + np.random.default_rng(0).normal(0, 0.02, (60, 8))
    inputs = {
        "h0": hcal.counts,
        "h1": pixel.counts,
        "moments": moments.astype("f4"),
        "run": moments.astype("f4"),
    }
    ours = certifier.model(inputs)
    for theirs in (nn_core.OnnxRuntime(certifier.model)(inputs), nn_core.reference(certifier.model, inputs)):
        for name, values in ours.items():
            np.testing.assert_allclose(values, theirs[name], rtol=2e-3, atol=1e-4 * np.abs(values).max())
        np.testing.assert_allclose(ours["novelty"], theirs["novelty"], atol=2e-6)


def test_changed_binning_is_refused_by_name(certifier):
    other = Histograms(PIXEL, Binning(Axis(20, 0, 12)), [11], [1], np.ones((1, 20)))
    with pytest.raises(InputError, match=r"PixelPhase1/charge.*20 bins from 0 to 12.*20 bins from 0 to 10"):
        certifier([other])


def test_pile_up_explains_what_would_otherwise_be_novel():
    def at(runs, pileups):
        parts = [
            peak("n", [r], entries=500 * mu, centre=4 + mu / 40, seed=r)
            for r, mu in zip(runs, pileups, strict=True)
        ]
        run, lumi = (np.concatenate([getattr(part, key) for part in parts]) for key in ("run", "lumi"))
        mu = np.repeat(pileups, 60).astype(float)
        return parts, Conditions(luminosity=Luminosity.of(run, lumi, mu, mu))

    data, conditions = at(range(1, 8), [20, 60, 30, 50, 25, 55, 35])
    trained = train(data, None, conditions)
    data, conditions = at([20], [42])
    assert len(trained(data, conditions).golden) >= 57
    assert len(trained(data, at([20], [22])[1]).golden) == 0
    assert verdict(trained(data, at([21], [42])[1]), 1) == ("unscored", "no luminosity")
    with pytest.raises(InputError, match="--lumi"):
        trained(data)


def test_fuzzy_and_falls_for_one_bad_channel_or_several_doubtful_ones():
    np.testing.assert_allclose(fuzzy_and(np.array([[1, 1, 1, 1], [0, 1, 1, 1]])), [1, 0.36788], rtol=1e-4)
    healthy, one, several, same = combine(
        np.array([[0.3] * 4, [0.9, 0.3, 0.3, 0.3], [0.8, 0.8, 0.8, 0.3], [2.0] * 4])
    )
    assert healthy < one < several
    assert same == pytest.approx(2)


@pytest.mark.parametrize("groups", [2, 4, 30])
def test_one_ruined_group_passes_no_threshold_however_many_are_healthy(groups):
    scores = combine(np.array([[worst] + [0.5] * (groups - 1) for worst in (30, 300, 3000)]))
    assert (scores > [10, 100, 1000]).all()


def test_other_models_and_newer_formats_are_refused(certifier):
    with pytest.raises(LoadError, match="not a certification model"):
        Certifier(Model(certifier.model.outputs))
    with pytest.raises(LoadError, match=r"version 2.*upgrade"):
        Certifier(Model(certifier.model.outputs, {"certification": {"format": 2}}))


def test_a_stored_model_of_format_1_gives_the_scores_that_it_gave_when_it_was_written():
    fixtures = Path(__file__).parent / "fixtures"
    with np.load(fixtures / "format1.npz") as stored:
        data = Histograms("charge", BINNING, np.full(30, 11), np.arange(1, 31), stored["counts"])
        verdicts = Certifier.load(fixtures / "format1.onnx")([data])
        np.testing.assert_allclose(verdicts.lumisections["score"], stored["score"], rtol=1e-3)
    assert verdict(verdicts, 9)[0] == "bad"
