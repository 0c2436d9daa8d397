import json
import re
from dataclasses import replace

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import nn_core
from benchmarks.flavour_faults import TRACK_FAULTS, compared, measured_again
from flavtag import ChainSettings
from flavtag.layout import from_awkward
from flavtag.nets import nets
from flavtag.results import INPUTS
from hltml.flavour.models import load_tagger
from nn_core import InputError, ops
from nn_core.ops.rewrite import rewritten
from support.jets import MARLIN, SGV, branches, write


@pytest.fixture(scope="module")
def tagger():
    return load_tagger("demo-lcfi")


def with_bias_bug(model, stray, net=None):
    """A bias weight has the constant input -1. The bug added it again, times the value after the inputs."""
    output = model.outputs["tags"]
    nodes = ops.ordered([nets(model)[net][1]]) if net else model.nodes
    changes = {node: {"bias": node.bias * (1 - stray)} for node in nodes if isinstance(node, ops.Dense)}
    node = rewritten([output.node], changes)[output.node]
    return nn_core.Model({"tags": replace(output, node=node)}, model.metadata)


def test_the_bias_bug_in_one_chains_nets_is_traced_to_the_networks(tagger, cli, tmp_path):
    nn_core.save(with_bias_bug(tagger.model, 1.0), tmp_path / "bug.onnx")
    models = ("--model", "demo-lcfi", "--model-b", tmp_path / "bug.onnx")
    outcome = cli("flav", "compare", MARLIN, MARLIN, *models, "-o", tmp_path / "report")
    assert outcome.code == 0
    assert "The first stage that differs is networks" in outcome.out
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert [stage for stage, reasons in metrics["stages"].items() if reasons] == ["networks"]
    assert (
        metrics["identical_inputs"]["from_reference"]
        < 1e-5
        < 0.1
        < metrics["identical_inputs"]["between_models"]
    )
    assert len(metrics["nets"]) == 9
    wanted = (
        "purity_of_both",
        "core_and_reference_btag",
        "core_and_reference_2d_ctag",
        "two_models_2d_ctag",
        "DecayLength",
        "track_pulls",
        "track_losses_phi",
    )
    assert {f"plots/{name}.png" for name in wanted} <= set(metrics["plots"])


def test_a_bias_bug_too_small_to_move_any_curve_is_found_too(tagger):
    found = compared(MARLIN, MARLIN, tagger, replace(tagger, model=with_bias_bug(tagger.model, 0.01)))
    assert (found.first_difference, found.purities_agree) == ("networks", True)


def test_a_fault_in_the_core_is_found_by_the_reference(tagger, monkeypatch):
    broken = with_bias_bug(tagger.model, 0.1)
    core = nn_core.Model.__call__
    monkeypatch.setattr(nn_core.Model, "__call__", lambda _, inputs: core(broken, inputs))
    (reason,) = compared(MARLIN, MARLIN, tagger).reasons("networks")
    assert "float64 reference" in reason


def test_overstated_errors_are_traced_to_the_tracks(tagger, tmp_path):
    columns = branches()
    path = write(
        tmp_path / "b.root", columns | {name: columns[name] * 2 for name in columns if "cov" in name}
    )
    assert compared(MARLIN, path, tagger).first_difference == "tracks"


@pytest.mark.parametrize(
    ("chain", "stage"),
    [({"vertexing": {"trim_chi2": 1.0}}, "vertices"), ({"resolution": {"z": (0.5, 0, 1, 0, 1)}}, "inputs")],
)
def test_a_changed_setting_is_traced_to_its_own_stage(chain, stage, tagger):
    changed = load_tagger("demo-lcfi", ChainSettings.model_validate(chain))
    assert compared(MARLIN, MARLIN, tagger, changed).first_difference == stage


def test_events_are_matched_whatever_their_order_their_files_and_the_order_of_their_jets(tagger, tmp_path):
    order = np.random.default_rng(1).permutation(700)[:600]
    files = []
    for index, rows in enumerate((order[:250], order[250:])):
        columns = {
            name: ak.to_packed(column[:, ::-1]) if "Jet" in name else column
            for name, column in branches(rows).items()
        }
        files.append(write(tmp_path / f"{index}.root", columns | {"Track_jet": 1 - columns["Track_jet"]}))
    found = compared(MARLIN, files, tagger)
    assert (found.shared.count, found.shared.unmatched, found.jets_in_common) == (600, (100, 0), 1)
    assert max(distance.gap.value for distance in found.distances) < 0.005
    ours, theirs = found.a.probe.partners(found.b.probe)
    np.testing.assert_allclose(found.a.probe.tags[ours], found.b.probe.tags[theirs], atol=1e-3)


def test_samples_without_numbers_or_truth_are_matched_by_position_and_compared_whole(tagger, tmp_path):
    bare = {name: column for name, column in branches().items() if name not in ("event", "Jet_flavour")}
    found = compared(MARLIN, write(tmp_path / "bare.root", bare), tagger)
    assert (found.shared.by, found.purities_agree, found.first_difference) == ("position", None, None)
    with pytest.raises(InputError, match="700 and 50 events"):
        compared(
            SGV, write(tmp_path / "short.root", {name: column[:50] for name, column in bare.items()}), tagger
        )


def test_other_events_are_refused_or_pointed_out(tagger, tmp_path):
    a, b = (write(tmp_path / f"{start}.root", branches(slice(start, start + 100))) for start in (0, 100))
    with pytest.raises(InputError, match="share no event number"):
        compared(a, b, tagger)
    assert "do not look like the same events" in compared(a, b, tagger, match="position").summary()[-1]


def test_a_handful_of_jets_is_not_called_agreement(tagger, tmp_path):
    path = write(tmp_path / "few.root", branches(slice(3)))
    assert "too few jets" in compared(path, path, tagger).summary()[0]


def test_broken_jets_and_weights_cost_themselves_alone_and_are_counted(tagger, tmp_path):
    columns = branches(slice(100))
    columns["weight"] = np.where(np.arange(100) < 3, np.nan, 1)
    columns["Jet_px"] = columns["Jet_px"] * np.where(np.arange(100) < 95, 1, np.nan)
    tally = compared(MARLIN, write(tmp_path / "b.root", columns), tagger).b.tally
    assert (tally.jets.sum(), tally.untagged, tally.weightless) == (194, 10, 6)


def test_the_worst_gap_of_a_stage_that_agrees_is_not_one_of_zero(tagger):
    found = compared(SGV, MARLIN, tagger, tolerance={"shape": 0.05, "tails": 0.25})
    assert not found.reasons("inputs")
    assert found.worst("inputs").gap.value > 0.01


def test_the_two_simulations_differ_in_their_tails_and_agree_in_purity(tagger):
    first, purities = compared(SGV, MARLIN, tagger).summary()
    assert first.startswith("The first stage that differs is tracks: in the tails")
    assert purities.startswith("The purities agree within")
    lenient = {"shape": 0.05, "tails": 0.25, "tracks": False}
    assert compared(SGV, MARLIN, tagger, tolerance=lenient).first_difference is None


@pytest.fixture(scope="module")
def one_measurement(tmp_path_factory):
    return write(tmp_path_factory.mktemp("measured") / "a.root", measured_again(branches(path=SGV), 1))


@pytest.mark.parametrize("named", [None, *TRACK_FAULTS])
def test_a_fault_in_the_tracks_is_named_although_they_were_measured_again(
    named, tagger, one_measurement, tmp_path
):
    columns = measured_again(branches(path=SGV), 2)
    found = compared(
        one_measurement,
        write(tmp_path / "b.root", columns | (TRACK_FAULTS[named](columns) if named else {})),
        tagger,
    )
    assert found.first_difference == (named and "tracks")
    assert re.search(named or "No stage differs", found.summary()[0])


def with_stored(columns, prefix, table):
    return columns | {
        prefix + name: ak.unflatten(np.array(table[name], np.float32), ak.num(columns["Jet_e"]))
        for name in table
    }


def test_the_bias_bug_in_stored_tags_is_traced_to_its_net(tagger, tmp_path):
    columns = branches()
    inputs = tagger.network_inputs(from_awkward(ak.Array(columns)))
    tags = with_bias_bug(tagger.model, 0.01, "c_net-2vtx")(inputs)["tags"]
    table = dict(zip((*INPUTS, "BTag", "CTag", "BCTag"), (*inputs["jet"].T, *tags.T), strict=True))
    # As in Marlin's files, the jets of one vertex have no stored inputs.
    table["JointProbZ"] = np.where(table["NumVertices"] == 1, 9999, table["JointProbZ"])
    path = write(tmp_path / "b.root", with_stored(columns, "Jet_other", table))
    found = compared(path, path, tagger, stored_b="Jet_other")
    assert (found.first_difference, found.nets, found.shifted_nets) == ("networks", ["c_net-2vtx"], {})
    with pytest.raises(InputError, match="Jet_marlinBTag"):
        compared(path, path, tagger, stored="Jet_marlin")


def test_marlins_stored_tags_agree_with_ours_until_they_get_the_bias_bug(reference_data, tmp_path):
    path, tagger = reference_data / "jets/ild_500gev.root", load_tagger(reference_data / "lcfi/ILD_00")
    assert compared(path, path, tagger, stored="Jet_marlin").first_difference is None

    inputs = pd.read_csv(reference_data / "jets/ild_lcfivertex_inputs.csv").rename(columns={"E": "JetEnergy"})
    tags = with_bias_bug(tagger.model, 1.0, "b_net-2vtx")({"jet": inputs[list(INPUTS)].to_numpy()})["tags"]
    table = dict(zip(("BTag", "CTag", "BCTag", "Vertices"), (*tags.T, inputs["NumVertices"]), strict=True))
    with uproot.open(path) as file:
        columns = file["events"].arrays(filter_name=["event", "bField", "Jet_*", "Track_*"], how=dict)
    found = compared(
        write(tmp_path / "bug.root", with_stored(columns, "Jet_marlin", table)),
        path,
        tagger,
        stored="Jet_marlin",
    )
    assert (found.first_difference, list(found.shifted_nets)) == ("networks", ["b_net-2vtx"])
