import awkward as ak
import numpy as np
import pytest
import uproot

import hltml
import nn_core
from hltml.task.scorer import Scorer
from nn_core import InputError, Model, Output, ops
from samples.io.reader import find_chunks
from samples.objects.reader import Objects
from support.ntuples import branches, nano, toy
from support.taus import SIGNAL, replaced, write

TAUS = toy(900, 1)


def scored(folder, tmp_path, *files, model=None, **options):
    summary = hltml.score(files, model or folder / "model.onnx", tmp_path / "out.root", **options)
    with uproot.open(f"{tmp_path}/out.root:scores") as tree:
        return summary, tree.arrays()


def test_each_object_gets_a_row_in_input_order(folder, tmp_path):
    empty = write(tmp_path / "empty.root", {name: x[:0] for name, x in branches().items()}, "Events")
    _, table = scored(folder, tmp_path, empty, folder / "fresh.root")
    assert table.fields[:8] == [
        "file",
        "entry",
        "object",
        "p_tau",
        "p_jet",
        "p_e",
        "pass_loose",
        "pass_tight",
    ]
    assert set(table.file.tolist()) == {1}
    assert table.entry.tolist() == np.repeat(np.arange(900), ak.num(TAUS)).tolist()
    assert table.object.tolist() == ak.flatten(ak.local_index(TAUS.pt)).tolist()
    assert np.mean((table.p_e > 0.5) == ak.flatten(TAUS.genPartFlav == 1)) > 0.9


@pytest.mark.parametrize("layout", ["nested", "link"])
def test_a_file_in_another_layout_gives_the_same_scores(folder, tmp_path, layout):
    index = "null" if layout == "nested" else "Links_tauIdx"
    file = nano(tmp_path / "other.root", layout, seed=1)
    _, other = scored(folder, tmp_path, file, overrides=[f"sequences.products.index={index}"])
    assert other.p_tau.tolist() == scored(folder, tmp_path, folder / "fresh.root")[1].p_tau.tolist()


@pytest.mark.parametrize(("value", "fate"), [(np.nan, "unscored"), (-999, "unscored"), (40, "far_out")])
def test_a_bad_value_costs_its_object_alone(folder, tmp_path, value, fate):
    entry = int(np.argmax(ak.to_numpy(ak.num(TAUS)) > 0))
    file = nano(tmp_path / "bad.root", change={"Tau_eta": replaced(TAUS.eta, entry, value)}, seed=1)
    (summary, table), (_, clean) = (scored(folder, tmp_path, each) for each in (file, folder / "fresh.root"))
    assert (np.flatnonzero(table[fate]).tolist(), getattr(summary, fate)) == ([0], 1)
    assert table.p_tau[1:].tolist() == clean.p_tau[1:].tolist()
    assert fate == "far_out" or (np.isnan(table.p_tau[0]) and not table.pass_loose[0])


def test_an_unfilled_branch_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match=r"zero\.root.*Tau_eta is -?0 in"):
        scored(folder, tmp_path, nano(tmp_path / "zero.root", change={"Tau_eta": 0 * TAUS.eta}, seed=1))


@pytest.mark.parametrize(("name", "factor"), [("TauProd_pt", 1000), ("Tau_pt", 1e-3), ("Tau_eta", 100)])
def test_a_branch_in_other_units_is_refused_until_it_is_converted_or_vouched_for(
    folder, tmp_path, name, factor
):
    other = nano(tmp_path / "other.root", change={name: factor * branches(seed=1)[name]}, seed=1)
    with pytest.raises(InputError, match=rf"other\.root: {name} has a median size"):
        scored(folder, tmp_path, other)
    _, converted = scored(folder, tmp_path, other, overrides=[f"variables={{{name}: {name} / {factor}}}"])
    np.testing.assert_allclose(
        converted.p_tau, scored(folder, tmp_path, folder / "fresh.root")[1].p_tau, 1e-3
    )
    (tmp_path / "map.yaml").write_text(f"{name}: {{unit: ''}}")
    assert scored(folder, tmp_path, other, branches=tmp_path / "map.yaml")[0].objects == len(converted)


def test_azimuths_are_wrapped_as_in_training(folder, tmp_path):
    turned = {name: branches(seed=1)[name] % np.float32(2 * np.pi) for name in ("Tau_phi", "TauProd_phi")}
    (chunk,) = find_chunks(nano(tmp_path / "turned.root", change=turned, seed=1), ["Events"])
    scorer = Scorer.load(folder / "model.onnx")
    (name, node), inputs = next(iter(scorer.model.inputs.items())), scorer.inputs(Objects(chunk, "Tau"))
    found = inputs[name][:, node.variables.index("Tau_phi")]
    np.testing.assert_allclose(found, ak.flatten(TAUS.phi), atol=1e-6)


def test_any_model_is_scored_given_an_expression_for_each_variable(folder, tmp_path):
    parts = ops.Input("parts", (ops.Variable("part_share"),), sequence=True, limit=1)
    jet = ops.Input("jet", (ops.Variable("jet pt"), ops.Variable("Tau_eta")))
    model = Model({"softmax": Output(ops.Concat((ops.Pool(parts, "sum"), jet)), ("lead", "pt", "eta"))})
    nn_core.save(model, tmp_path / "any.onnx")
    (tmp_path / "inputs.yaml").write_text(
        "objects: Tau\nwhere: Tau_pt > 40\nkeep: {event: event}\nvariables: {jet pt: 2 * Tau_pt}\n"
        "sequences:\n"
        "  parts: {index: TauProd_tauIdx, sort_by: TauProd_pt,"
        " variables: {part_share: TauProd_pt / Tau_pt}}"
    )
    options = {"model": tmp_path / "any.onnx", "config": tmp_path / "inputs.yaml"}
    _, table = scored(folder, tmp_path, folder / "fresh.root", **options)
    taus = ak.flatten(TAUS[TAUS.pt > 40])
    np.testing.assert_allclose(
        table.p_lead, ak.fill_none(ak.max(taus.products.pt, axis=1), 0) / taus.pt, rtol=1e-6
    )
    assert (table.p_pt.tolist(), table.p_eta.tolist()) == ((2 * taus.pt).tolist(), taus.eta.tolist())
    assert table.event.tolist() == branches(seed=1)["event"][table.entry].tolist()
    with pytest.raises(InputError, match="takes no 'jet_ptt'"):
        scored(folder, tmp_path, folder / "fresh.root", **options, overrides=["variables.jet_ptt=1"])


def test_a_model_of_one_of_the_systems_is_sent_to_its_own_command(cli, tmp_path):
    assert "`hltml tau score`" in cli("score", SIGNAL, "--model", "demo", "-o", tmp_path / "out.root").err
