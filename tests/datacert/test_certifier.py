import pickle
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import nn_core
from datacert import Axis, Binning, Certifier, Conditions, Histograms, Luminosity, LumiSet, Status
from datacert.autoencoder import numbered_input
from datacert.scores import flag_scores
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
        (range(1, 61), lambda counts: counts // 2, "rate balance"),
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


def test_a_short_shift_within_the_drift_between_runs_is_found_by_its_neighbours(certifier):
    pixel, hcal = fresh()
    shifted = changed(pixel, 11, [30], lambda _: peak(runs=[11], length=1, centre=5.08).counts)
    assert verdict(certifier([shifted, hcal]), 30) == ("bad", f"shape jump: {PIXEL}")


def test_missing_empty_low_and_invalid_each_have_their_reason_and_are_never_golden(certifier):
    pixel, hcal = fresh()
    for lumi, change in {2: 0, 3: 0.001, 4: -1, 5: np.nan}.items():
        pixel = changed(pixel, 11, [lumi], lambda counts, factor=change: counts * factor)
    for lumi, sentinel in {6: 2**32 - 1, 7: np.finfo("f4").max, 8: -999}.items():
        pixel = changed(
            pixel, 11, [lumi], lambda counts, value=sentinel: np.where(np.arange(20), counts, value)
        )
    pixel = changed(pixel, 11, [10], lambda _: pixel.counts[8])
    verdicts = certifier([pixel[pixel.lumi != 1], hcal])
    assert verdict(verdicts, 10) == ("unscored", f"frozen: {PIXEL}")
    reasons = ["missing", "empty", "low statistics", *["invalid"] * 5]
    assert [verdict(verdicts, lumi) for lumi in range(1, 9)] == [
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


def test_the_graph_alone_gives_the_verdict_on_a_lumisection_from_its_counts(certifier):
    pixel, hcal = fresh()
    faults = {
        5: dead_bin,
        6: lambda c: c // 2,
        7: lambda c: c // 1000,
        8: lambda c: c * (1 - 2 * (np.arange(20) == 9)),
    }
    for lumi, change in faults.items():
        pixel = changed(pixel, 11, [lumi], change)
    unused = np.zeros((60, 8), np.float32)
    found = nn_core.OnnxRuntime(certifier.model)(
        {"h0": hcal.counts, "h1": pixel.counts, "moments": unused, "run": unused}
    )
    assert not found["good"][4:8].any() and found["good"].sum() >= 54
    # Given one at a time, a lumisection has no neighbours. Only near a limit does its run count for more.
    rows = [*np.flatnonzero(found["score"][:, 0] < 0.5)[:2], 4, 6, 7]
    alone = [certifier([pixel[[row]], hcal[[row]]]).lumisections["score"][0] for row in rows]
    np.testing.assert_allclose(found["score"][rows[:2], 0], alone[:2], rtol=2e-3)
    np.testing.assert_allclose(found["score"][rows[2:], 0], alone[2:], rtol=0.05)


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


def combine(rows):
    """The score of one flag, each of whose groups has one histogram."""
    groups = len(rows[0])
    node = flag_scores({"A": [[i] for i in range(groups)]}, numbered_input("x", groups))
    return Model({"y": node})(np.array(rows))["y"][:, 0]


def test_a_flags_score_is_the_one_that_gives_the_fuzzy_and_of_its_groups():
    rows = np.array([[0.3] * 4, [0.9, 0.3, 0.3, 0.3], [0.8, 0.8, 0.8, 0.3], [2.0] * 4, [6, 5, 4, 3]])

    def fuzzy_and(scores):
        return np.exp((1 / (1 + (scores / 10) ** 4) - 1).sum(axis=1))

    same = np.repeat(combine(rows)[:, None].astype(float), 4, axis=1)
    np.testing.assert_allclose(np.log(fuzzy_and(same)), np.log(fuzzy_and(rows)), rtol=1e-4)


@pytest.mark.parametrize("groups", [2, 4, 30])
def test_one_ruined_group_passes_no_threshold_however_many_are_healthy(groups):
    scores = combine([[worst] + [0.5] * (groups - 1) for worst in (30, 300, 3000)])
    assert (scores > [10, 100, 1000]).all()


def test_other_models_and_newer_formats_are_refused(certifier):
    with pytest.raises(LoadError, match="not a certification model"):
        Certifier(Model(certifier.model.outputs))
    with pytest.raises(LoadError, match=r"version 3.*upgrade"):
        Certifier(Model(certifier.model.outputs, {"certification": {"format": 3}}))


FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_model_gives_the_scores_that_it_gave_when_it_was_written(version):
    with np.load(FIXTURES / f"format{version}.npz") as stored:
        data = Histograms("charge", BINNING, np.full(30, 11), np.arange(1, 31), stored["counts"])
        verdicts = Certifier.load(FIXTURES / f"format{version}.onnx")([data])
        np.testing.assert_allclose(verdicts.lumisections["score"], stored["score"], rtol=1e-3)
    assert verdict(verdicts, 9)[0] == "bad"


def test_a_model_of_format_1_holds_back_a_lasting_change_and_a_hot_tail():
    old, data = Certifier.load(FIXTURES / "format1.onnx"), peak(runs=[11], length=120, seed=5)
    assert len(old([data]).golden) >= 115
    slower = old([changed(data, 11, range(60, 121), lambda counts: counts * 0.8)])
    assert verdict(slower, 110) == ("bad", "lasting rate: charge")
    hot = old([changed(data, 11, range(1, 121), lambda counts: counts + 100 * (np.arange(20) == 0))])
    assert len(hot.golden) == 0
    assert hot.review()[0].finding.startswith("bin 1 ")
