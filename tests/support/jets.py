"""The bundled jets, and altered copies of them."""

from functools import cache

import awkward as ak
import uproot

from samples.bundled import bundled
from samples.io.branch_map import load_branch_map
from samples.io.reader import find_chunks
from samples.jets.reader import FIELDS, TREES, InputSettings, read_events

SGV, MARLIN = bundled("jets_sgv.root"), bundled("jets_marlin.root")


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
    (chunk,) = find_chunks(path, TREES, load_branch_map(branch_map, FIELDS), entries=10**6)
    return read_events(chunk, InputSettings(**settings))
