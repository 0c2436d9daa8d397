"""A coffea analysis that runs a weaver tagger, such as ParticleNet, without onnxruntime.

    python examples/coffea_foreign.py MODEL.onnx pfnano.root

The model's preprocess.json lies beside it, so the scaling, clipping, padding and masks that one writes for
onnxruntime fall away. This model takes the three variables below; `hltml model info` lists those of yours.
"""

import sys

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoEventsFactory, PFNanoAODSchema

import nn_core


def variables(jets: ak.Array) -> dict[str, ak.Array]:
    """For each jet, a list over its particles, by falling pT. The names are those of preprocess.json."""
    particles = jets.constituents.pf
    particles = particles[ak.argsort(particles.pt, ascending=False)]
    return {
        "pfcand_deta": particles.eta - jets.eta,
        "pfcand_dphi": (particles.phi - jets.phi + np.pi) % (2 * np.pi) - np.pi,
        "pfcand_pt_log": np.log(particles.pt),
    }


def tagged(events: ak.Array, path: str) -> ak.Array:
    """The jets, with one more field."""
    model = nn_core.load(path)  # It pickles, so it may be an attribute of a processor.
    scores = model(variables(ak.flatten(events.Jet)))
    return ak.with_field(events.Jet, ak.unflatten(scores["label_b"], ak.num(events.Jet)), "prob_b")


def read(file: str) -> ak.Array:
    return NanoEventsFactory.from_root({file: "Events"}, schemaclass=PFNanoAODSchema, mode="eager").events()


if __name__ == "__main__":
    print(tagged(read(sys.argv[2]), sys.argv[1]).prob_b)
