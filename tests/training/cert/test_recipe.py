import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.faults import real
from benchmarks.faults.labelled import cross_validate
from datacert import Axis, Binning, Cause, Conditions, Histograms, LumiSet, RunTable, Status
from datacert.autoencoder import autoencoder, numbered_input
from datacert.runs import eras
from nn_core import InputError, ops
from support.dqm import BINNING, changed, peak
from training.cert.autoencoder import train_autoencoder
from training.cert.classifiers import FAMILIES, Selection, Task, compare, fit_classifier
from training.cert.components import evaluate
from training.cert.folds import stratified
from training.cert.recipe import train
from training.cert.settings import AutoencoderSettings, CertSettings
from training.settings import TrainingSettings


def table(runs=120, seed=0):
    """Bad runs are off in two of twelve columns, which have very different scales."""
    rng = np.random.default_rng(seed)
    bad, values = rng.random(runs) < 0.3, rng.normal(0, 1, (runs, 12))
    values[bad, 3:5] += 4
    values[:, 7] = 1
    return (values * np.logspace(-3, 4, 12)).astype(np.float32).astype(float), bad, np.arange(1, runs + 1)


def test_folds_never_split_a_run_and_each_has_good_data():
    run = np.repeat(np.arange(15), 3)
    bad = ~np.isin(run, (3, 4, 7, 14))
    fold = stratified(run, bad, 5)
    assert all(len(set(fold[run == number])) == 1 for number in range(15))
    assert sorted(set(fold[~bad])) == sorted(set(fold)) == [0, 1, 2, 3]


def test_selection_keeps_the_columns_that_matter():
    values, bad, _ = table()
    assert Selection.of(values, bad, 2).columns.tolist() == [3, 4]
    assert 7 not in Selection.of(values, bad, 12).columns


@pytest.mark.parametrize("family", FAMILIES)
def test_the_core_gives_the_margin_of_the_library(family):
    values, bad, run = table()
    fitted = fit_classifier(
        Task(values, bad, run, Selection.of(values, bad, 5), True, 0), family, tuned=False
    )
    new = table(seed=1)[0]
    margin = evaluate(fitted.graph(ops.Input("x", tuple(map(ops.Variable, "abcdefghijkl")))), new)[:, 0]
    np.testing.assert_allclose(margin, fitted.margin(new), rtol=1e-4, atol=1e-3)


def test_labels_that_only_identify_the_run_give_no_correlation():
    """A random split of these rows would score 1."""
    rng = np.random.default_rng(0)
    run = np.repeat(np.arange(60), 5)
    values, bad = rng.normal(0, 1, (60, 4))[run], (rng.random(60) < 0.5)[run]
    assert max(abs(trial.matthews) for trial in compare(values, bad, run, ["svm"])) < 0.35


@pytest.mark.parametrize("labelled", [True, False])
def test_a_run_table_alone_certifies_whole_runs(labelled):
    values, bad, run = table()
    names, kept = tuple("abcdefghijkl"), np.ones(len(run), bool) if labelled else ~bad
    golden = LumiSet.whole_runs(run[~bad]) if labelled else None
    certifier = train([], golden, Conditions(table=RunTable(run[kept], names, values[kept])))
    assert len(certifier.spec.screen.trials) == 12 * labelled
    assert (certifier.spec.screen.method == "pca") != labelled

    values, bad, run = table(seed=1)
    values[np.argmin(bad)] = np.nan
    verdicts = certifier([], Conditions(table=RunTable(run, names, values)))
    assert verdicts.runs["grey"][np.argmin(bad)]
    assert np.mean(verdicts.runs["grey"] == bad) > 0.85
    assert verdicts.golden == LumiSet.whole_runs(run[~verdicts.runs["grey"]])

    # Accepting a range of the review list must not bring back what the DCS bits removed.
    dcs = LumiSet.of({int(number): [[5, 9]] for number in run})
    masked = certifier([], Conditions(dcs, table=RunTable(run, names, values)))
    assert masked.golden == verdicts.golden & dcs
    assert LumiSet.of_ranges((r.run, r.first, r.last) for r in masked.review()) == dcs - masked.golden


def test_the_network_learns_curvature_that_its_linear_start_cannot():
    counts = np.vstack(
        [peak(runs=[1], length=25, centre=c, seed=i).counts for i, c in enumerate(np.linspace(4, 6, 40))]
    )
    settings = AutoencoderSettings(
        loop=TrainingSettings(epochs=30, batch_size=64, averaging=False, threads=1)
    )

    def error(runs):
        layers = train_autoencoder(counts[::2], runs, settings, 0)
        return np.median(evaluate(autoencoder(numbered_input("x", 20), layers)[0], counts[1::2]))

    assert error(runs=40) < 0.5 * error(runs=2)


def test_bad_data_does_not_shape_step_2():
    golden = LumiSet.whole_runs(range(1, 6))
    spoilt = changed(peak(), 6, range(1, 61), lambda counts: counts[:, ::-1] * 3)
    one, other = (train([data], golden).spec for data in (peak(), spoilt))
    assert (one.histograms, one.threshold) == (other.histograms, other.threshold)


def test_without_labels_a_bad_run_in_training_does_not_make_its_fault_pass():
    def dead(data, run):
        return changed(data, run, range(1, 61), lambda counts: counts * (np.arange(20) != 7))

    certifier, new = train([dead(peak(runs=range(1, 8)), 3)]), peak(runs=[9], seed=3)
    assert len(certifier([dead(new, 9)]).golden) == 0
    assert len(certifier([new]).golden) >= 55


def test_with_too_few_runs_for_step_1_the_plain_scheme_still_sends_a_bad_run_to_step_2():
    certifier = train([peak(runs=[1, 2])])
    verdicts = certifier([peak(runs=[9], entries=14_000)], plain=True)
    assert verdicts.runs["grey"].all()
    assert len(verdicts.golden) == 0


def test_mse_is_that_of_the_unit_area_histogram_and_ignores_the_rate():
    certifier, data = train([peak()], settings=CertSettings(score="mse")), peak(runs=[9], seed=3)
    entries = data.counts.sum(axis=1, keepdims=True)
    expected = (((certifier.reconstruct(0, data.counts) - data.counts) / entries) ** 2).sum(axis=1)
    np.testing.assert_allclose(certifier.reduce(data)["error"], expected, rtol=1e-2)
    halved = changed(data, 9, [30], lambda counts: counts / 2)
    np.testing.assert_allclose(
        certifier([halved]).lumisections["score"], certifier([data]).lumisections["score"]
    )


def test_flags_and_groups_follow_the_settings_and_an_empty_histogram_is_left_out():
    data = [peak("a1"), peak("a2", seed=1), peak("b", seed=2)]
    empty = Histograms("errors", BINNING, data[0].run, data[0].lumi, 0 * data[0].counts)
    spec = train([*data, empty], settings=CertSettings(flags={"A": "a*"}, groups={"second": "*2"})).spec
    assert spec.flags == {"A": [[0], [1]], "Other": [[2]]}


@pytest.mark.parametrize(
    ("golden", "message"),
    [(LumiSet(), "no lumisection of the inputs is good"), (LumiSet.whole_runs([2]), "in 1 run")],
)
def test_too_little_good_data_is_refused(golden, message):
    with pytest.raises(InputError, match=message):
        train([peak()], golden)


def test_real_main_diagonal_beats_pca_with_whole_periods_held_out(reference_data):
    found, golden = real.main_diagonal(reference_data)
    found = found[eras(found.run, 10) % 2 == 0]
    table, simple = cross_validate(found, golden, blocks=5)
    bad = ~golden.contains(found.run, found.lumi)
    ours = roc_auc_score(bad, np.nan_to_num(table["score"], nan=1e9))
    assert ours > roc_auc_score(bad, simple) + 0.02
    assert np.mean(table["status"][~bad] != Status.GOOD) < 0.03


def test_a_few_real_runs_give_a_model_that_holds_for_the_next_ones(reference_data):
    found, golden = real.main_diagonal(reference_data)
    found = found[(eras(found.run, 10) % 2 == 0) & golden.contains(found.run, found.lumi)]
    runs, sizes = np.unique(found.run, return_counts=True)
    runs, lost = runs[sizes >= 10], []
    for start, count in ((0, 3), (4, 9), (28, 5), (16, 14)):
        certifier = train([found[np.isin(found.run, runs[start : start + count])]], golden)
        later = found[np.isin(found.run, runs[start + count :][:3])]
        lost += list(certifier([later]).lumisections["status"] != Status.GOOD)
    # About 2% of these are beam scans and dead time, and each run lost whole would add 8%.
    assert np.mean(lost) < 0.06


def test_a_fault_that_recurs_in_training_is_learnt_where_good_data_alone_would_pass_it():
    """Good runs have a low rate, a high mean or neither. Bad ones have both, a little."""
    rng = np.random.default_rng(0)

    def run(number, kind):
        rate, mean = [(0.7, 0), (1, 0.1), (1, 0), (0.85, 0.05)][kind]
        entries, centre = 300 * rate * rng.normal(1, 0.01), 5 + 4 * mean - 0.1 * np.sin(2.0 * number)
        return peak(runs=[number], length=40, entries=entries, centre=centre, seed=number)

    data, golden = (
        [run(n, n % 4) for n in range(1, 25)],
        LumiSet.whole_runs(n for n in range(1, 25) if n % 4 < 3),
    )
    linear = {"autoencoder": {"min_runs": 100}, "step1": {"classifier": "pca"}, "folds": 3}
    taught, plain = (
        train(data, golden, settings=CertSettings(known_faults=k, **linear)) for k in (True, False)
    )
    assert len(plain([run(31, 3)]).golden) > 30 and len(taught([run(31, 3)]).golden) < 10
    assert len(taught([run(32 + kind, kind) for kind in range(3)]).golden) > 110


def test_the_conditions_of_a_single_bad_run_are_not_learnt_as_a_fault():
    """Its fault lies in another detector. The other bad runs have a low rate."""
    centres = {n: 5 + 0.02 * (7 * n % 24) for n in range(1, 25)} | {10: 5.7}

    def run(number, centre, entries=3000):
        return peak("h", [number], 40, entries, number, centre - 0.1 * np.sin(2.0 * number))

    bad = {10, 3, 7, 13, 17, 22}
    data = [run(n, centre, 2000 if n in bad - {10} else 3000) for n, centre in centres.items()]
    settings = CertSettings(autoencoder={"min_runs": 100}, step1={"classifier": "pca"}, folds=3)
    taught = train(data, LumiSet.whole_runs(centres.keys() - bad), settings=settings)
    assert taught.spec.known_limit is not None
    assert Cause.KNOWN_FAULT not in taught([run(31, 5.62)]).lumisections["cause"]


def test_five_runs_of_one_fill_do_not_make_step_1_hold_back_the_next_fill():
    def runs(numbers, entries):
        return [peak("h", [n], 200, entries, n, 5 - 0.1 * np.sin(2.0 * n)) for n in numbers]

    certifier = train(runs(range(1, 6), 2000), LumiSet.whole_runs(range(1, 6)))
    assert len(certifier(runs([9], 2100)).golden) > 180


def test_a_few_runs_allow_for_a_pedestal_that_follows_the_pile_up_but_not_for_flat_noise():
    def runs(numbers, pedestal):
        x, rng = np.arange(50) - 24.5, np.random.default_rng(numbers[0])
        mean, binning = 1000 * np.exp(-0.5 * (x / 3) ** 2) + pedestal, Binning(Axis(50, 0, 50))
        lumi = np.arange(1, 151)
        return [Histograms("h", binning, 0 * lumi + n, lumi, rng.poisson(mean, (150, 50))) for n in numbers]

    certifier = train(runs(range(1, 6), 8), LumiSet.whole_runs(range(1, 6)))
    assert len(certifier(runs([9], 11)).golden) > 135
    assert len(certifier(runs([9], 24)).golden) == 0


def test_a_smooth_drift_that_training_never_saw_hides_no_weak_bin():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 80)

    def run(number):
        density = np.exp(-x * x + 0.05 * np.polynomial.chebyshev.chebval(x, rng.normal(0, 1, 6)))
        counts = rng.poisson(4e5 * density / density.sum(), (60, 80))
        return Histograms("h", Binning(Axis(80, 0, 1)), np.full(60, number), np.arange(1, 61), counts)

    certifier, new = train(map(run, range(1, 5)), LumiSet.whole_runs(range(1, 5))), run(9)
    assert len(certifier([new]).golden) >= 55
    assert (
        len(certifier([changed(new, 9, range(1, 61), lambda c: c * np.where(x == x[40], 0.88, 1))]).golden)
        == 0
    )
