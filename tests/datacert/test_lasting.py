"""Faults that last, and what explains a change: luminosity, a prescale, pile-up or a new period."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import nn_core
from datacert import Axis, Binning, Cause, Certifier, Conditions, Histograms, Luminosity, LumiSet
from nn_core import InputError
from samples.simulation.dqm.runs import SimulationSettings, simulate_run
from support.dqm import BINNING, changed, peak
from training.cert.recipe import merged, train
from training.cert.settings import AutoencoderSettings, CertSettings

NAMES = "A:a1", "A:a2", "B:b1", "B:b2", "B:b3"
RATES = dict(enumerate([8000, 40_000, 12_000, 28_000, 18_000, 9000, 36_000, 14_000, 24_000, 20_000], 1))
LINEAR = CertSettings(autoencoder=AutoencoderSettings(min_runs=100), folds=3)
LUMI = np.arange(1, 201)


def run_of(number, entries=30_000, length=200):
    return [peak(name, [number], length, entries, seed=10 * number + i) for i, name in enumerate(NAMES)]


def scaled(data, lumis, factor, only=""):
    def change(counts):
        rng = np.random.default_rng(int(counts.sum()))
        return rng.binomial(counts.astype(int), min(factor, 1)) + rng.poisson(counts * max(factor - 1, 0))

    return [changed(h, h.run[0], lumis, change) if h.name.startswith(only) else h for h in data]


def golden(verdicts, lumis=LUMI):
    return verdicts.golden.contains(verdicts.runs["run"][0], lumis).mean()


def lit(number, recorded=1.0, pileup=40.0, prescale=0):
    return Conditions(
        luminosity=Luminosity.of(np.full(200, number), LUMI, recorded + 0 * LUMI, pileup, prescale)
    )


@pytest.fixture(scope="module")
def good_runs():
    """Their rates span a factor of five, so that half a rate is nothing new."""
    return [item for run, rate in RATES.items() for item in run_of(run, rate, 60)]


@pytest.fixture(scope="module")
def wide(good_runs):
    return train(good_runs, LumiSet.whole_runs(RATES), settings=LINEAR)


@pytest.mark.parametrize("faulty", [(1, 30), (60, 200), (51, 150), (171, 200)])
@pytest.mark.parametrize("factor", [0.5, 0.8])
def test_a_stretch_at_a_lower_rate_is_held_back_to_its_edges_as_one_row(wide, faulty, factor):
    inside = (faulty[0] <= LUMI) & (faulty[1] >= LUMI)
    verdicts = wide(scaled(run_of(20), LUMI[inside], factor))
    assert golden(verdicts, LUMI[inside]) == 0 and golden(verdicts, LUMI[~inside]) > 0.95
    worst = verdicts.review()[0]
    assert (worst.first, worst.last) == pytest.approx(faulty, abs=1)
    assert worst.reason.startswith("lasting rate")
    assert float(worst.finding.removeprefix("rate ").removesuffix("% low")) == pytest.approx(
        100 - 100 * factor, abs=2
    )


def test_a_rate_that_rises_late_or_sinks_slowly_is_held_back_and_a_luminosity_decay_is_not(wide):
    assert golden(wide(scaled(run_of(20, 15_000), LUMI[150:], 1.5)), LUMI[150:]) == 0
    rng = np.random.default_rng(0)

    def sinking(factor):
        return wide(
            [replace(h, counts=rng.binomial(h.counts.astype(int), factor[:, None])) for h in run_of(20)]
        )

    assert golden(sinking(np.interp(LUMI, [50, 130], [1, 0.5])), LUMI[80:]) == 0
    assert golden(sinking(np.exp(-LUMI / 800))) > 0.95


def test_one_rate_halved_for_a_whole_run_is_found_by_the_other_histograms(wide):
    (row,) = wide(scaled(run_of(20), LUMI, 0.5, "B:b2")).review()
    assert (row.first, row.last, row.reason) == (1, 200, "rate balance: B:b2")
    assert golden(wide(run_of(20, 15_000))) > 0.95


def test_a_hot_bin_in_a_sparse_tail_is_one_row_that_names_the_bin(wide):
    first, *others = run_of(20)
    (row,) = wide([changed(first, 20, LUMI, lambda c: c + 60 * (np.arange(20) == 19)), *others]).review()
    assert (row.first, row.last, row.reason) == (1, 200, "lasting shape: A:a1")
    assert row.finding.startswith("bin 20 (9.5 to 10) ") and "times as high" in row.finding


def test_a_shift_within_the_drift_between_runs_is_held_back_from_where_it_starts(wide):
    first, *others = run_of(22)
    later = peak(runs=[22], length=50, entries=30_000, centre=5.06).counts
    verdicts = wide([changed(first, 22, LUMI[150:], lambda _: later), *others])
    assert golden(verdicts, LUMI[150:]) == 0 and golden(verdicts, LUMI[:140]) > 0.95
    assert golden(wide([peak(NAMES[0], [22], 200, 30_000, centre=5.06), *others])) > 0.95


def test_luminosity_explains_a_rate_even_to_a_model_without_it_and_none_is_never_golden(wide):
    data, recorded = scaled(run_of(20), LUMI[59:], 0.5), np.where(LUMI < 60, 2.0, 1.0)
    assert golden(wide(data, lit(20, recorded))) > 0.95
    assert golden(wide(data, lit(20)), LUMI[59:]) == 0
    dark = wide(run_of(20), lit(20, 1.0 * (LUMI > 10)))
    assert dark.lumisections["cause"][:11].tolist() == [Cause.NO_LUMINOSITY] * 10 + [Cause.NONE]


def test_a_new_prescale_column_explains_a_step_in_a_dataset_but_not_in_one_histogram(wide):
    conditions = lit(20, prescale=LUMI >= 60)
    assert golden(wide(scaled(run_of(20), LUMI[59:], 0.5, "A"), conditions)) > 0.95
    assert golden(wide(scaled(run_of(20), LUMI[59:], 0.5, "B:b1"), conditions), LUMI[59:]) == 0


def test_prescaled_runs_in_training_make_no_other_loss_pass_and_excuse_no_earlier_run(good_runs):
    prescaled = [item for run in (11, 12, 13) for item in scaled(run_of(run, length=60), LUMI, 0.5, "A")]
    retrained = train(good_runs + prescaled, LumiSet.whole_runs(range(1, 14)), settings=LINEAR)
    # The prescale is known at every luminosity, and not only at that of its three runs.
    assert golden(retrained(scaled(run_of(20, 9000), LUMI, 0.5, "A"))) > 0.8
    for data in (run_of(20), scaled(run_of(20), LUMI, 0.5, "A")):
        assert golden(retrained(data)) > 0.95
        assert golden(retrained(scaled(data, LUMI, 0.6, "A:a1"))) == 0
    assert golden(retrained(scaled(run_of(5), LUMI, 0.5, "A"))) == 0


def test_an_update_starts_a_period_from_one_run_and_leaves_the_old_one_as_it_was(wide, tmp_path):
    def new(number, dead=(7,)):
        *others, last = scaled(run_of(number), LUMI, 0.5, "A")
        return [*others, changed(last, number, LUMI, lambda counts: counts * ~np.isin(np.arange(20), dead))]

    nn_core.save(train(new(30), LumiSet.whole_runs([30]), update=wide).model, tmp_path / "m.onnx")
    updated = Certifier.load(tmp_path / "m.onnx")
    assert golden(wide(new(31))) == 0 and golden(updated(new(31))) > 0.9
    assert golden(updated(new(31, dead=(7, 14)))) == golden(updated(scaled(new(31), LUMI, 0.6, "A:a1"))) == 0
    both = updated([*new(29), *run_of(20), *new(31)]).lumisections
    before = wide([*new(29), *run_of(20)]).lumisections
    np.testing.assert_array_equal(both["score"][:400], before["score"])
    with pytest.raises(InputError, match="run 30 is not later"):
        train(new(30), update=updated)

    few = CertSettings(
        autoencoder=AutoencoderSettings(
            min_runs=2, loop=LINEAR.autoencoder.loop.model_copy(update={"epochs": 1})
        ),
        folds=2,
    )
    again = train(run_of(40) + run_of(41), LumiSet.whole_runs([40, 41]), settings=few, update=updated)
    assert [golden(again(data)) > 0.9 for data in (run_of(20), new(31), new(42), run_of(41))] == [1, 1, 0, 1]


def test_occupancy_need_not_be_linear_in_pile_up_and_a_new_pile_up_is_one_row():
    def at(number, pileup):
        return [peak("n", [number], 200, 10 * pileup**2, seed=number)]

    pileups = dict(enumerate([32, 65, 40, 55, 36, 60, 45, 50], 1))
    run, mu = np.repeat(list(pileups), 200), np.repeat(list(pileups.values()), 200)
    conditions = Conditions(luminosity=Luminosity.of(run, np.tile(LUMI, 8), mu, mu))
    trained = train(
        [h for pair in pileups.items() for h in at(*pair)], LumiSet.whole_runs(pileups), conditions, LINEAR
    )
    assert golden(trained(at(20, 30), lit(20, 30, 30))) > 0.9
    (row,) = trained(at(20, 20), lit(20, 20, 20)).review()
    assert (row.first, row.last, row.account) == (
        1,
        200,
        "new conditions; pile-up 20, where training had 32 to 65",
    )
    updated = train(at(20, 20), LumiSet.whole_runs([20]), lit(20, 20, 20), update=trained)
    assert golden(updated(at(21, 21), lit(21, 21, 21))) > 0.9


def test_a_few_runs_at_one_pile_up_certify_the_rest_of_an_ordinary_fill():
    pileups = {1: 30, 2: 34, 3: 28, 4: 36, 5: 32}
    run, mu = np.repeat(list(pileups), 200), np.repeat(list(pileups.values()), 200)
    conditions = Conditions(luminosity=Luminosity.of(run, np.tile(LUMI, 5), mu, mu))
    data = [peak("n", [number], 200, 500 * pileup, seed=number) for number, pileup in pileups.items()]
    trained = train(data, LumiSet.whole_runs(pileups), conditions, LINEAR)
    assert golden(trained([peak("n", [9], 200, 500 * 55)], lit(9, 55, 55))) > 0.97
    assert golden(trained([peak("n", [9], 200, 500 * 30)], lit(9, 55, 55))) == 0
    (row,) = trained([peak("n", [9], 200, 500 * 95)], lit(9, 95, 95)).review()
    assert row.reason == "new conditions"


@pytest.mark.parametrize("with_luminosity", [False, True])
@pytest.mark.parametrize(("trained_at", "judged_at"), [((28, 35), (52, 62)), ((50, 62), (30, 36))])
def test_shapes_may_follow_the_pile_up_beyond_a_few_runs_and_faults_are_still_found(
    with_luminosity, trained_at, judged_at
):
    settings = SimulationSettings(histograms=13, bins=50, lumisections=200, faults=0)

    def runs(first, pileups):
        made = (simulate_run(index, settings, 5) for index in itertools.count(first))
        found = list(itertools.islice((r for r in made if pileups[0] < r.pileup[0] < pileups[1]), 4))
        data = merged(item for run in found for item in run.histograms)
        on, *columns = (np.hstack([getattr(r, k) for r in found]) for k in ("powered", "recorded", "pileup"))
        luminosity = Luminosity.of(data[0].run, data[0].lumi, *columns) if with_luminosity else None
        return data, Conditions(LumiSet.of_lumisections(data[0].run[on], data[0].lumi[on]), luminosity)

    early, conditions = runs(0, trained_at)
    trained = train(early, conditions.dcs, conditions)
    late, conditions = runs(100, judged_at)

    def kept(data):
        return trained(data, conditions).golden.contains(late[0].run, late[0].lumi).mean()

    assert kept(late) > 0.96
    weak = np.where(np.arange(50) == 20, 0.75, 1)
    assert kept([replace(h, counts=h.counts * weak) if "occupancy_phi" in h.name else h for h in late]) < 0.05
    late, conditions = runs(100, trained_at)
    assert kept([replace(h, counts=h.counts // (2 if with_luminosity else 4)) for h in late]) < 0.05


def test_a_long_fill_may_decay_below_the_rates_of_training_but_a_whole_run_there_is_held_back(wide):
    rng, lumi = np.random.default_rng(0), np.arange(1, 2201)
    long = run_of(20, 16_000, 2200)

    def at(kept):
        return wide([replace(h, counts=rng.binomial(h.counts.astype(int), kept)) for h in long])

    assert golden(at(np.exp(-lumi / 730)[:, None]), lumi) > 0.95
    assert golden(at(np.exp(-3)), lumi) == 0


def test_a_run_that_step_1_finds_plainly_wrong_is_held_back_but_not_for_a_brief_fault(wide):
    def skewed(counts):
        """Too little for any one lumisection to show, in all histograms at once."""
        return counts + np.random.default_rng(0).poisson(6 * (np.arange(20) >= 16), counts.shape)

    (row,) = wide([changed(item, 20, LUMI, skewed) for item in run_of(20)]).review()
    assert (row.first, row.last) == (1, 200)
    first, *others = run_of(20)
    brief = wide([changed(first, 20, [50], lambda counts: counts + 1e6 * (np.arange(20) == 19)), *others])
    assert brief.runs["grey"][0] and golden(brief) > 0.95


def test_a_run_is_not_wrong_for_mixing_conditions_that_training_saw_one_at_a_time():
    def at(number, centres):
        x = np.arange(20) / 2 + 0.25 - centres[:, None]
        counts = np.random.default_rng(number).poisson(2e5 * np.exp(-0.5 * (x / 0.8) ** 2))
        return Histograms("h", BINNING, np.full(len(x), number), LUMI[: len(x)], counts)

    short = [
        at(run, np.linspace(0, 0.16 * (run % 3 == 0), 80) + 4.65 + 0.04 * (7 * run % 16))
        for run in range(1, 17)
    ]
    trained = train(short, LumiSet.whole_runs(range(1, 17)), settings=LINEAR)
    verdicts = trained([at(20, np.linspace(4.75, 5.25, 200))])
    assert verdicts.runs["score"][0] > trained.spec.screen.wrong and golden(verdicts) > 0.9


def test_a_lasting_fault_that_is_flagged_only_now_and_then_is_one_row(wide):
    def hot(rows, extra):
        first, *others = run_of(20)
        return wide([changed(first, 20, rows, lambda c: c + extra * (np.arange(20) == 19)), *others])

    verdicts = hot(LUMI[60:140:3], 14)
    assert golden(verdicts, LUMI[80:120]) == 0 and golden(verdicts, LUMI[:55]) > 0.95
    assert (verdicts.review()[0].first, verdicts.review()[0].last) == pytest.approx((61, 139), abs=5)
    rare = hot(LUMI[60:140:13], 14)
    assert golden(rare) > 0.93 and (rare.review()[0].first, rare.review()[0].last) == (61, 139)
    # What is plainly there at times is plainly absent at others.
    assert golden(hot(LUMI[60:140:3], 500), LUMI[61:140:3]) > 0.9


def test_what_the_dcs_json_has_and_the_inputs_lack_gets_a_row(wide):
    data = [item[(item.lumi > 20) & (item.lumi != 100)] for item in run_of(20)]
    verdicts = wide(data, Conditions(LumiSet.of({19: [[1, 50]], 20: [[11, 268_435_455]]})))
    table = verdicts.lumisections
    assert table["lumi"][table["cause"] == Cause.ABSENT].tolist() == [*range(11, 21), 100]
    assert not verdicts.judged.contains(20, [11, 100]).any()


def test_a_large_map_has_a_small_model_that_finds_a_hole():
    rng, binning = np.random.default_rng(0), Binning(Axis(60, 0, 60), Axis(50, 0, 50))
    usual = rng.uniform(4, 12, 3000) * (rng.random(3000) < 0.7)

    def maps(run):
        mean = usual * rng.normal(1, 0.02, 3000) * (1 + rng.normal(0, 0.05) * np.linspace(-1, 1, 3000))
        return Histograms("map", binning, np.full(30, run), LUMI[:30], rng.poisson(mean, (30, 3000)))

    trained, new = train(map(maps, range(1, 7)), LumiSet.whole_runs(range(1, 7)), settings=LINEAR), maps(9)
    assert (
        max(node.weights.size for node in trained.model.nodes if isinstance(node, nn_core.ops.Dense)) < 20_000
    )
    assert golden(trained([new]), LUMI[:30]) > 0.85
    holed = new.counts.reshape(30, 50, 60).copy()
    holed[:, 20:24, 31:35] = 0
    (row,) = trained([replace(new, counts=holed)]).review()
    assert (row.first, row.last) == (1, 30)
    assert row.finding.startswith("x bins 32 to 35 (31 to 35) by y bins 21 to 24 (20 to 24) empty")


def test_a_profile_of_means_is_held_to_its_own_noise():
    rng = np.random.default_rng(0)

    def efficiencies(runs):
        (like,) = merged([peak("efficiency", runs)])
        return replace(like, counts=rng.normal(0.95, 0.002, like.counts.shape))

    trained, new = train([efficiencies(range(1, 7))], settings=LINEAR), efficiencies([9])
    assert golden(trained([new]), LUMI[:60]) > 0.9
    assert golden(trained([changed(new, 9, LUMI, lambda means: means - 0.03 * (np.arange(20) == 4))])) == 0
