"""Whole simulated events, and the system test on them."""

import numpy as np
import pytest
import uproot

from hltml.flavour.compare import CompareSettings, Sample, run_comparison
from hltml.flavour.models import load_tagger
from hltml.flavour.simulate import simulate
from hltml.jobs import Job
from samples.jets.reader import TREES
from support.jets import read

# ILD's full simulation at the Z peak: the shares of jets with one, two, and three or more vertices.
ILD_VERTICES = {"b": (0.162, 0.562, 0.275), "c": (0.486, 0.487, 0.027), "light": (0.952, 0.047, 0.001)}


@pytest.fixture(scope="module")
def both_chains(tmp_path_factory):
    made = {}

    def at(energy):
        if energy not in made:
            folder, tagger = tmp_path_factory.mktemp("chains"), load_tagger("demo-lcfi")
            events = 2000 if energy < 100 else 1500
            files = [
                simulate(folder / f"{chain}.root", chain=chain, energy=energy, events=events, seed=6)
                for chain in ("sgv", "marlin")
            ]
            with Job() as job:
                sides = [Sample(file.name, job.chunks(file, TREES), tagger) for file in files]
                made[energy] = files, run_comparison(job, sides, CompareSettings())
        return made[energy]

    return at


@pytest.mark.parametrize("energy", [91.2, 500])
def test_the_purities_of_the_two_chains_agree(energy, both_chains):
    _, found = both_chains(energy)
    assert set(found.purity_differences) == {"btag", "ctag", "bctag"}
    for difference in found.purity_differences.values():
        assert np.all(np.abs(difference.value) < 0.06 + 2 * difference.error)
        assert np.median(difference.error) < 0.03
    assert found.a.tally.roc("btag").purity_at(0.7).value > 0.7
    assert found.first_difference == "tracks"
    assert "tails" in found.summary()[0]


@pytest.mark.parametrize("flavour", ILD_VERTICES)
def test_vertex_counts_at_the_z_peak_are_near_those_of_ild(flavour, both_chains):
    _, found = both_chains(91.2)
    for side in (found.a, found.b):
        shares = side.tally.vertex_shares(flavour)
        assert np.all(
            np.abs(shares.value - ILD_VERTICES[flavour])
            < (0.01 if flavour == "light" else 0.03) + 3 * shares.error
        )


@pytest.mark.parametrize("energy", [91.2, 500])
def test_both_chains_see_the_same_events_but_measure_them_differently(energy, both_chains):
    files, found = both_chains(energy)
    fast, full = map(read, files)
    assert found.jets_in_common > 0.99
    assert (
        np.mean(np.sort(fast.jets.flavour.reshape(-1, 2)) == np.sort(full.jets.flavour.reshape(-1, 2)))
        > 0.995
    )
    assert len(np.intersect1d(fast.tracks.helix[:1000, 0], full.tracks.helix[:1000, 0])) == 0
    assert np.median(full.jets.momentum[:, 3].reshape(-1, 2).sum(axis=1)) == pytest.approx(energy, rel=0.04)


def test_the_z_decays_to_each_flavour_as_measured_and_away_from_the_origin(both_chains):
    files, found = both_chains(91.2)
    counts = found.b.tally.counts
    assert counts["b"] / 4000 == pytest.approx(0.216, abs=0.03)
    assert counts["c"] / 4000 == pytest.approx(0.172, abs=0.03)
    tracks = read(files[1]).tracks
    assert np.median(np.abs(tracks.helix[:, 3])) > 0.1
    assert 0.03 < np.mean(tracks.charge == 0) < 0.1


def test_two_cores_make_the_same_file_as_one_and_another_seed_makes_another(both_chains, cli, tmp_path):
    files, _ = both_chains(91.2)
    for seed, events in ((6, 1000), (7, 5)):
        assert (
            cli(
                "simulate",
                "flav",
                "--events",
                events,
                "--seed",
                seed,
                "-j",
                2,
                "-o",
                tmp_path / f"{seed}.root",
            ).code
            == 0
        )
    serial, parallel, other = (
        read(path).tracks.helix for path in (files[1], tmp_path / "6.root", tmp_path / "7.root")
    )
    np.testing.assert_array_equal(parallel, serial[: len(parallel)])
    assert not np.isin(other[:, 1], serial[:1000, 1]).any()
    with uproot.open(files[1]) as six, uproot.open(tmp_path / "7.root") as seven:
        assert not set(six["events/event"].array().tolist()) & set(seven["events/event"].array().tolist())


@pytest.mark.parametrize(
    ("option", "value", "message"), [("--chain", "geant", "sgv or marlin"), ("--energy", 91200, "GeV")]
)
def test_an_unknown_chain_or_an_energy_in_mev_is_refused(option, value, message, cli, tmp_path):
    outcome = cli("simulate", "flav", option, value, "-o", tmp_path / "jets.root")
    assert (outcome.code, message in outcome.err) == (1, True)
