"""Athena's side is played here by NumPy, from the definitions of its input variables."""

import json
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

import nn_core
from nn_core import InputError, LoadError, Model, ops
from nn_core.formats import lwtnn
from support import graphs, taus
from tauid import Identifier
from tauid.athena import Pieces
from tauid.card import Card
from tauid.flattening import flat_levels
from tauid.graph import Parts
from tauid.lwtnn import Assembly, export
from tauid.settings import WorkingPoints

TRACK_NAMES = [
    "pt_log", "pt_jetseed_log", "d0_abs_log", "z0sinThetaTJVA_abs_log", "dEta", "dPhi",
    "nIBLHitsAndExp", "nPixelHitsPlusDeadSensors", "nSCTHitsPlusDeadSensors",
]  # fmt: skip
CLUSTER_NAMES = ["et_log", "pt_jetseed_log", "dEta", "dPhi", "SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA"]


def as_athena_computes(branches):
    tau = taus.nested({name: ak.values_astype(x, np.float64) for name, x in branches.items()})
    track = tau.tracks[ak.argsort(tau.tracks.pt, ascending=False)][:, :10]
    cluster = tau.clusters[ak.argsort(tau.clusters.et, ascending=False)][:, :6]
    floors = {
        "etOverPtLeadTrk": 0.1,
        "trFlightPathSig": 0.01,
        "massTrkSys": 140,
        "EMPOverTrkSysP": 1e-3,
        "mEflowApprox": 140,
    }
    scalar = {
        "centFrac": np.minimum(tau.centFrac, 1),
        "absipSigLeadTrk": np.minimum(abs(tau.absipSigLeadTrk), 30),
        "ptRatioEflowApprox": np.minimum(tau.ptRatioEflowApprox, 4),
        "pt": np.log10(np.minimum(tau.pt / 1000, 100)),
        "pt_tau_log": np.log10(tau.pt / 1000),
        "ptJetSeed_log": np.log10(tau.ptJetSeed),
        **{name: tau[name] for name in ("SumPtTrkFrac", "dRmax", "innerTrkAvgDist")},
        **{name: np.log10(np.maximum(tau[name], floor)) for name, floor in floors.items()},
    }
    tracks = {
        "pt_log": np.log10(track.pt),
        "pt_tau_log": np.log10(tau.pt) + 0 * track.pt,
        "d0TJVA": track.d0,
        "d0SigTJVA": track.d0 * 3,
        "z0sinthetaTJVA": track.z0sinThetaTJVA,
        "pt_jetseed_log": np.log10(tau.ptJetSeed) + 0 * track.pt,
        **{f"{name}_abs_log": np.log10(abs(track[name]) + 1e-6) for name in ("d0", "z0sinThetaTJVA")},
        **{name: track[name] for name in TRACK_NAMES[4:]},
    }
    clusters = {
        "et_log": np.log10(cluster.et),
        "pt_jetseed_log": np.log10(tau.ptJetSeed) + 0 * cluster.et,
        "dEta": cluster.dEta,
        "dPhi": cluster.dPhi,
        **{name: np.log10(cluster[name] + 0.1) for name in ("SECOND_R", "SECOND_LAMBDA")},
        "CENTER_LAMBDA": np.log10(cluster.CENTER_LAMBDA + 1e-6),
    }
    return {"scalar": scalar, "tracks": tracks, "clusters": clusters}


def athenas_scores(nets, branches):
    inputs, prongs = as_athena_computes(branches), np.minimum(ak.to_numpy(branches["TauJets.nTracks"]), 3)
    nothing = np.full(len(prongs), np.nan)
    scores = [
        nn_core.reference(nets[p], inputs)["rnnid_output"][:, 0] if p in nets else nothing
        for p in ("0p", "1p", "2p" if "2p" in nets else "3p", "3p")
    ]
    return np.choose(prongs.astype(int), scores)


@pytest.fixture(scope="module")
def texts():
    return {prongs: lwtnn.json_of(net) for prongs, net in export(taus.demo().model).items()}


@pytest.fixture(scope="module")
def nets(texts):
    return {prongs: lwtnn.from_json(text) for prongs, text in texts.items()}


def raw(nets):
    return Assembly.of(nets).identifier(None, flat_levels([]), WorkingPoints())


def test_the_files_have_athenas_names(texts):
    document = json.loads(texts["1p"])
    names = {
        g["name"]: [v["name"] for v in g["variables"]]
        for g in document["inputs"] + document["input_sequences"]
    }
    assert list(names) == ["scalar", "tracks", "clusters"]
    assert (names["tracks"], names["clusters"]) == (TRACK_NAMES, CLUSTER_NAMES)
    assert {"etOverPtLeadTrk", "mEflowApprox", "absipSigLeadTrk"} < set(names["scalar"])
    assert {name: output["labels"] for name, output in document["outputs"].items()} == {
        "rnnid_output": ["sig_prob"]
    }


def test_the_files_give_our_scores_on_athenas_inputs(nets):
    branches = taus.mixed()
    # Our networks clamp a negative centFrac, which noise can give, and Athena does not.
    branches["TauJets.centFrac"] = np.maximum(branches["TauJets.centFrac"], 0)
    ours = taus.scored(branches)
    by_network = ours["identifier"] == 1
    assert by_network.mean() > 0.9
    np.testing.assert_allclose(
        athenas_scores(nets, branches)[by_network], ours["score"][by_network], atol=1e-5
    )


def foreign_net(rng, scalars, tracks):
    """ATLAS's cell, on other variables in another order than ours."""
    inputs = [
        ops.Input(name, tuple(map(ops.Variable, variables)), name != "scalar")
        for name, variables in (("scalar", scalars), ("tracks", tracks), ("clusters", CLUSTER_NAMES[::-1]))
    ]
    x, *sequences = (
        ops.Transform(i, [ops.Column(c, offset=-1, scale=0.3) for c in range(i.width)]) for i in inputs
    )
    last = [
        ops.Pool(graphs.recurrent(rng, s, "lstm", 4, (ops.RELU, ops.HARD_SIGMOID)), "last") for s in sequences
    ]
    score = graphs.dense(rng, ops.Concat((x, *last)), 1, ops.SIGMOID)
    return lwtnn.from_json(lwtnn.json_of(Model({"rnnid_output": nn_core.Output(score, ("sig_prob",))})))


def test_assembled_nets_score_as_athena_would_and_a_class_without_one_is_unscored():
    rng, branches = np.random.default_rng(0), taus.mixed()
    branches["TauTracks.d0SigTJVA"] = branches["TauTracks.d0"] * 3
    nets = {
        "1p": foreign_net(rng, ["absipSigLeadTrk", "innerTrkAvgDist", "centFrac"], TRACK_NAMES[::-1]),
        "2p": foreign_net(rng, ["pt_tau_log", "ptJetSeed_log", "pt"], ["d0TJVA", "d0_abs_log", "pt_tau_log"]),
        "3p": foreign_net(rng, ["massTrkSys", "pt", "trFlightPathSig"], ["z0sinthetaTJVA", "d0SigTJVA"]),
    }
    found = taus.scored(branches, Identifier(raw(nets)))
    np.testing.assert_allclose(found["score"], athenas_scores(nets, branches), atol=1e-5)
    np.testing.assert_array_equal(found["identifier"], branches["TauJets.nTracks"] > 0)
    assert np.isnan(found["flat_score"]).all() and not found["pass_very_loose"].any()
    np.testing.assert_allclose(athenas_scores(export(raw(nets)), branches), found["score"], atol=1e-5)


def test_a_variable_that_athena_no_longer_computes_is_read_but_not_written():
    model = raw({"1p": foreign_net(np.random.default_rng(0), ["ptIntermediateAxis"], TRACK_NAMES)})
    with pytest.raises(InputError, match=r"cannot compute TauJets\.ptIntermediateAxis"):
        export(model)
    with pytest.raises(InputError, match=r"does not define TauJets\.ptIntermediateAxis"):
        Pieces.of(model).network("1p")


def test_assembled_nets_are_exported_as_they_came(texts, nets):
    assert {prongs: lwtnn.json_of(net) for prongs, net in export(raw(nets)).items()} == texts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"d0_abs_log"', '"eProbabilityHT"', "'eProbabilityHT' in tracks is not supported"),
        ('"clusters"', '"cells"', "Athena's are"),
        ('"sig_prob"', '"bkg_prob"', "a sigmoid with the one label 'sig_prob'"),
    ],
)
def test_a_net_that_is_not_in_athenas_style_is_refused(texts, old, new, message):
    with pytest.raises(LoadError, match=message):
        Assembly.of({"1p": lwtnn.from_json(texts["1p"].replace(old, new))})


def test_an_identifier_without_networks_is_not_exported():
    model = taus.demo().model
    parts, card = replace(Parts.of(model), networks={}), Card.of(model).model_copy(update={"networks": []})
    with pytest.raises(InputError, match="only BDTs"):
        export(Model(parts.outputs(card.efficiencies), card.metadata()))
