"""Input past a stated limit is refused by a whole command that has little memory to spare."""

import gzip
import json
import os
import struct

import awkward as ak
import numpy as np
import pytest
import uproot

from samples.bundled import bundled
from support.capped import run_capped
from support.taus import SIGNAL, mixed, write

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
SPARE = 1 << 30


def expanding_yaml(path):
    path.write_text("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)))
    return "tau", "score", SIGNAL, "--model", "demo", "--branches", path


def huge_basket(path):
    with uproot.open(write(path, mixed(20))) as file:
        start = int(file["tree"]["TauJets.pt"].member("fBasketSeek")[0])
    content = bytearray(path.read_bytes())
    struct.pack_into(">i", content, start + 6, 2_000_000_000)
    path.write_bytes(content)
    return "tau", "score", path, "--model", "demo"


def expanding_model(path):
    path.write_bytes(gzip.compress(b"<MethodSetup>") + gzip.compress(b" " * (16 << 20), 1) * 200)
    return "tau", "score", SIGNAL, "--model", path


def crowded_jet(path):
    with uproot.open(bundled("jets_marlin.root")) as file:
        event = file["events"].arrays(filter_name=["bField", "Jet_*", "Track_*"], entry_stop=1, how=dict)
    repeated = ak.Array([np.arange(200_000) % len(event["Track_jet"][0])])
    write(path, {name: x[repeated] if name.startswith("Track") else x for name, x in event.items()}, "events")
    return "flav", "score", path, "--model", "demo"


def endless_line(path):
    path.write_text("fromrun,fromlumi,hname,Xbins,Xmin,Xmax,histo\n")
    os.truncate(path, 4 << 30)  # sparse, so it takes no room
    return "cert", "run", path, "--model", "demo"


def too_many_bins(path):
    path.write_text(
        f'fromrun,fromlumi,hname,Xbins,Xmin,Xmax,histo\n1,1,charge,3000001,0,1,"[{"0," * 3_000_000}0]"\n'
    )
    return "cert", "train", path


def deep_json(path):
    path.write_text("[" * 1_000_000)
    return "cert", "json", "or", path, path


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (expanding_yaml, "200,000 values"),
        (huge_basket, "1 GB"),
        (expanding_model, "256 M"),
        (crowded_jet, "tracks"),
        (endless_line, "64 MB"),
        (too_many_bins, "1,000,000"),
        (deep_json, "input"),
    ],
)
def test_past_a_limit_the_command_refuses_and_names_the_file(tmp_path, make, cause):
    code, message = run_capped([*make(tmp_path / "input"), "-o", tmp_path / "out.root"], more_memory=SPARE)
    assert code == 1
    assert f"hltml: error: {tmp_path / 'input'}" in message
    assert cause in message
    assert not (tmp_path / "out.root").exists()


def test_whole_run_ranges_are_ordinary(tmp_path):
    runs = [str(run) for run in range(297000, 298000)]
    (tmp_path / "a.json").write_text(json.dumps({run: [[1, 268435455]] for run in runs}))
    (tmp_path / "b.json").write_text(json.dumps({run: [[5, 9]] for run in runs}))
    command = ["cert", "json", "sub", tmp_path / "a.json", tmp_path / "b.json", "-o", tmp_path / "c.json"]
    assert run_capped(command, more_memory=SPARE)[0] == 0
    assert json.loads((tmp_path / "c.json").read_text()) == {run: [[1, 4], [10, 268435455]] for run in runs}
