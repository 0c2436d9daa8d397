"""The examples give what ``hltml tau score`` gives."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
import uproot

import hltml
from support.taus import MODEL, SIGNAL

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    output = tmp_path_factory.mktemp("examples") / "scores.root"
    hltml.tau_score(SIGNAL, "demo", output)
    with uproot.open(f"{SIGNAL}:tree") as taus, uproot.open(f"{output}:taus") as scores:
        return taus.arrays(filter_name="TauJets.*", library="np") | scores.arrays(library="np")


def test_the_awkward_script(expected):
    count = runpy.run_path(str(EXAMPLES / "score_awkward.py"))["count_medium_taus"]
    central = np.abs(expected["TauJets.eta"]) < 1.37
    assert count(MODEL, [f"{SIGNAL}:tree"]) == (central.sum(), expected["pass_medium"][central].sum())


def test_the_coffea_processor(expected):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # those that coffea gives on import, about its own dependencies
        example = runpy.run_path(str(EXAMPLES / "coffea_processor.py"))
    executor = example["processor"].IterativeExecutor(status=False)
    found = example["spectrum"](MODEL, [str(SIGNAL)], executor)[{"medium": True}]
    passed = expected["pass_medium"]
    weights = expected["TauJets.mcEventWeight"][passed].astype(float)
    counts, _ = np.histogram(expected["TauJets.pt"][passed] / 1000, found.axes[0].edges, weights=weights)
    np.testing.assert_allclose(found.values(), counts, rtol=1e-6)
