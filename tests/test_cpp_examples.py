"""The C++ examples give what Python gives. ``make rdataframe-example`` provides ROOT for the last two."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import uproot

import hltml
import nn_core
from nn_core import Ragged
from support.native import CXX, STRICT, needs_compilers, output_of
from support.taus import MODEL, SIGNAL, demo

EXAMPLES = Path(__file__).parent.parent / "examples"
pytestmark = needs_compilers


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return hltml.model_compile("demo", tmp_path_factory.mktemp("tau"), name="tau").folder


def test_the_tau_library_is_under_3_mb(folder):
    assert (folder / "libtau.so").stat().st_size < 3e6


def test_the_loop_on_threads(folder):
    model, width = nn_core.load(MODEL), np.arange(8192, dtype=np.float32) / 40960
    scalar = {
        "pt": 42000, "ptJetSeed": 47000, "mu": 40, "nTracks": 1, "centFrac": 1 - 4 * width,
        "innerTrkAvgDist": width, "dRmax": width, "etOverPtLeadTrk": 1.7, "absipSigLeadTrk": 0.5,
        "SumPtTrkFrac": 4 * width, "trFlightPathSig": -1111, "massTrkSys": 140, "ChPiEMEOverCaloEME": 0.3,
        "EMPOverTrkSysP": 1.1, "ptRatioEflowApprox": 1.05, "mEflowApprox": 800,
    }  # fmt: skip
    tracks = np.column_stack(np.broadcast_arrays(23000, 0.01, 0.04, width, 0, 1, 4, 8))
    tracks = tracks.repeat(2, axis=0)
    tracks[1::2, 0], tracks[1::2, 3] = 500 + 65536 * width, 0.25
    side = np.tile([-1, 1], len(width))
    clusters = np.broadcast_arrays(21000 + 2000 * side, width.repeat(2) * side, 0, 1800, 6000, 220)
    results = model(
        {
            "scalar": {name: np.broadcast_to(value, len(width)) for name, value in scalar.items()},
            "tracks": Ragged(tracks, 2 * np.arange(len(width) + 1)),
            "clusters": Ragged(np.column_stack(clusters), 2 * np.arange(len(width) + 1)),
        }
    )
    medium, total = int(results["pass"][:, 2].sum()), np.cumsum(results["score"], dtype=np.float64)[-1]
    assert 0 < medium < len(width)

    source, program = EXAMPLES / "tau_threads.cpp", folder / "tau_threads"
    output_of(
        CXX, "-std=c++17", *STRICT, "-pthread", f"-I{folder}", source, folder / "libtau.a", "-o", program
    )
    for threads in (1, 8):
        words = output_of(program, threads).split()
        assert (int(words[0]), float(words[-1])) == (medium, total)


@pytest.mark.skipif(not os.environ.get("HLTML_WITH_ROOT"), reason="HLTML_WITH_ROOT is not set")
@pytest.mark.parametrize("language", ["cpp", "py"])
def test_rdataframe(folder, language):
    """HLTML_WITH_ROOT is a command that runs another where ROOT is set up."""
    with_root, source = shlex.split(os.environ["HLTML_WITH_ROOT"]), EXAMPLES / f"tau_rdataframe.{language}"
    program = ["python", source]
    if language == "cpp":
        program = [folder / "tau_rdataframe"]
        files = shlex.join(map(str, [f"-I{folder}", source, folder / "libtau.a", "-o", *program]))
        output_of(*with_root, "sh", "-c", f"$(root-config --cxx) -O2 {files} $(root-config --cflags --libs)")
    with uproot.open(f"{SIGNAL}:tree") as tree:
        taus = tree.arrays(filter_name="Tau*")
    central = taus[abs(taus["TauJets.eta"]) < 1.37]
    printed = output_of(*with_root, *program, folder, SIGNAL)
    print(printed)
    assert printed.startswith(f"{np.sum(demo()(central).pass_medium)} of {len(central)} ")
