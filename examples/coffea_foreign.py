"""A coffea analysis that runs CMS's HLT ParticleNet for AK4 jets without onnxruntime.

    python examples/coffea_foreign.py particle-net.onnx pfnano.root

The model's preprocess.json lies beside it, so the scaling, clipping, padding and masks that one writes for
onnxruntime fall away. `hltml model info` lists the variables of another model. PFNano lacks a few of these
and has offline particles, so the scores are not those of the trigger.
"""

import sys

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoEventsFactory, PFNanoAODSchema

import nn_core


def delta_phi(a: ak.Array, b: ak.Array) -> ak.Array:
    return (a - b + np.pi) % (2 * np.pi) - np.pi


def particle_variables(jets: ak.Array) -> dict[str, ak.Array]:
    """For each jet, a list over its particles, by falling pT."""
    links = jets.constituents[ak.argsort(jets.constituents.pf.pt, ascending=False)]
    pf = links.pf
    return {
        "pt_log": np.log(pf.pt),
        "energy_log": np.log(pf.energy),
        "deta": pf.eta - jets.eta,
        "dphi": delta_phi(pf.phi, jets.phi),
        "eta": pf.eta,
        "charge": pf.charge,
        "frompv": pf.pvAssocQuality,
        "nlostinnerhits": pf.lostInnerHits,
        "track_chi2": np.maximum(pf.trkChi2, 0),
        "track_qual": pf.trkQuality,
        "dz": ak.where(pf.dzErr > 0, pf.dz, 0),
        "dzsig": ak.where(pf.dzErr > 0, abs(pf.dz) / pf.dzErr, 0),
        "dxy": ak.where(pf.d0Err > 0, pf.d0, 0),
        "dxysig": ak.where(pf.d0Err > 0, abs(pf.d0) / pf.d0Err, 0),
        "etarel": links.btagEtaRel,
        "pperp_ratio": links.btagPtRatio,
        "ppara_ratio": links.btagPParRatio,
        "trackjet_d3d": links.btagSip3dVal,
        "trackjet_d3dsig": links.btagSip3dSig,
        "trackjet_dist": -links.btagJetDistVal,
        "trackjet_decayL": ak.zeros_like(pf.pt),
        "npixhits": 4 * abs(pf.charge),
        "nstriphits": 12 * abs(pf.charge),
    }


def vertex_variables(events: ak.Array) -> dict[str, ak.Array]:
    """The same over its secondary vertices."""
    number, sv = ak.unzip(ak.cartesian([ak.local_index(events.Jet.pt), events.JetSVs], nested=True))
    sv = ak.flatten(sv[sv.jetIdx == number])
    sv = sv[ak.argsort(sv.pt, ascending=False)]
    eta = ak.fill_none(sv.sv.eta, np.nan)
    return {name: sv[name] for name in ("mass", "dxy", "dxysig", "d3d", "d3dsig")} | {
        "pt_log": np.log(sv.pt),
        "deta": eta - ak.flatten(events.Jet.eta),
        "dphi": sv.phirel,
        "eta": eta,
        "ntrack": sv.ntracks,
        "chi2": sv.normchi2,
    }


def tagged(events: ak.Array, path: str) -> ak.Array:
    """The jets, with one more field."""
    variables = {f"jet_pfcand_{name}": x for name, x in particle_variables(ak.flatten(events.Jet)).items()}
    variables |= {f"jet_sv_{name}": x for name, x in vertex_variables(events).items()}

    model = nn_core.load(path)  # It pickles, so it may be an attribute of a processor.
    scores = model(variables)
    return ak.with_field(events.Jet, ak.unflatten(scores["label_b"], ak.num(events.Jet)), "prob_b")


def read(file: str) -> ak.Array:
    return NanoEventsFactory.from_root({file: "Events"}, schemaclass=PFNanoAODSchema, mode="eager").events()


if __name__ == "__main__":
    print(tagged(read(sys.argv[2]), sys.argv[1]).prob_b)
