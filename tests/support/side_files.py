"""Small foreign models that name their variables, and the preprocessing of each, written out in NumPy."""

import json

import awkward as ak
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

CLASSES = ["label_b", "label_c", "label_g"]
PARTICLE = ["pfcand_pt_log", "pfcand_deta", "pfcand_dphi"]
VERTEX = ["sv_mass", "sv_dxy"]

# Its mean over all slots makes the score depend on how far a jet is padded, and with what.
TAGGER = """
tagger (float[N,2,{n}] pf_points, float[N,3,{n}] pf_features, float[N,1,{n}] pf_mask,
    float[N,2,{s}] sv_features) => (float[N,3] output)
    <float one = {{1}}, float two = {{2}}, float far = {{1000}}, int64[1] k = {{3}}, int64[1] first = {{0}},
     int64[1] second = {{1}}, int64[1] third = {{2}}> {{
  empty = Sub(one, pf_mask)
  shift = Mul(empty, far)
  points = Add(pf_points, shift)
  rows = Transpose<perm = [0, 2, 1]>(points)
  products = MatMul(rows, points)
  twice = Mul(products, two)
  squares = Mul(points, points)
  norms = ReduceSum(squares, second)
  column = Transpose<perm = [0, 2, 1]>(norms)
  half = Sub(twice, norms)
  closeness = Sub(half, column)
  best, neighbours = TopK(closeness, k)
  pt = Slice(pf_features, first, second, second)
  pairs = Shape(closeness)
  everyones = Expand(pt, pairs)
  theirs = GatherElements<axis = 2>(everyones, neighbours)
  edges = Transpose<perm = [0, 2, 1]>(theirs)
  real = Mul(edges, pf_mask)
  particles = Concat<axis = 1>(real, pf_features)
  a = ReduceMean<axes = [2], keepdims = 0>(particles)
  b = ReduceMean<axes = [2], keepdims = 0>(sv_features)
  pooled = Concat<axis = 1>(a, b)
  logits = MatMul(pooled, w)
  output = Softmax(logits)
}}"""

SALT = """
salt (float[1,2] jet_features, float[n_tracks,3] track_features) => (float pb, int8[n_tracks] origin)
    <int64[1] first = {0}> {
  hidden = MatMul(track_features, w)
  place = ArgMax<axis = 1, keepdims = 0>(hidden)
  origin = Cast<to = 3>(place)
  bent = Tanh(hidden)
  tracks = ReduceSum<keepdims = 0>(bent)
  jet = ReduceSum<keepdims = 0>(jet_features)
  logit = Sub(tracks, jet)
  pb = Sigmoid(logit)
}"""


def save(path, graph, metadata=None, **shapes):
    """From ONNX's text form, with random weights of these shapes."""
    proto, rng = (
        parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph),
        np.random.default_rng(1),
    )
    for name, shape in shapes.items():
        proto.graph.initializer.append(numpy_helper.from_array(rng.normal(size=shape).astype("f4"), name))
    helper.set_model_props(proto, metadata or {})
    onnx.save(proto, path)
    return path


def side_file(particles, vertices):
    """Each argument holds the keys that give a length."""

    def group(names, lengths, scaled=True):
        infos = {
            name: {
                "median": 0.3 * (i + 1) * scaled, "norm_factor": 1 + 0.7 * scaled,
                "replace_inf_value": i + 0.5,
                "lower_bound": -2 if scaled else -1e32, "upper_bound": 1.5 if scaled else 1e32,
                **({"pad": -0.25} if scaled and i else {}),
            }
            for i, name in enumerate(names)
        }  # fmt: skip
        return {"var_names": names, "var_infos": infos, **lengths}

    groups = {
        "pf_points": group(PARTICLE[1:], particles, scaled=False),
        "pf_features": group(PARTICLE, particles),
        "pf_mask": group(["pfcand_mask"], particles, scaled=False),
        "sv_features": group(VERTEX, vertices),
    }
    return {"output_names": CLASSES, "input_names": list(groups), **groups}


RANGES = side_file({"min_length": 4, "max_length": 9}, {"min_length": 1, "max_length": 3})
FIXED = side_file({"var_length": 8}, {"var_length": 2})


def tagger(folder, side=RANGES, name="tagger.preprocess.json", n="n_pf", s="n_sv"):
    if side:
        (folder / name).write_text(json.dumps(side))
    return save(folder / "tagger.onnx", TAGGER.format(n=n, s=s), w=(8, 3))


def salt(folder):
    def node(name, variables):
        return {"name": name, "variables": [{"name": v, "offset": 0.0, "scale": 1.0} for v in variables]}

    config = {
        "inputs": [node("jet_var", ["pt", "eta"])],
        "input_sequences": [node("tracks_r22default_sd0sort", ["d0", "z0", "dphi"])],
        "onnx_model_version": "v1",
    }
    return save(folder / "salt.onnx", SALT, {"gnn_config": json.dumps(config)}, w=(3, 4))


def lists(names, counts, seed=0):
    rng = np.random.default_rng(seed)
    return {name: ak.unflatten(rng.normal(size=sum(counts)).astype("f4"), counts) for name in names}


def jets():
    """Below the least length, between the two and beyond the greatest."""
    return lists(PARTICLE, [3, 4, 7, 9, 14]) | lists(VERTEX, [0, 1, 5, 2, 3], seed=1)


def preprocessed(side, data, jet):
    """The tensors that CMSSW makes for one jet. A variable that is not given is 1 for each particle."""
    feed, count = {}, 0
    for name in side["input_names"]:
        group, rows = side[name], []
        least, most = (group.get(key, group.get("var_length")) for key in ("min_length", "max_length"))
        for variable in group["var_names"]:
            info = {key: np.float32(value) for key, value in group["var_infos"][variable].items()}
            x = np.array(ak.to_list(data[variable][jet]) if variable in data else [1] * count, np.float32)
            x, count = np.where(np.abs(x) < 1e32, x, info["replace_inf_value"])[:most], len(x)
            x = np.clip((x - info["median"]) * info["norm_factor"], info["lower_bound"], info["upper_bound"])
            rows.append([*x, *[info.get("pad", 0)] * (least - len(x))])
        feed[name] = np.array([rows], np.float32)
    return feed


def expected(path, side, data):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    count = len(next(iter(data.values())))
    return np.vstack([session.run(None, preprocessed(side, data, jet))[0] for jet in range(count)])
