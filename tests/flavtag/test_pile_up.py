from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import uproot
from scipy.stats import mannwhitneyu

from flavtag import ChainSettings, Tagger, reconstruct
from flavtag.layout import from_awkward, to_awkward
from flavtag.results import Use
from hltml.flavour.models import load_tagger
from nn_core import InputError
from support.jets import branches, read, write
from support.toy_jets import collisions, event_of


def smeared(particles):
    return event_of(particles, np.random.default_rng(0))


@pytest.mark.parametrize("beam", [(0, 0), (-0.6, 1.1)])
def test_other_collisions_are_left_out_and_the_decay_is_kept(beam):
    hard, soft = collisions(beam)
    found = reconstruct(smeared(hard + soft))
    np.testing.assert_allclose(found.primary.position, [[*beam, 10]], atol=0.01)
    assert (found.use & Use.PILE_UP != 0).tolist() == [False] * len(hard) + [True] * len(soft)
    assert found.vertex[:4].tolist() == [1] * 4


@pytest.mark.parametrize("model", ["demo", "demo-lcfi"])
def test_pile_up_leaves_the_tags_as_they_were(model):
    (hard, soft), tagger = collisions(), load_tagger(model)
    np.testing.assert_allclose(
        tagger.run(smeared(hard + soft)).tags, tagger.run(smeared(hard)).tags, atol=1e-3
    )


def test_events_of_one_collision_have_no_pile_up():
    assert not (reconstruct(from_awkward(ak.Array(branches()))).use & Use.PILE_UP).any()


def as_file(path, events, copies=1, **more):
    array = ak.concatenate([to_awkward(events)] * copies)
    return write(path, {name: array[name] for name in array.fields} | more)


def test_a_stored_primary_vertex_chooses_the_collision(tmp_path):
    hard, soft = collisions()
    path = as_file(tmp_path / "jets.root", smeared(hard + soft), 2, PV_z=np.array([25.05, np.nan]))
    np.testing.assert_allclose(reconstruct(read(path)).primary.position[:, 2], [25, 10], atol=0.01)


def test_a_stored_beam_spot_constrains_the_primary_vertex(tmp_path):
    events = replace(smeared(collisions((0.5, 0))[0]), beam_spot=np.array([[0.5, 0, 1e-4, 2e-4]]))
    primary = reconstruct(read(as_file(tmp_path / "jets.root", events))).primary
    np.testing.assert_allclose(np.sqrt(primary.covariance[0].diagonal()[:2]), [1e-4, 2e-4], rtol=0.02)
    np.testing.assert_allclose(primary.position[0, :2], [0.5, 0], atol=2e-4)


def with_beam_spot(centre, size):
    return ChainSettings.model_validate({"beam_spot": {"centre": centre, "size": size}})


def test_the_beam_spot_of_the_settings_serves_events_without_their_own():
    events = smeared(collisions((0.5, 0))[0])
    settings = with_beam_spot((0.5, 0, 10), (1e-4, 0, 2e-4))
    primary = reconstruct(events, settings).primary
    np.testing.assert_allclose(np.sqrt(primary.covariance[0].diagonal()), [1e-4, 0, 2e-4], atol=2e-5)
    np.testing.assert_allclose(primary.position[0], [0.5, 0, 10], atol=2e-4)
    own = replace(events, beam_spot=np.array([[0.5, 0, 1e-3, 1e-3]]))
    assert (reconstruct(own, settings).primary.position == reconstruct(own).primary.position).all()


def test_without_prompt_tracks_the_beam_spot_is_the_primary_vertex():
    found = reconstruct(smeared(collisions()[0][:4]), with_beam_spot((0, 0, 10), (0.001, 0.001, 0.01)))
    np.testing.assert_allclose(found.primary.position[0], [0, 0, 10], atol=1e-6)
    assert found.vertex.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("centre", "size"),
    [((0.02, 0, 0), (0, 0, 1)), ((0, 1, 0), (0, 0, 1)), ((0, 0, 0), (0, 0, 0)), ((0, 0, 50), (0, 0, 0))],
)
def test_a_beam_spot_that_the_tracks_miss_is_refused(centre, size):
    events = from_awkward(ak.Array(branches(slice(100))))
    reconstruct(events, with_beam_spot((0, 0, 0), (0.001, 0, 0.3)))
    with pytest.raises(InputError, match=r"chain\.beam_spot"):
        reconstruct(events, with_beam_spot(centre, size))


@pytest.mark.parametrize(
    ("stored", "named"),
    [
        ({"primary_z": np.array([1.0])}, "PV_z"),
        ({"beam_spot": np.array([[0.05, 0, 1e-3, 1e-3]])}, "BeamSpot_x"),
    ],
)
def test_a_primary_vertex_or_beam_spot_in_cm_is_refused(stored, named):
    hard, soft = collisions((0.5, 0))
    events = ak.concatenate([to_awkward(replace(smeared(hard + soft), **stored))] * 10)
    with pytest.raises(InputError, match=f"{named}.* must be in mm"):
        reconstruct(from_awkward(events))


def test_top_pairs_at_pile_up_50(reference_data):
    path = reference_data / "faults/delphes_ttbar_pileup50.root"
    events = read(path)
    with uproot.open(path) as file:
        true_z, quark = (file["Delphes"][name].array() for name in ("Vertex.Z", "Jet.Flavor"))
    tagged = Tagger.load(reference_data / "lcfi/ILD_00").run(events)
    assert np.sum(np.abs(tagged.reconstruction.primary.position[:, 2] - true_z[:, 0]) < 0.05) >= 11
    quark, central = ak.flatten(quark).to_numpy(), np.abs(events.jets.cos_theta) < 0.866
    b, light = (tagged.tags[central & chosen, 0] for chosen in (quark == 5, ~np.isin(quark, (4, 5))))
    assert mannwhitneyu(b, light).statistic / len(b) / len(light) > 0.85
    assert np.mean(load_tagger("demo").run(events).tags[central & ~np.isin(quark, (4, 5)), 0] > 0.5) < 0.03
