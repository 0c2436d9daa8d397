import numpy as np
import pytest

import nn_core
from nn_core import LoadError

# The nearest float32 to the cut of 0.7 lies below it, and TMVA keeps the cut in float32.
ON_CUT = np.float32(0.7)
ROWS = {"pt": [np.nextafter(ON_CUT, np.float32(0)), ON_CUT, 0, 2, np.nan], "abs(eta)": [0, 0, 1.5, 2, 0]}
PURITY = ('"No">True', '"Yes">False')
GRADIENT = (">AdaBoost<", ">Grad<"), ('AnalysisType="0"', 'AnalysisType="1"')


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ((), np.array([-3 + 1, 3 + 1, -3 - 1, 3 - 1, np.nan]) / 4),
        ((PURITY,), np.array([0.75 + 1, 2.25 + 1, 0.75 + 0.125, 2.25 + 0.125, np.nan]) / 4),
        (GRADIENT, np.tanh([-0.5 + 0.125, 0.25 + 0.125, -0.5 - 1, 0.25 - 1, np.nan])),
    ],
    ids=["yes or no", "purity", "gradient"],
)
def test_both_cut_types_and_a_pruned_branch_score_as_in_tmva(load_edited, edits, expected):
    model = load_edited("forest.xml", *edits)
    for results in (model(ROWS), nn_core.reference(model, ROWS), nn_core.OnnxRuntime(model)(ROWS)):
        np.testing.assert_allclose(results["score"][:, 0], expected, rtol=0, atol=1e-6)


def test_variables_keep_their_units_and_ranges(load_edited):
    assert load_edited("forest.xml").inputs["x"].columns[0] == nn_core.ops.Variable("pt", "GeV", 0, 2)


def test_a_tree_deeper_than_pythons_stack_is_read(samples, load_text):
    leaf = '<Node pos="{}" nType="1"/>'
    levels = (f'<Node pos="r" IVar="0" Cut="{i}" cType="1" nType="0">{leaf.format("l")}' for i in range(3000))
    tree = "".join(levels) + '<Node pos="r" nType="-1"/>' + "</Node>" * 3000
    head = (samples / "forest.xml").read_text().partition("<Weights")[0]
    model = load_text(
        f'{head}<Weights NTrees="1"><BinaryTree boostWeight="1">{tree}</BinaryTree></Weights></MethodSetup>'
    )
    assert model([[2998, 0], [2999, 0]])["score"].tolist() == [[1], [-1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BDT::small", "MLP::small", "method 'MLP' is not supported"),
        ("Classification", "Regression", "Regression is not supported"),
        ("Classification", "Multiclass", "Multiclass is not supported"),
        (">AdaBoost<", ">RealAdaBoost<", "BoostType=RealAdaBoost is not supported"),
        (">AdaBoost<", ">Grad<", "Grad is not supported with trees of AnalysisType 0"),
        ('"No">False', '"Yes">True', "DoPreselection=True is not supported"),
        ("DoPreselection", "UseWeightedTrees", "UseWeightedTrees=False is not supported"),
        ('NTransformations="0"/>', '><Transform Name="Decorrelation"/></Transformations>', "'Decorrelation'"),
        ('pos="s" NCoef="0"', 'pos="s" NCoef="3"', "tree 0: Fisher cuts"),
        ('NTrees="2"', 'NTrees="3"', "NTrees is 3, and it holds 2"),
        ('IVar="1"', 'IVar="2"', "tree 1: a node cuts on variable 2"),
        ('VarIndex="1"', 'VarIndex="0"', "indices"),
        ('pos="r"', 'pos="l"', "one child at pos l and one at pos r"),
        ('boostWeight="1"', 'boostWeight="-3"', "add up to 0"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(load_edited, old, new, message):
    with pytest.raises(LoadError, match=message):
        load_edited("forest.xml", (old, new))
