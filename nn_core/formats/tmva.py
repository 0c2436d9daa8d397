"""Boosted decision trees from TMVA's XML weight files."""

from xml.etree.ElementTree import Element

import numpy as np

from nn_core.errors import LoadError, naming_model
from nn_core.formats.source import integer, number
from nn_core.ops import TANH, Activate, Forest, Input, Node, Tree, Variable
from nn_core.runtime.graph import Output
from nn_core.runtime.model import Model

# The options that change how a forest is evaluated, each with the values that are supported.
_SUPPORTED = {"BoostType": ("AdaBoost", "Grad"), "DoPreselection": ("False",), "UseWeightedTrees": ("True",)}
_FLAGS = {"true": "True", "t": "True", "1": "True", "false": "False", "f": "False", "0": "False"}


def from_xml(root: Element) -> Model:
    """Input ``x`` has a variable for each of TMVA's expressions; the output is ``score``.

    A row with a NaN gives NaN, where TMVA::Reader gives -999.
    """
    options = {option.get("name"): (option.text or "").strip() for option in root.iterfind("Options/Option")}
    options = {name: _FLAGS.get(value.lower(), value) for name, value in options.items()}
    information = {info.get("name"): info.get("value", "") for info in root.iterfind("GeneralInfo/Info")}
    _refuse_unsupported(root, options, information.get("AnalysisType", "Classification"))

    x = Input("x", _variables(root))
    weights = _section(root, "Weights")
    trees = weights.findall("BinaryTree")
    if (stated := integer(weights.get("NTrees"), "NTrees")) != len(trees) or not trees:
        raise LoadError(f"NTrees is {stated}, and it holds {len(trees)} trees")
    gradient = options["BoostType"] == "Grad"
    # TMVA takes a leaf's response or its class by this attribute, and not by the BoostType.
    if (kind := weights.get("AnalysisType", weights.get("TreeType"))) not in (None, str(int(gradient))):
        raise LoadError(
            f"BoostType {options['BoostType']} is not supported with trees of AnalysisType {kind}"
        )

    score: Node
    if gradient:
        score = Activate(_forest(x, trees, [1.0] * len(trees), "res"), TANH)
    else:
        votes = [number(tree.get("boostWeight"), "a boostWeight") for tree in trees]
        if not (total := sum(votes)) > 1e-15:
            raise LoadError(f"the boostWeights add up to {total}; expected a positive sum")
        if (yes_no := options.get("UseYesNoLeaf")) not in ("True", "False"):
            raise LoadError(f"UseYesNoLeaf is {yes_no!r}; expected True or False")
        score = _forest(x, trees, [vote / total for vote in votes], "nType" if yes_no == "True" else "purity")
    source = {"format": "TMVA", "method": root.get("Method"), "boost": options["BoostType"]}
    source |= {key.lower(): information[key] for key in ("TMVA Release", "Date") if key in information}
    return Model({"score": Output(score, ("score",))}, {"source": source})


def _refuse_unsupported(root: Element, options: dict[str | None, str], analysis: str) -> None:
    if (method := root.get("Method", "").partition("::")[0]) != "BDT":
        raise LoadError(f"the TMVA method {method[:40]!r} is not supported; only BDT is")
    if analysis != "Classification" or len(root.findall("Classes/Class")) > 2:
        raise LoadError(f"TMVA's {analysis[:40]} is not supported; only classification into two classes is")
    if "BoostType" not in options:
        raise LoadError("its options lack BoostType")
    for name, values in _SUPPORTED.items():
        if options.get(name, values[0]) not in values:
            raise LoadError(f"{name}={options[name][:40]} is not supported; only {' and '.join(values)}")
    for transformation in root.iterfind("Transformations/*"):
        if (name := transformation.get("Name", "")) != "Id":
            raise LoadError(f"the variable transformation {name[:40]!r} (VarTransform) is not supported")


def _section(root: Element, tag: str) -> Element:
    if len(found := root.findall(tag)) != 1:
        raise LoadError(f"it has {len(found)} <{tag}> sections; expected one")
    return found[0]


def _variables(root: Element) -> tuple[Variable, ...]:
    section = _section(root, "Variables")
    places = [integer(variable.get("VarIndex"), "VarIndex") for variable in section]
    if sorted(places) != list(range(len(places))) or integer(section.get("NVar"), "NVar") != len(places):
        raise LoadError(f"NVar is {section.get('NVar')}, but the variables have the indices {places[:20]}")
    variables = {}
    for place, variable in zip(places, section, strict=True):
        if not (name := variable.get("Expression")):
            raise LoadError(f"variable {place} has no Expression")
        low, high = _bound(variable.get("Min")), _bound(variable.get("Max"))
        variables[place] = Variable(name, variable.get("Unit", ""), low, high)
    return tuple(variables[place] for place in sorted(places))


def _bound(word: str | None) -> float | None:
    """The training range only informs, so an unusable one is left out."""
    try:
        return number(word, "a bound")
    except LoadError:
        return None


def _forest(x: Input, trees: list[Element], weights: list[float], leaf: str) -> Forest:
    parsed = []
    for place, (tree, weight) in enumerate(zip(trees, weights, strict=True)):
        with naming_model(f"tree {place}"):
            parsed.append(_tree(tree, weight, leaf, x.width))
    return Forest.of(x, parsed)


def _tree(tree: Element, weight: float, leaf: str, width: int) -> Tree:
    nodes = [_section(tree, "Node")]
    rows: list[tuple[int, float, int, int]] = []
    for node in nodes:
        if integer(node.get("nType"), "nType") != 0:  # A pruned branch stays in the file, below its leaf.
            rows.append((0, weight * number(node.get(leaf), leaf), -1, -1))
            continue
        if integer(node.get("NCoef", "0"), "NCoef"):
            raise LoadError("Fisher cuts (UseFisherCuts) are not supported")
        children = {child.get("pos"): child for child in node}
        if len(node) != 2 or children.keys() != {"l", "r"}:
            raise LoadError("a node that is not a leaf needs one child at pos l and one at pos r")
        if not 0 <= (feature := integer(node.get("IVar"), "IVar")) < width:
            raise LoadError(f"a node cuts on variable {feature}, but there are {width}")
        if (passing := node.get("cType")) not in ("0", "1"):
            raise LoadError(f"cType is {passing!r}; expected 0 or 1")
        # TMVA keeps a cut in the nearest float32.
        cut = float(np.float32(number(node.get("Cut"), "Cut")))
        rows.append((feature, cut, len(nodes), len(nodes) + 1))
        nodes += [children[side] for side in ("lr" if passing == "1" else "rl")]
    return Tree(*map(np.array, zip(*rows, strict=True)))
