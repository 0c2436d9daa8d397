"""A compiled tau identifier as a column of ROOT's RDataFrame. It needs ROOT, and not hltml.

python examples/tau_rdataframe.py FOLDER_OF_THE_COMPILED_MODEL FILE.root
"""

import json
import sys

import ROOT

folder, file = sys.argv[1:]
ROOT.gInterpreter.AddIncludePath(folder)
ROOT.gInterpreter.Declare('#include "tau.hpp"')
ROOT.gSystem.Load(f"{folder}/libtau.so")
ROOT.EnableImplicitMT()
frame = ROOT.RDataFrame("tree", file)
ROOT.gInterpreter.Declare(f"std::vector<hltml::tau::Model> models({frame.GetNSlots()});")  # One a thread.

variables = {each["name"]: each["variables"] for each in json.loads(ROOT.tau_description())["inputs"]}


def branches(group: str, prefix: str) -> str:
    return ", ".join(f"{prefix}.{variable}" for variable in variables[group])


taus = (
    frame.Filter("abs(TauJets.eta) < 1.37f")
    .Define("scalar", f"hltml::row<hltml::tau::ScalarRow>({branches('scalar', 'TauJets')})")
    .Define("tracks", f"hltml::rows<hltml::tau::TracksRow>({branches('tracks', 'TauTracks')})")
    .Define("clusters", f"hltml::rows<hltml::tau::ClustersRow>({branches('clusters', 'TauClusters')})")
    .Define("id", "models[rdfslot_](scalar, tracks, clusters)")
)
central, medium = taus.Count(), taus.Filter("id.pass.medium == 1").Count()
print(f"{medium.GetValue()} of {central.GetValue()} central candidates pass the medium working point")
