"""What Athena needs of a tau identifier: networks, flattening histograms and its tools' settings."""

import io
import json
from collections.abc import Mapping

import uproot

from nn_core import Model
from nn_core.formats import lwtnn, profiles
from tauid import working_points
from tauid.athena import CLASS_OF, OUTPUTS, TENSORS, Flattening, Pieces
from tauid.card import Card
from tauid.layout import CLUSTERS, INPUT_NAMES, OUR_UNITS, SCALARS, TRACKS, Net
from tauid.lwtnn import LABEL, OUTPUT, export

Files = dict[str, bytes | str]
_LAYERS = {SCALARS: "InputLayerScalar", TRACKS: "InputLayerTracks", CLUSTERS: "InputLayerClusters"}
_PROBABILITY_OF_TAU = 1  # as the tool's OutputDiscriminant


def onnx_files(model: Model, stem: str, name: str) -> Files:
    """For TauGNNEvaluator. The files' names start with `stem`, and their outputs' with `name`."""
    pieces = Pieces.of(model)
    nets = {net: f"{stem}_{net}.onnx" for net in pieces.nets}
    files: Files = {
        path: profiles.to_profile(profiles.Athena(pieces.network(net), name)).SerializeToString()
        for net, path in nets.items()
    }
    tau, jet = (f"{name}_{output}" for output in OUTPUTS)
    outputs = {"NodeNameTau": tau, "NodeNameJet": jet, "OutputDiscriminant": _PROBABILITY_OF_TAU}
    evaluator = {"TauGNNEvaluator": _evaluator(pieces, nets, TENSORS) | outputs}
    return files | _beside(model, pieces, stem, evaluator, ["the BDT, and with it the fallback"])


def lwtnn_files(model: Model) -> Files:
    """For TauJetRNNEvaluator."""
    pieces = Pieces.of(model)
    nets = {net: f"rnnid_{net if '2p' in pieces.nets else CLASS_OF[net]}.json" for net in pieces.nets}
    files: Files = {nets[net]: lwtnn.json_of(network) for net, network in export(model).items()}
    outputs = {"OutputLayer": OUTPUT, "OutputNode": LABEL}
    evaluator = {"TauJetRNNEvaluator": _evaluator(pieces, nets, INPUT_NAMES) | outputs}
    left_out = ["the BDT, and with it the fallback", "the rule on impossible values"]
    return files | _beside(model, pieces, "rnnid", evaluator, left_out)


def _evaluator(pieces: Pieces, nets: Mapping[Net, str], layers: Mapping[str, str]) -> dict[str, object]:
    inputs = pieces.parts.inputs
    return {
        **{f"NetworkFile{net.upper()}": path for net, path in nets.items()},
        **{_LAYERS[group]: name for group, name in layers.items()},
        "MaxTracks": inputs[TRACKS].limit,
        "MaxClusters": inputs[CLUSTERS].limit,
    }


def _beside(
    model: Model, pieces: Pieces, stem: str, tools: Mapping[str, object], left_out: list[str]
) -> Files:
    """The flattening of each network, and a JSON file with the properties of each tool."""
    files: Files = {}
    decorator: dict[str, object] = {}
    for net in pieces.nets:
        if flattening := pieces.flattening(net):
            files[path := f"{stem}_flattening_{net}.root"] = _histograms(flattening)
            decorator[f"flatteningFile{net[0]}Prong"] = path
            decorator[f"DecorWPCutEffs{net.upper()}"] = Card.of(model).efficiencies[CLASS_OF[net]]
    if decorator:
        tools = {
            **tools,
            "TauWPDecorator": decorator | {"DefineWPs": True, "DecorWPNames": working_points.NAMES},
        }
    left_out = [*left_out, *(f"a {net} network" for net in ("0p", "1p", "3p") if net not in pieces.nets)]
    settings = {"units": OUR_UNITS, **tools, "left_out": left_out}
    return files | {f"{stem}_settings.json": json.dumps(settings, indent=1) + "\n"}


def _histograms(flattening: Flattening) -> bytes:
    with uproot.recreate(content := io.BytesIO()) as file:
        file.update(
            {
                f"h2_{percent:02d}": (cuts, flattening.pt, flattening.pileup)
                for percent, cuts in enumerate(flattening.cuts)
            }
        )
        return content.getvalue()
