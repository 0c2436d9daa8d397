"""Stand-ins for Athena's tau tools and CMSSW's jet tag producer, which load and call a model as those do."""

import json

import awkward as ak
import numpy as np
import onnxruntime
import uproot

# What Athena's ONNX tool computes under each name, for those that our ntuples have. It throws for any other.
_OF_THE_TAU = """pt eta ptJetSeed centFrac etOverPtLeadTrk innerTrkAvgDist absipSigLeadTrk SumPtTrkFrac
    EMPOverTrkSysP ptRatioEflowApprox mEflowApprox dRmax trFlightPathSig massTrkSys"""
_OF_A_TRACK = "dEta dPhi nIBLHitsAndExp nPixelHitsPlusDeadSensors nSCTHitsPlusDeadSensors"
_TRACKS = {"trackPt": "pt", "d0TJVA": "d0", "z0sinthetaTJVA": "z0sinThetaTJVA"}
_TRACKS |= {name: name for name in _OF_A_TRACK.split()}
_CLUSTERS = {name: name for name in ("et", "dEta", "dPhi", "SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA")}


def _of_prongs(properties, pattern, prongs):
    """The property for so many prongs; that for three serves two, if they have none of their own."""
    return properties.get(pattern.format(min(prongs, 3)), properties[pattern.format(3)])


def tau_gnn_evaluator(folder, properties, taus):
    """The score of each tau, which is a dict with lists of tracks and clusters."""
    sessions, scores = {}, []
    for tau in taus:
        path = folder / _of_prongs(properties, "NetworkFile{}P", int(tau["nTracks"]))
        session = sessions[path] = sessions.get(path) or onnxruntime.InferenceSession(path)
        config = json.loads(session.get_modelmeta().custom_metadata_map["gnn_config"])
        assert config["onnx_model_version"] == "v1"
        assert len({output.name.split("_")[0] for output in session.get_outputs()}) == 1
        names = {
            node["name"]: [variable["name"] for variable in node["variables"]]
            for node in config["inputs"] + config["input_sequences"]
        }
        assert set(names["tau_vars"]) <= set(_OF_THE_TAU.split())
        feeds = {"tau_vars": np.float32([[tau[name] for name in names["tau_vars"]]])}
        for layer, field, order, known, most in (
            ("track_vars", "tracks", "pt", _TRACKS, "MaxTracks"),
            ("cluster_vars", "clusters", "et", _CLUSTERS, "MaxClusters"),
        ):
            leading = sorted(tau[field], key=lambda one: -one[order])[: properties[most]]
            rows = [[one[known[name]] for name in names[layer]] for one in leading]
            feeds[layer] = np.float32(rows).reshape(-1, len(names[layer]))
        of_tau, of_jet = session.run([properties["NodeNameTau"], properties["NodeNameJet"]], feeds)
        assert of_tau.shape == of_jet.shape == () and properties["OutputDiscriminant"] == 1
        scores.append(float(of_tau))
    return np.array(scores)


def tau_wp_decorator(folder, properties, taus, scores):
    """The flat score of each tau, and whether it passes each working point."""
    tables, flat, passes = {}, [], []
    for tau, score in zip(taus, scores, strict=True):
        path = folder / _of_prongs(properties, "flatteningFile{}Prong", int(tau["nTracks"]))
        if path not in tables:
            with uproot.open(path) as file:
                histograms = [file[f"h2_{percent:02d}"] for percent in range(100)]
                centres = [axis.centers() for axis in histograms[0].axes]
                tables[path] = np.array([histogram.values() for histogram in histograms]), centres
        cuts, centres = tables[path]
        shares = (
            [np.interp(tau[name], points, peak) for peak in np.eye(len(points))]
            for name, points in zip(("pt", "mu"), centres, strict=True)
        )
        own = np.einsum("eij,i,j->e", cuts, *shares)
        flat.append(1 - np.interp(score, [-1.01, *own[::-1], 1.01], [1, *np.arange(100)[::-1] / 100, 0]))
        passes.append(
            flat[-1] > 1 - np.array(_of_prongs(properties, "DecorWPCutEffs{}P", int(tau["nTracks"])))
        )
    return np.array(flat), np.array(passes)


def jet_tags_producer(model, preprocess_json, jets):
    """The outputs for each jet, which is a dict of lists: a TagInfo's features, by name alone."""
    side, session, results = json.loads(preprocess_json), onnxruntime.InferenceSession(model), []
    for features in jets:
        feeds = {}
        for name in side["input_names"]:
            group, rows = side[name], []
            least, most = (group.get("var_length") or group[key] for key in ("min_length", "max_length"))
            for variable in group["var_names"]:
                info, values = group["var_infos"][variable], np.float32(ak.to_list(features[variable]))[:most]
                values = np.where(np.abs(values) <= 1e32, values, info["replace_inf_value"])
                values = (values - info["median"]) * info["norm_factor"]
                values = values.clip(info["lower_bound"], info["upper_bound"])
                rows.append([*values, *[info["pad"]] * (least - len(values))])
            feeds[name] = np.float32([rows])
        results.append(session.run(None, feeds)[0].ravel())
        assert len(results[-1]) == len(side["flav_names"]) and all(map(str.isalnum, side["flav_names"]))
    return np.array(results)
