import awkward as ak
import numpy as np
import pytest

from hltml.tau.simulate import simulate
from samples.simulation.tau import candidates as simulation
from samples.tau import ntuple
from support.taus import BACKGROUND, SIGNAL, demo

QUICK = ["pool=200"]


@pytest.fixture(scope="module")
def taus():
    return ntuple.read(SIGNAL)


def simulated(folder, process, events, *settings, **options):
    simulate(process, folder / "sample.root", events=events, overrides=[*QUICK, *settings], **options)
    return ntuple.read(folder / "sample.root")


def test_a_fresh_sample_is_like_the_one_that_the_bundled_model_knows(tmp_path, taus):
    fresh = simulated(tmp_path, "signal", 500, seed=5)
    assert fresh.type.content == taus.type.content
    assert not set(fresh.mcEventNumber.tolist()) & set(taus.mcEventNumber.tolist())
    assert ak.mean(demo()(fresh).flat_score) == pytest.approx(0.5, abs=0.05)


def test_dijets_have_their_cross_section_and_are_rejected(tmp_path):
    jets = simulated(tmp_path, "background", 600, "min_pt_hat=100", "max_pt_hat=200", "max_tracks=20")
    _, first = np.unique(jets.mcEventNumber.to_numpy(), return_index=True)
    # Pythia's dijet cross-section at 13 TeV is about 1.2 microbarn above 100 GeV; most jets are central.
    assert 0.9e6 < ak.sum(jets.mcEventWeight[first]) < 1.5e6
    assert ak.mean(demo()(jets).pass_medium) < 0.05


def test_the_sample_is_the_same_on_two_cores_and_its_batches_differ(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "BATCH_EVENTS", 20)
    serial, parallel = (simulated(tmp_path, "background", 40, jobs=jobs) for jobs in (1, 2))
    assert serial.tolist() == parallel.tolist()
    assert len(set(serial.centFrac.tolist())) > 0.95 * len(serial)


def test_pile_up_adds_clusters(tmp_path):
    quiet, busy = (
        simulated(tmp_path, "signal", 100, f"min_pileup={mu}", f"max_pileup={mu}") for mu in (0, 200)
    )
    assert ak.mean(ak.num(busy.clusters)) > 2 * ak.mean(ak.num(quiet.clusters))


def test_a_sample_without_candidates_is_a_file_without_entries(tmp_path):
    for process in ("signal", "background"):
        assert len(simulated(tmp_path, process, 1, "min_pt=3000")) == 0


def test_the_prongs_follow_the_branching_ratios_and_the_tracker_moves_some(taus):
    # Of hadronic decays 23.4% have three prongs (PDG); their harder spectrum passes the threshold more often.
    assert ak.mean(taus.truthProng == 3) == pytest.approx(0.24, abs=0.03)
    assert 0.6 < ak.mean(taus.nTracks == taus.truthProng) < 0.85
    assert all(ak.sum(taus.nTracks == n) > 50 for n in range(4))


def test_no_jet_gives_two_candidates():
    jets = ntuple.read(BACKGROUND)
    a, b = ak.unzip(ak.combinations(ak.unflatten(jets, ak.run_lengths(jets.mcEventNumber)), 2))
    assert ak.min(np.hypot(a.eta - b.eta, a.phi - b.phi)) > 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "min_pileup=80"], "min_pileup is above max_pileup"),
        (["--set", "min_pt=20000"], "less than or equal to 5000"),
        (["--seed", 2**31], "the seed runs from 0 to"),
    ],
)
def test_impossible_requests_are_refused(cli, tmp_path, arguments, message):
    outcome = cli("simulate", "tau", "signal", "-o", tmp_path / "x.root", *arguments)
    assert (outcome.code, list(tmp_path.iterdir())) == (1, [])
    assert message in outcome.err
