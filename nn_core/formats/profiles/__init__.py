"""ONNX files with the signatures that the experiments' frameworks expect.

A profile wraps the batched graph in a few reshaping nodes, so `nn_core.load` reads such a file too.
"""

from collections import Counter
from itertools import count

from onnx import GraphProto, ModelProto, helper

from nn_core.errors import InputError, LoadError
from nn_core.formats.profiles.athena import Athena
from nn_core.formats.profiles.cmssw import Cmssw
from nn_core.formats.profiles.profile import INNER, Deployed, Profile
from nn_core.formats.source import PathLike
from nn_core.onnx.runtime import OnnxRuntime
from nn_core.onnx.seal import properties, seal
from nn_core.onnx.write import to_onnx
from nn_core.ops.scope import Scope, Tensors
from nn_core.runtime.model import Model

__all__ = ["Athena", "Cmssw", "Deployed", "Profile", "deployed", "to_profile"]

KEY = "hltml.profile"
_PROFILES: dict[str, type[Athena | Cmssw]] = {"athena": Athena, "cmssw": Cmssw}


def to_profile(profile: Athena | Cmssw) -> ModelProto:
    """The file of a model in a profile."""
    proto = to_onnx(profile.model)
    graph, anchor = proto.graph, next(iter(profile.model.inputs.values()))
    # The wrapper's tensors are numbered from beyond any of the graph's own.
    tensors = Tensors({}, numbers=count(10**9))
    before, after = Scope(tensors, anchor), Scope(tensors, anchor)
    inputs, outputs = profile.inputs(before), profile.outputs(after)
    names = [tensor.name for tensor in (*inputs, *outputs)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"in the {profile.key} profile, two tensors would be called {repeated[0]!r}")
    _rename(graph, {tensor.name: INNER + tensor.name for tensor in (*graph.input, *graph.output)})
    nodes = [*before.nodes, *graph.node, *after.nodes]
    initializers = [*graph.initializer, *before.constants.values(), *after.constants.values()]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, outputs, initializers))
    helper.set_model_props(proto, properties(proto) | profile.metadata() | {KEY: profile.key})
    return seal(proto)


def _rename(graph: GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
        for attribute in node.attribute if node.op_type == "If" else ():
            _rename(attribute.g, names)


def deployed(model: Model | PathLike) -> Deployed | OnnxRuntime:
    """onnxruntime on a model's batched form, or on one of our ONNX files as it is, in any profile."""
    try:
        runtime = OnnxRuntime(model)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise LoadError(f"{model}: onnxruntime cannot load it: {error}") from None
    key = runtime.session.get_modelmeta().custom_metadata_map.get(KEY)
    if key is None:
        return runtime
    if key not in _PROFILES:
        raise LoadError(f"{model}: its profile {key!r} is too new for this hltml")
    ranks = {tensor.name: len(tensor.shape) for tensor in runtime.session.get_inputs()}
    return Deployed(_PROFILES[key](runtime.model), runtime.session, ranks)
