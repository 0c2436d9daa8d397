"""The experiments' own files, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import nn_core
from nn_core.agreement import worst_difference
from nn_core.checking.stored import stored_feeds
from nn_core.checking.ties import explained_by_ties
from nn_core.onnx.foreign_session import single_feeds
from support import graphs

TOLERANCE = 1e-4
MODELS = """
acts_exatrkx_gnn cms_deepdoublex cms_deeptau_core cms_deeptau_inner cms_deepvertex cms_ecal_dqm_ae
cms_hlt_deepjet cms_hlt_l2tau cms_hlt_photon_xgb cms_hlt_pnet_ak4 cms_hlt_pnet_ak8_2026 cms_l1_track_gbdt
cms_part_ak4 cms_ticl_cnn cms_ticl_supercls hls4ml_jet_mlp ilc_part_11cat sofie_higgs_mlp untrained_gn2
untrained_gn2_aux cms_higgs_in
""".split()  # noqa: SIM905


def loaded(reference_data, name):
    model = nn_core.load(reference_data / "onnx" / f"{name}.onnx")
    return model, stored_feeds(reference_data / "onnx" / f"{name}.inputs.npz", model.inputs)


@pytest.mark.parametrize("name", MODELS)
def test_the_scores_are_onnxruntimes_and_the_same_alone_and_in_a_batch(reference_data, name):
    model, calls = loaded(reference_data, name)
    runtime, worst, ties = nn_core.OnnxRuntime(model), 0, 0
    feeds = [feed for call in calls.values() for feed in single_feeds(model, call)][:64]
    for feed in feeds:
        ours, theirs = model(feed), runtime(feed)
        assert all(np.isfinite(values).all() for values in theirs.values())
        gap = max(worst_difference(ours[key].astype(float), theirs[key].astype(float)) for key in theirs)
        if gap > TOLERANCE:
            assert all(explained_by_ties(model, feed, side, TOLERANCE / 2) for side in (ours, theirs)), gap
        worst, ties = max(worst, gap * (gap <= TOLERANCE)), ties + (gap > TOLERANCE)
    print(f"{name}: {len(feeds)} objects, worst difference {worst:.0e}, {ties} near ties")
    assert ties <= 1
    if "batch" in calls:
        alone = [model(feed) for feed in single_feeds(model, calls["batch"])]
        joined = {key: np.concatenate([each[key] for each in alone]) for key in model.outputs}
        graphs.assert_same_bits(model(calls["batch"]), joined)


def test_only_the_vertex_index_of_gn2_is_left_out(reference_data, caplog):
    model, _ = loaded(reference_data, "untrained_gn2_aux")
    assert list(model.outputs) == ["GN2_pb", "GN2_pc", "GN2_pu", "GN2_ptau", "GN2_TrackOrigin"]
    assert "GN2_VertexIndex" in caplog.text
    with pytest.raises(nn_core.LoadError, match="not supported"):
        nn_core.load(reference_data / "onnx" / "untrained_gn2_aux.onnx", ["GN2_VertexIndex"])


@pytest.mark.parametrize("name", ["cms_hlt_pnet_ak4", "cms_hlt_pnet_ak8_2026", "ilc_part_11cat"])
@pytest.mark.parametrize("filling", ["copies", -999])
def test_padded_slots_may_hold_other_values_than_zeros(reference_data, name, filling):
    """weaver can pad with copies of the particles, and some ntuples pad with a sentinel."""
    model, calls = loaded(reference_data, name)
    runtime = nn_core.OnnxRuntime(model)
    for call in list(calls.values())[:3]:
        feed = {key: values.copy() for key, values in call.items()}
        for key, values in feed.items():
            live = call[f"{key.partition('_')[0]}_mask"][0, 0] != 0
            if "mask" not in key and live.any():
                copies = values[:, :, np.resize(np.flatnonzero(live), (~live).sum())]
                values[:, :, ~live] = copies if filling == "copies" or "vectors" in key else filling
        graphs.assert_close(model(feed), runtime(feed), TOLERANCE)


def test_the_acts_network_is_about_as_near_to_float64_as_onnxruntime_is(reference_data):
    model, calls = loaded(reference_data, "acts_exatrkx_gnn")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    plain, runtime = onnxruntime.InferenceSession(model.original, options), nn_core.OnnxRuntime(model)
    gaps = []
    for feed in calls.values():
        results = nn_core.reference(model, feed), model(feed), runtime(feed)
        exact, ours, theirs = (each["gnn_edge_score"] for each in results)
        pairs = (ours, exact), (theirs, exact), (plain.run(None, feed)[0], theirs)
        gaps.append([worst_difference(*pair) for pair in pairs])
    core, peer, unoptimised = np.max(gaps, axis=0)
    print(f"from float64: core {core:.0e}, onnxruntime {peer:.0e}, which moves by {unoptimised:.0e}")
    assert core < 3 * peer
