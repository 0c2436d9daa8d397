"""The bundled tau samples, and the forms in which people have such files."""

from dataclasses import replace
from functools import cache

import awkward as ak
import numpy as np
import uproot

import nn_core
from samples.bundled import bundled
from tauid import Identifier
from tauid.card import Card
from tauid.graph import Parts

SIGNAL, BACKGROUND, MODEL = map(bundled, ("tau_signal.root", "tau_background.root", "tau_model.onnx"))
FIELDS = ["score", "flat_score", "identifier", "pass_very_loose", "pass_loose", "pass_medium", "pass_tight"]
FIELDS.append("far_out")


@cache
def demo():
    return Identifier.load(MODEL)


@cache
def _branches(path):
    with uproot.open(path) as file:
        tree = file["tree"]
        return tree.arrays([name for name in tree.keys() if name.startswith("Tau")], how=dict)  # noqa: SIM118


def mixed(n=150):
    """Branches by name of n signal and n background candidates."""
    signal, background = _branches(SIGNAL), _branches(BACKGROUND)
    return {
        name: ak.concatenate([signal[name][:n], background[name][:n]])
        for name in background
        if name in signal
    }


def nested(branches):
    """Records with ``tracks`` and ``clusters``."""

    def group(prefix):
        return {name.removeprefix(prefix): x for name, x in branches.items() if name.startswith(prefix)}

    parts = {"tracks": ak.zip(group("TauTracks.")), "clusters": ak.zip(group("TauClusters."))}
    return ak.zip(group("TauJets.") | parts, depth_limit=1)


def scored(branches, identifier=None):
    """The results by name, as NumPy arrays."""
    result = (identifier or demo())(ak.zip(branches, depth_limit=1))
    return {name: ak.to_numpy(result[name]) for name in FIELDS}


def replaced(array, candidate, value):
    """A copy with one candidate's value, or that of its first constituent, changed."""
    values = array.tolist()
    values[candidate] = [value, *values[candidate][1:]] if array.ndim > 1 else value
    return ak.values_astype(ak.Array(values), np.float32)


def write(path, branches, tree="tree", rntuple=False):
    with uproot.recreate(path) as file:
        if rntuple:
            file.mkrntuple(tree, branches)
        else:
            file.mktree(tree, {name: ak.Array(x).type.content for name, x in branches.items()})
            if len(next(iter(branches.values()))):
                file[tree].extend(branches)
    return path


def assert_same(found, expected):
    for name in FIELDS:
        np.testing.assert_array_equal(np.asarray(found[name]), np.asarray(expected[name]), err_msg=name)


def without_network(prongs, folder):
    """The file of the bundled identifier, as if one class had had too little data for a network."""
    model = demo().model
    parts, card = Parts.of(model), Card.of(model)
    parts = replace(parts, networks={p: network for p, network in parts.networks.items() if p != prongs})
    metadata = card.model_copy(update={"networks": list(parts.networks)}).metadata()
    nn_core.save(nn_core.Model(parts.outputs(card.efficiencies), metadata), folder / "partial.onnx")
    return folder / "partial.onnx"
