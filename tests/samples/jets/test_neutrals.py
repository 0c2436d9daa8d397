import numpy as np
import pytest

from samples.jets.field import momenta
from support.jets import read


# The jets of the 2021 file have an energy scale applied.
@pytest.mark.parametrize(
    ("name", "scale"), [("delphes_zqq", 1), ("edm4hep_ww", 1), ("edm4hep_fcc_2021", 1.08)]
)
def test_tracks_and_neutrals_add_up_to_their_jets(reference_data, name, scale):
    events = read(reference_data / "jets" / f"{name}.root")
    missing = events.jets.momentum[:, :3] / scale
    charged = momenta(events.tracks.helix, events.field[0])
    for particles, momentum in ((events.tracks, charged), (events.neutrals, events.neutrals.momentum)):
        jet = np.repeat(events.jets.offsets[:-1], np.diff(particles.offsets)) + particles.jet
        np.subtract.at(missing, jet[particles.jet >= 0], momentum[particles.jet >= 0])
    assert np.median(np.linalg.norm(missing, axis=1) / events.jets.momentum[:, 3]) < 0.01


@pytest.mark.parametrize("name", ["delphes_zqq", "edm4hep_ww", "edm4hep_cld_full_sim"])
def test_most_neutrals_are_photons_and_the_hadrons_are_harder(reference_data, name):
    neutrals = read(reference_data / "jets" / f"{name}.root").neutrals
    p = np.linalg.norm(neutrals.momentum, axis=1)
    assert 0.05 < neutrals.hadron.mean() < 0.4
    assert np.median(p[neutrals.hadron]) > np.median(p[~neutrals.hadron])
