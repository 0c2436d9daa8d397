"""Bits and remainders of integers that have more digits than a float."""

import numpy as np
import pytest
import uproot

import hltml
from nn_core import InputError
from support.taus import write

BIT = np.arange(1200) % 2
TASK = """
files: '*.root'
classes: {set: {where: y}, unset: {where: not y}}
network: bdt
bdt: {depths: [2], leaf_weights: [1], trees: 20, learning_rate: 0.5}
"""


def flags(path, high, dtype=np.int64):
    return write(path, {"flags": dtype(high) + (4 * BIT).astype(dtype), "y": BIT}, "t")


def trained(folder, feature):
    (folder / "t.yaml").write_text(f"{TASK}features: ['{feature}']")
    return hltml.train(folder / "t.yaml", folder / "m.onnx")


def scores(folder, file):
    hltml.score(file, folder / "m.onnx", folder / "out" / "s.root")
    with uproot.open(folder / "out" / "s.root") as output:
        return output["scores/p_set"].array(library="np")


@pytest.mark.parametrize(
    ("high", "dtype", "feature", "variable"),
    [
        (2**10, np.int32, "flags & 4", "flags"),
        (2**29, np.int32, "(flags & 4) > 0", "flags & 4"),
        (2**63, np.uint64, "4 & flags", "flags & 4"),
        (-(2**60), np.int64, "flags % 8 == 4", "flags % 8"),
    ],
)
def test_a_low_bit_is_seen_whatever_the_high_ones(tmp_path, high, dtype, feature, variable):
    flags(tmp_path / "a.root", 0, dtype)
    file = flags(tmp_path / "b.root", high, dtype)
    assert trained(tmp_path, feature).inputs["object"].variables == [variable]
    np.testing.assert_allclose(scores(tmp_path, file), BIT, atol=0.05)


def test_a_graph_that_takes_bits_leaves_a_rounded_integer_unscored(tmp_path):
    flags(tmp_path / "a.root", 0)
    found = trained(tmp_path, "flags & 4")([[2**24 - 4], [2**27 + 4]])["probabilities"][:, 0]
    np.testing.assert_allclose(found, [1, np.nan], atol=0.05)


def test_digits_that_arithmetic_would_round_away_are_refused(tmp_path):
    flags(tmp_path / "a.root", 2**29)
    with pytest.raises(InputError, match=r"flags has values beyond 2\^24.*flags & 8"):
        trained(tmp_path, "floor(flags / 4) % 2")
