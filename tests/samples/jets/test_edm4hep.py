import awkward as ak
import numpy as np
import pytest
import uproot

from nn_core import InputError
from samples.io.reader import find_chunks
from samples.jets.field import momenta
from samples.jets.reader import TREES, read_events
from support.jets import branches, read, write

HELIX = {"D0": "d0", "phi": "phi", "omega": "omega", "Z0": "z0", "tanLambda": "tanLambda"}


def event_as_edm4hep(event):
    """As full simulation has it: tracks in another order than particles, and the IP state second of two."""
    kept = np.asarray(event["Track_charge"]) != 0
    track = {
        name[6:]: np.asarray(values)[kept] for name, values in event.items() if name.startswith("Track_")
    }
    rows, count = np.arange(kept.sum()), kept.sum()
    pt = 2.99792458e-4 * 3.5 / np.abs(track["omega"])
    in_jets, sizes = np.argsort(track["jet"]), np.bincount(track["jet"], minlength=2)
    covariance = np.column_stack([*(track[f"cov{i}"] for i in range(15)), np.zeros((count, 6))])

    def states(values):
        return np.stack([values[::-1] * 7, values[::-1]], axis=1).reshape(2 * count, *values.shape[1:])

    particles = {
        "momentum.x": pt * np.cos(track["phi"]),
        "momentum.y": pt * np.sin(track["phi"]),
        "momentum.z": pt * track["tanLambda"],
        "charge": track["charge"] * 1.0,
        "PDG": np.where(track["lepton"], track["lepton"], 211),
        "mass": np.full(count, 0.14),
        "tracks_begin": rows,
        "tracks_end": rows + 1,
        "particles_begin": 0 * rows,
    }
    jets = {f"momentum.{axis}": event[f"Jet_p{axis}"] for axis in "xyz"} | {
        "energy": event["Jet_e"],
        "particles_begin": np.cumsum(sizes) - sizes,
        "particles_end": np.cumsum(sizes),
    }
    collections = {
        "PandoraPFOs": particles,
        "_PandoraPFOs_tracks": {"index": rows[::-1], "collectionID": 0 * rows + 1},
        "Durham": jets,
        "_Durham_particles": {"index": in_jets, "collectionID": 0 * rows + 2},
        "SiTracks": {"trackStates_begin": 2 * rows, "trackStates_end": 2 * rows + 2},
        "_SiTracks_trackStates": {theirs: states(track[ours]) for theirs, ours in HELIX.items()}
        | {"location": np.tile([2, 1], count), "covMatrix.values": states(covariance)},
    }
    return {
        f"{name}.{member}": values for name, group in collections.items() for member, values in group.items()
    }


@pytest.fixture(scope="module")
def converted():
    pytest.importorskip("uproot", "5.7.8")  # Older ones write lists of fixed-size arrays wrongly.
    events = [event_as_edm4hep(event) for event in ak.Array(branches(slice(12))).tolist()]
    return {
        name: ak.unflatten(
            np.concatenate([event[name] for event in events]), [len(event[name]) for event in events]
        )
        for name in events[0]
    }


def test_links_lead_from_jets_to_particles_to_tracks_to_the_state_at_the_ip(converted, tmp_path):
    original = read(write(tmp_path / "ntuple.root", branches(slice(12))))
    events = read(write(tmp_path / "edm4hep.root", converted), jets="Durham")
    charged = original.tracks.charge != 0
    for name in ("jet", "charge", "helix", "covariance", "lepton"):
        np.testing.assert_array_equal(getattr(events.tracks, name), getattr(original.tracks, name)[charged])
    assert set(events.field) == {3.5}
    assert events.jets.flavour is None


def test_curvatures_per_metre_are_refused_until_the_unit_is_stated(converted, tmp_path):
    name = "_SiTracks_trackStates.omega"
    path = write(tmp_path / "edm4hep.root", converted | {name: converted[name] * 1000})
    with pytest.raises(InputError, match=r"above 12 T.*'Track_omega: \{unit: 1/m\}'"):
        read(path, jets="Durham")
    (tmp_path / "map.yaml").write_text("Track_omega: {unit: 1/m}")
    events = read(path, tmp_path / "map.yaml", jets="Durham")
    assert set(events.field) == {3.5}
    assert np.abs(events.tracks.helix[:, 2]).max() < 0.02


def test_an_unusual_jet_collection_is_asked_for_by_listing_those_present(converted, tmp_path):
    with pytest.raises(InputError, match=r"--set input.jets=NAME, out of .*Durham"):
        read(write(tmp_path / "edm4hep.root", converted))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("_PandoraPFOs_tracks.index", ak.sort, "tracks of PandoraPFOs are not all in SiTracks"),
        ("_Durham_particles.index", lambda index: index + 5, "--set input.particles"),
        ("SiTracks.trackStates_end", lambda end: end + 9, "points past the end"),
    ],
)
def test_links_that_lead_elsewhere_are_refused(name, change, message, converted, tmp_path):
    path = write(tmp_path / "edm4hep.root", converted | {name: change(converted[name])})
    with pytest.raises(InputError, match=message):
        read(path, jets="Durham")


@pytest.mark.parametrize(
    ("name", "particles", "n_tracks"),
    [
        ("fcc_2021", "ReconstructedParticles", 3305),
        ("ww", "ReconstructedParticles", 287),
        ("cld_full_sim", "PandoraPFOs", 17),
    ],
)
def test_real_files_give_each_charged_particle_its_own_track(name, particles, n_tracks, reference_data):
    path = reference_data / f"jets/edm4hep_{name}.root"
    events = read(path)
    with uproot.open(path) as file:
        charge, *momentum = (
            ak.to_numpy(ak.flatten(file["events"][f"{particles}.{member}"].array()))
            for member in ("charge", "momentum.x", "momentum.y", "momentum.z")
        )
    assert (len(events.tracks), set(events.field)) == (n_tracks, {2.0})
    expected = np.column_stack(momentum)[charge != 0]
    errors = np.linalg.norm(momenta(events.tracks.helix, 2.0) - expected, axis=1) / np.linalg.norm(
        expected, axis=1
    )
    assert np.quantile(errors, 0.9) < 0.02


def test_the_two_jets_that_cld_tagged_as_b_are_labelled_b(reference_data):
    assert read(reference_data / "jets/edm4hep_cld_full_sim.root").jets.flavour.tolist() == [5, 5]


def test_chunks_of_a_real_file_add_up_to_the_whole(reference_data):
    path = reference_data / "jets/edm4hep_fcc_2021.root"
    whole, parts = read(path), [read_events(chunk) for chunk in find_chunks(path, TREES, entries=17)]
    np.testing.assert_array_equal(np.concatenate([part.tracks.jet for part in parts]), whole.tracks.jet)
    np.testing.assert_array_equal(np.concatenate([part.jets.flavour for part in parts]), whole.jets.flavour)


def test_a_stored_field_that_the_momenta_contradict_is_refused(converted, tmp_path):
    path = write(tmp_path / "edm4hep.root", converted | {"magFieldBz": np.full(12, 3.0)})
    with pytest.raises(InputError, match=r"is 3 T, but .* imply 3.5 T"):
        read(path, jets="Durham")
    assert set(read(path, jets="Durham", field=3.5).field) == {3.5}
