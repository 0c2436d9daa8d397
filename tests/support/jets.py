"""The bundled jets, and altered copies of them."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import awkward as ak
import numpy as np
import uproot

from flavtag import Neutrals, reconstruct
from flavtag.layout import from_awkward
from flavtag.settings import HadronResponse
from samples.bundled import bundled
from samples.io.branch_map import load_branch_map
from samples.io.reader import find_chunks
from samples.io.sources import naming
from samples.jets.reader import FIELDS, TREES, InputSettings, read_events

SGV, MARLIN = bundled("jets_sgv.root"), bundled("jets_marlin.root")
# The powers of a length in the helix and in the lower triangle of its covariance.
LENGTHS = {"d0": 1, "omega": -1, "z0": 1} | {
    f"cov{index}": power for index, power in enumerate((2, 1, 0, 0, -1, -2, 2, 1, 0, 2, 1, 0, -1, 1, 0))
}
# That of `measured_as`.
RESPONSE = HadronResponse(
    ionisation=(np.log(1000) + 0.1 * np.arange(-1, 7, 0.5)).tolist(),
    ionisation_spread=0.02,
    time_offset=0.5,
    time_resolution=0.03,
)


@cache
def _stored(path):
    with uproot.open(path) as file:
        return file["events"].arrays(filter_name=["event", "bField", "Jet_*", "Track_*"])


def branches(rows=slice(None), path=MARLIN):
    """Some events of a bundled sample, by branch name."""
    events = ak.to_packed(_stored(path)[rows])
    return {name: events[name] for name in events.fields}


def write(path, columns, tree="events"):
    with uproot.recreate(path, compression=None) as file:
        file.mktree(tree, {name: ak.Array(column).type.content for name, column in columns.items()})
        if len(next(iter(columns.values()))):
            file[tree].extend(columns)
    return path


def read(path, branch_map=None, **settings):
    """The events of a file, if they pass the chain's checks."""
    (chunk,) = find_chunks(path, TREES, load_branch_map(branch_map, FIELDS), entries=10**6)
    events = read_events(chunk, InputSettings(**settings))
    with naming(str(path)):
        reconstruct(events)
    return events


def with_neutrals(events):
    rng, count = np.random.default_rng(1), len(events.jets)
    momentum = 0.1 * events.jets.momentum[:, :3] + rng.normal(0, 0.3, (count, 3))
    jet = np.arange(count) - events.jets.offsets[events.jets.event]
    return replace(events, neutrals=Neutrals(events.jets.offsets, jet, momentum, jet == 0))


def measured_as(masses, events, rng=None):
    """With the ionisation and the times of particles of these masses: to 2% and 30 ps, if `rng` is given."""
    helix, count = events.tracks.helix, len(events.tracks)
    momentum = 2.99792458e-4 * 3.5 * np.hypot(1, helix[:, 4]) / np.abs(helix[:, 2])
    beta, noise = (
        momentum / np.hypot(momentum, masses),
        rng.normal(size=(2, count)) if rng else np.zeros((2, 1)),
    )
    ionisation = 1000 * (momentum / masses) ** 0.1 / beta**2 * (1 + 0.02 * noise[0])
    time = 0.5 + 2000 / 299.792458 / beta + 0.03 * noise[1]
    pairs = {"ionisation": (ionisation, np.zeros(count)), "flight": (time, np.full(count, 2000.0))}
    return replace(events, tracks=replace(events.tracks, **{k: np.column_stack(v) for k, v in pairs.items()}))


def faulty_events():
    """Simulated events, with neutral particles and the odd faults that real files have."""
    events = deepcopy(from_awkward(ak.Array(branches(slice(300)))))
    events = measured_as(0.13957, events)
    tracks = events.tracks
    tracks.ionisation[7:10], tracks.flight[8:11] = (
        [[np.nan, 1], [1e300, np.inf], [-999, -1]],
        [[np.inf, 1], [1, np.nan], [1e-300, 1e8]],
    )
    tracks.helix[5, 0], tracks.helix[50, 2], tracks.covariance[90], tracks.covariance[130, 9] = (
        np.nan,
        0,
        0,
        -1,
    )
    events.jets.momentum[20], events.jets.momentum[23], events.field[40] = np.nan, 0, np.nan
    return with_neutrals(events)
