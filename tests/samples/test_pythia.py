import numpy as np
import pytest

from nn_core import InputError
from samples.simulation.pythia import Generator

Z_PEAK = ["Beams:idA = 11", "Beams:idB = -11", "Beams:eCM = 91.2", "PDF:lepton = off"]
Z_PEAK += ["WeakSingleBoson:ffbar2gmZ = on", "23:onMode = off", "23:onIfAny = 1 2 3 4 5"]


@pytest.fixture(scope="module")
def generator():
    return Generator(Z_PEAK, (1, 2))


@pytest.fixture(scope="module")
def events(generator):
    return generator.events(30)


def test_each_event_conserves_momentum_and_charge(events):
    final = events.status > 0
    totals = [np.bincount(events.event[final], x[final]) for x in (*events.momentum.T, events.charge)]
    np.testing.assert_allclose(np.transpose(totals), np.tile([0, 0, 0, 91.2, 0], (30, 1)), atol=1e-5)


def test_a_decay_lies_along_the_flight_of_its_mother(events):
    daughters = np.flatnonzero((events.mothers[:, 0] >= 0) & (events.pdg[events.mothers[:, 0]] == 310))
    mothers = events.mothers[daughters, 0]
    flight, momentum = events.vertex[daughters] - events.vertex[mothers], events.momentum[mothers, :3]
    assert len(daughters) > 10
    assert (events.event[mothers] == events.event[daughters]).all()
    np.testing.assert_allclose(
        *(x / np.linalg.norm(x, axis=1)[:, None] for x in (flight, momentum)), atol=1e-6
    )


def test_the_cross_section_is_in_pb(generator, events):
    assert generator.cross_section == pytest.approx(41_500, rel=0.1)  # LEP's hadronic pole cross-section


def test_the_seed_decides_the_events(events):
    assert np.array_equal(Generator(Z_PEAK, (1, 2)).events(30).momentum, events.momentum)
    assert not np.array_equal(Generator(Z_PEAK, (1, 3)).events(30).momentum, events.momentum)


def test_an_unknown_setting_is_named():
    with pytest.raises(InputError, match="HardQCD:everything"):
        Generator(["HardQCD:everything = on"], 1)
