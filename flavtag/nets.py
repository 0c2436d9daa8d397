"""LCFIVertex's nine nets as one graph: b, c and bc tags for one, two, and three or more vertices."""

from collections.abc import Callable
from pathlib import Path

from flavtag.inputs.variables import JET_QUANTITIES
from flavtag.results import INPUTS, TAGS
from nn_core import LoadError, Model, Output, ops

FLAVOURS, CATEGORIES = ("b", "c", "bc"), (1, 2, 3)
_ENERGY, _VERTICES = INPUTS.index("JetEnergy"), INPUTS.index("NumVertices")

# A slot is tanh(input / scale), where "/E" divides by the jet energy too; without a scale, the input itself.
_ONE_VERTEX = (
    ("D0Significance1", 100.0),
    ("D0Significance2", 100.0),
    ("Z0Significance1", 100.0),
    ("Z0Significance2", 100.0),
    ("JointProbRPhi", None),
    ("JointProbZ", None),
    ("Momentum1/E", 1 / 3),
    ("Momentum2/E", 1 / 3),
)
_MORE_VERTICES = (
    ("DecayLengthSignificance/E", 6.0),
    ("DecayLength", 10.0),
    ("PTCorrectedMass", 5.0),
    ("RawMomentum/E", 1.0),
    ("JointProbRPhi", None),
    ("JointProbZ", None),
    ("NumTracksInVertices", 10.0),
    ("SecondaryVertexProbability", None),
)


def net_name(flavour: str, category: int) -> str:
    """The stem of a net's file."""
    return f"{flavour}_net-{category}vtx"


def jet_input() -> ops.Input:
    """The model input ``jet``, whose columns are `results.INPUTS`."""
    return ops.Input("jet", tuple(ops.Variable(q.name, q.unit) for q in JET_QUANTITIES[: len(INPUTS)]))


def slots(jet: ops.Input, category: int) -> ops.Node:
    """The eight normalised inputs of the nets for this many vertices."""
    table = _ONE_VERTEX if category == 1 else _MORE_VERTICES
    relative = [name for name, _ in table if name.endswith("/E")]
    numerators = ops.Select(jet, tuple(INPUTS.index(name.removesuffix("/E")) for name in relative))
    ratios = ops.Arithmetic("divide", numerators, ops.Select(jet, (_ENERGY,)))
    place = [*INPUTS, *relative].index
    columns = (
        ops.Column(place(name), factor=1 / scale, function="tanh") if scale else ops.Column(place(name))
        for name, scale in table
    )
    return ops.Transform(ops.Concat((jet, ratios)), tuple(columns))


def blank_net(source: ops.Node, hidden: int) -> ops.Node:
    """A net of LCFIVertex's form, ready to be trained."""
    return ops.Dense.blank(ops.Dense.blank(source, hidden, ops.SIGMOID), 1, ops.SIGMOID)


def nine_nets(build: Callable[[str, int, ops.Node], ops.Node], jet: ops.Input | None = None) -> Model:
    """Route each jet to its three nets; ``build(flavour, category, slots)`` gives one net's output."""
    jet = jet or jet_input()
    branches = []
    for category in CATEGORIES:
        source = slots(jet, category)
        branches.append(ops.Concat(tuple(build(flavour, category, source) for flavour in FLAVOURS)))
    # No vertex at all gives -1, which has no branch: such a jet's tags are NaN.
    selector = ops.Transform(jet, (ops.Column(_VERTICES, high=3, offset=-1),))
    return Model({"tags": Output(ops.Route(selector, tuple(branches)), TAGS)})


def read_nets(folder: Path) -> Model:
    """The nine nets of a folder, as LCFIVertex's XML or, failing that, its plain text."""
    from nn_core.formats import lcfi

    files = {path.name.lower(): path for path in folder.iterdir()}

    def read(flavour: str, category: int, source: ops.Node) -> ops.Node:
        name = net_name(flavour, category)
        path = files.get(f"{name}.xml") or files.get(f"{name}.txt")
        if path is None:
            raise LoadError(
                f"{folder} has no {name}.xml or {name}.txt; a folder of nets needs all nine, "
                "{b,c,bc}_net-{1,2,3}vtx"
            )
        net = lcfi.attach(path, source)
        if net.width != 1:
            raise LoadError(f"{path} has {net.width} outputs; a flavour net has one")
        return net

    return nine_nets(read)


def nets(model: Model) -> dict[str, tuple[ops.Node, ops.Node]]:
    """By file stem, the slots and the output of each net in a model that `nine_nets` made."""
    route = model.outputs["tags"].node if "tags" in model.outputs else None
    if not isinstance(route, ops.Route) or len(route.branches) != len(CATEGORIES):
        raise LoadError("the model is not a tagger of nine LCFI nets; train one with --tagger lcfi")
    found: dict[str, tuple[ops.Node, ops.Node]] = {}
    for category, branch in zip(CATEGORIES, route.branches, strict=True):
        source = next(node for node in ops.ordered([branch]) if isinstance(node, ops.Transform))
        for flavour, net in zip(FLAVOURS, branch.sources, strict=True):
            found[net_name(flavour, category)] = source, net
    return found
