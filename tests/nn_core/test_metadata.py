import pytest

from nn_core import LoadError, Model, ops
from nn_core.metadata import Metadata


class Cuts(Metadata):
    KEY, KIND, MADE_BY = "cuts", "a set of cuts", "make cuts"
    MIGRATIONS = (lambda old: {"mev": 1000 * old["gev"]}, lambda old: {"thresholds": [old["mev"]]})

    thresholds: list[float]


def carrying(metadata):
    return Model({"y": ops.Input("x", (ops.Variable("a"),))}, metadata)


@pytest.mark.parametrize(
    "stored",
    [
        {"format_version": 1, "gev": 2},
        {"format_version": 2, "mev": 2000},
        {"format_version": 3, "thresholds": [2000]},
    ],
)
def test_every_version_reads_as_the_newest(stored):
    cuts = Cuts.of(carrying({"cuts": stored}))
    assert cuts.metadata() == {"cuts": {"format_version": 3, "thresholds": [2000]}}


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({}, "not a set of cuts; `make cuts`"),
        ({"cuts": {"format_version": 4}}, "version 4.*up to 3: upgrade"),
        ({"cuts": {"format_version": "1"}}, "version '1'"),
        ({"cuts": {"format_version": 1}}, "damaged at cuts: KeyError"),
        ({"cuts": {"format_version": 3, "thresholds": ["x"]}}, "damaged at cuts.thresholds.0"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(metadata, message):
    with pytest.raises(LoadError, match=message):
        Cuts.of(carrying(metadata))
