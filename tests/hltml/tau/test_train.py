import json
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

import nn_core
from hltml.jobs import Job
from hltml.model.convert import convert
from hltml.tau.evaluate import EvaluationSettings, study
from hltml.tau.inputs import labelled_chunks
from hltml.tau.score import score
from hltml.tau.train import train
from nn_core import InputError, ops
from samples.io.branch_map import BranchMap
from samples.tau import ntuple
from support.taus import BACKGROUND, SIGNAL, write
from tauid import Identifier
from tauid.athena import Pieces
from tauid.features import model_inputs
from tauid.records import from_awkward
from tauid.settings import Variables
from training.splits import Part, Split
from training.tau.derived import derived

SMALL = [
    *("network.shared=[8]", "network.track_lstm=[8]", "network.cluster_lstm=[6]", "network.summed=[8]"),
    *("network.scalar=[16]", "network.head=[16]", "training.epochs=3", "training.batch_size=64"),
    *("training.learning_rate=0.02", "bdt.depths=[3]", "bdt.leaf_weights=[2]", "bdt.trees=15"),
    *("bdt.learning_rate=0.3", "least_for_network=100"),
]
ONLY_BDT = [*SMALL, "network.kind=none"]


@pytest.fixture(scope="module")
def samples():
    return ntuple.read(SIGNAL), ntuple.read(BACKGROUND)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "model.onnx"
    train(SIGNAL, BACKGROUND, path, overrides=SMALL)
    return path


def files(folder, taus, jets, rntuple=False):
    def flat(candidates):
        named = {
            f"TauJets_{name}": candidates[name] for name in candidates.fields if candidates[name].ndim == 1
        }
        for group, field in (("TauTracks", "tracks"), ("TauClusters", "clusters")):
            named |= {f"{group}_{name}": candidates[field][name] for name in candidates[field].fields}
        return named

    return [
        write(folder / f"{n}.root", flat(c), rntuple=rntuple) for n, c in (("taus", taus), ("jets", jets))
    ]


def held_out(candidates, part=Part.TEST):
    return candidates[Split().parts(candidates.mcEventNumber) == part]


def separation(identifier, samples):
    """The chance that a held-out tau outscores a held-out jet."""
    taus, jets = (ak.to_numpy(identifier(held_out(each)).flat_score) for each in samples)
    return np.mean(taus[:, None] > jets)


def evaluated(identifier, signal, background):
    with Job() as job:
        return study(
            job, labelled_chunks(job, signal, background, BranchMap()), identifier, EvaluationSettings()
        )


def test_a_skimmed_and_reordered_copy_is_evaluated_on_its_held_out_events_only(trained, samples, tmp_path):
    identifier, skims = Identifier.load(trained), [each[each.pt > 30e3][::-1] for each in samples]
    copy = evaluated(identifier, *files(tmp_path, *skims))
    assert "trained on 2 of these files" in copy.notes[0]
    only_held_out = evaluated(identifier, *files(tmp_path, *map(held_out, skims)))
    assert "trained on" not in " ".join(only_held_out.notes)
    assert repr(copy.classes) == repr(only_held_out.classes)


def test_a_copy_that_lost_its_event_numbers_is_refused(trained, samples, tmp_path):
    bare = [ak.without_field(each[:500], "mcEventNumber") for each in samples]
    with pytest.raises(InputError, match=r"taus\.root holds objects that the model was trained on"):
        evaluated(Identifier.load(trained), *files(tmp_path, *bare))


def test_the_model_is_one_file_that_tells_taus_from_jets(trained, samples):
    assert [path.name for path in trained.parent.iterdir()] == ["model.onnx"]
    assert separation(Identifier.load(trained), samples) > 0.85
    assert separation(Identifier.load(trained, "bdt"), samples) > 0.85


def test_the_file_records_units_ranges_and_how_it_was_made(trained, samples):
    model = Identifier.load(trained).model
    pt = model.inputs["scalar"].columns[0]
    assert (pt.name, pt.unit) == ("pt", "MeV")
    assert min(ak.min(each.pt) for each in samples) <= pt.low < 21_000
    assert model.metadata["provenance"]["config"]["training"]["epochs"] == 3
    assert "torch" in model.metadata["provenance"]["versions"]
    assert str(trained.parent) not in json.dumps(dict(model.metadata))


def test_working_points_are_exact_on_the_validation_taus(trained, samples):
    taus = held_out(samples[0], Part.VALIDATION)
    taus = taus[taus.nTracks == 1]
    for choice in ("network", "bdt"):
        result = Identifier.load(trained, choice)(taus)
        found = [ak.mean(result[f"pass_{name}"]) for name in ("very_loose", "loose", "medium", "tight")]
        assert found == pytest.approx([0.992, 0.99, 0.965, 0.94], abs=2.5 / len(taus))


def test_a_class_with_too_little_data_is_left_to_the_bdt(trained, samples):
    decided = Identifier.load(trained)(samples[0]).identifier
    assert set(decided[(samples[0].nTracks == 0) & (samples[0].ChPiEMEOverCaloEME != -1111)].tolist()) == {2}
    assert set(decided[samples[0].nTracks > 1].tolist()) == {1}


def test_an_interrupted_training_resumes_to_the_same_bytes(trained, tmp_path, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("nn_core.save", interrupt)
        train(SIGNAL, BACKGROUND, tmp_path / "model.onnx", overrides=SMALL)
    assert {path.suffix for path in tmp_path.iterdir()} == {".checkpoint"}
    caplog.set_level("INFO", "training")
    train(SIGNAL, BACKGROUND, tmp_path / "model.onnx", overrides=SMALL)
    assert "resumed after epoch 3" in caplog.text
    assert (tmp_path / "model.onnx").read_bytes() == trained.read_bytes()


def test_a_model_takes_the_units_of_its_training_files_throughout(samples, tmp_path):
    def in_gev(candidates):
        candidates = ak.with_field(candidates, candidates.mEflowApprox, "ownMass")
        for name in ("pt", "ptJetSeed", "massTrkSys", "mEflowApprox", "ownMass"):
            candidates[name] = candidates[name] / np.float32(1000)
        return candidates

    taus, jets = (in_gev(each[:1500]) for each in samples)
    paths, model, names = files(tmp_path, taus, jets), tmp_path / "model.onnx", tmp_path / "names.yaml"
    names.write_text("units: [GeV, cm]")
    own = "variables.bdt={1p: [centFrac, mEflowApprox, ownMass], mp: [massTrkSys, ownMass]}"
    scalar = train(*paths, model, overrides=[*ONLY_BDT, own], branches=names).model.inputs["scalar"]
    assert {column.name: column.unit for column in scalar.columns if column.unit} == dict.fromkeys(
        ("pt", "mEflowApprox", "massTrkSys"), "GeV"
    )
    score(paths[0], model, tmp_path / "scores.parquet", branches=names)
    as_in_the_file = np.column_stack([taus[name].to_numpy() for name in scalar.variables]).astype(np.float32)
    expected = nn_core.load(model)(as_in_the_file)["score"][:, 0]
    assert (
        np.array_equal(ak.from_parquet(tmp_path / "scores.parquet").score, expected) and expected.std() > 0.05
    )
    with pytest.raises(InputError, match=r"trained on files in GeV and cm.*ownMass cannot be converted"):
        score(SIGNAL, model, tmp_path / "other.root")
    with pytest.raises(InputError, match=r"unit of TauJets\.ownMass is not known"):
        convert(model, tmp_path / "mev.onnx", units="MeV")


def test_a_sentinel_is_scored_in_the_class_in_which_training_had_it(samples, tmp_path):
    def undefined(candidates, rows):
        return ak.with_field(candidates, ak.where(rows, np.float32(-999), candidates.centFrac), "centFrac")

    some = [undefined(each, (each.nTracks > 1) & (np.arange(len(each)) % 9 == 0)) for each in samples]
    identifier = train(*files(tmp_path, *some), tmp_path / "model.onnx", overrides=ONLY_BDT)
    few = undefined(samples[0][:60], np.ones(60, bool))
    assert identifier(few).identifier.tolist() == np.where(few.nTracks > 1, 2, 0).tolist()
    assert identifier.model.inputs["scalar"].columns[3].low > -1


def test_test_events_do_not_shape_the_model(trained, samples, tmp_path):
    rest = [each[Split().parts(each.mcEventNumber) != Part.TEST] for each in samples]
    again = train(*files(tmp_path, *rest, rntuple=True), tmp_path / "model.onnx", overrides=SMALL)
    assert ak.array_equal(again(samples[1]), Identifier.load(trained)(samples[1]))


@pytest.mark.parametrize(
    ("choices", "gates"),
    [
        (["network.cell=atlas", "reweight=signal", "working_points.preset=offline"], {ops.HARD_SIGMOID}),
        (
            ["network.cell=tanh", "variables.preset=atlas2018", "variables.without=[mu,ptJetSeed]"],
            {ops.SIGMOID},
        ),
        (["network.kind=deepset", "variables.preset=delphes", "selection.veto_eta=[1.37,1.52]"], set()),
    ],
)
def test_each_architecture_and_preset_trains_and_passes_the_model_check(
    cli, samples, tmp_path, choices, gates
):
    path = tmp_path / "model.onnx"
    result = cli(
        "tau",
        "train",
        "--signal",
        SIGNAL,
        "--background",
        BACKGROUND,
        "-o",
        path,
        "--seed",
        3,
        "--set",
        *SMALL,
        *choices,
    )
    assert (result.code, "agrees with what was trained" in result.err) == (0, True)
    identifier = Identifier.load(path)
    assert {node.gate for node in identifier.model.nodes if isinstance(node, ops.Recurrent)} == gates
    assert separation(identifier, samples) > 0.8
    assert cli("model", "check", path).code == 0


POOLED = [setting for setting in SMALL if not setting.startswith("network.")] + ["network.width=8"]


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    path = tmp_path_factory.mktemp("pooled") / "m.onnx"
    train(SIGNAL, BACKGROUND, path, overrides=POOLED)
    return path


def test_the_default_network_serves_all_classes_and_is_blind_to_mirroring(cli, samples, pooled):
    identifier = Identifier.load(pooled)
    assert (identifier.card.architecture, identifier.card.networks) == ("pooled", ["1p", "mp"])
    assert separation(identifier, samples) > 0.9
    assert cli("model", "check", pooled).code == 0
    taus = mirrored = samples[0][:300]
    for group, name in (("tracks", "dPhi"), ("tracks", "d0"), ("clusters", "dPhi")):
        mirrored = ak.with_field(mirrored, -taus[group, name], (group, name))
    # The kernels' tanh is odd only up to rounding.
    np.testing.assert_allclose(identifier(mirrored).score, identifier(taus).score, rtol=0, atol=1e-6)
    # A 1-prong candidate's score does not rest on what only the others have.
    lacking = ak.with_field(taus, ak.where(taus.nTracks == 1, np.nan, taus.massTrkSys), "massTrkSys")
    assert identifier(lacking).score.tolist() == identifier(taus).score.tolist()


def test_the_default_network_goes_to_athena_as_onnx_and_not_as_lwtnn(cli, samples, pooled, tmp_path):
    assert cli("model", "convert", pooled, tmp_path / "TauID.onnx", "--profile", "athena").code == 0
    assert {path.stem for path in tmp_path.glob("TauID_*.onnx")} == {"TauID_1p", "TauID_2p", "TauID_3p"}
    identifier = Identifier.load(pooled)
    for prongs in (1, 2, 3):
        taus = samples[0][samples[0].nTracks == prongs][:50]
        ours = from_awkward(taus, identifier.variables).inputs(identifier.model.inputs)
        network = Pieces.of(identifier.model).network(f"{prongs}p")
        own = {name: taus[name] for name in network.inputs["tau_vars"].variables}
        found = network({"tau_vars": own, "track_vars": ours["tracks"], "cluster_vars": ours["clusters"]})
        np.testing.assert_allclose(found["probabilities"][:, 0], identifier(taus).score, atol=1e-6)
    assert "network.kind=rnn" in cli("model", "convert", pooled, tmp_path / "nets", "--to", "lwtnn").err


def test_the_default_network_does_without_some_variables(samples, tmp_path, caplog):
    without = "variables.without=[d0, ptJetSeed, absipSigLeadTrk]", "variables.preset=delphes"
    identifier = train(SIGNAL, BACKGROUND, tmp_path / "m.onnx", overrides=[*POOLED, *without])
    assert not {"TauTracks.d0", "TauJets.absipSigLeadTrk"} & set(identifier.variables)
    assert (separation(identifier, samples) > 0.85, "impossible value" in caplog.text) == (True, False)


def test_a_further_variable_reaches_the_network_and_not_the_bdt(samples, tmp_path):
    identifier = train(SIGNAL, BACKGROUND, tmp_path / "m.onnx", overrides=[*POOLED, "variables.more=[eta]"])
    taus, bdt = samples[0][samples[0].nTracks == 1][:100], replace(identifier, identifier="bdt")
    mirrored, moved = (ak.with_field(taus, eta, "eta") for eta in (-taus.eta, taus.eta / 2))
    assert identifier(mirrored).score.tolist() == identifier(taus).score.tolist()
    assert ak.mean(identifier(moved).score != identifier(taus).score) > 0.9
    assert bdt(moved).score.tolist() == bdt(taus).score.tolist()


def test_the_derived_inputs_are_what_they_are_called():
    inputs = model_inputs(Variables(preset="delphes"))
    # pt, d0, z0, dEta, dPhi: two tracks in the core, 0.1 apart, and one outside it
    tracks = np.array([[30e3, 0.2, 0, 0.03, 0.04], [10e3, -0.2, 0, -0.03, -0.04], [1, 0, 0, 0.4, 0]])
    own = derived(inputs, ("TauTracks",))["TauTracks"]
    found = nn_core.Model({"each": own.of_constituents, "all": own.of_candidate})(
        {"scalar": np.full((1, inputs["TauJets"].width), 50e3), "tracks": nn_core.Ragged(tracks, [0, 3])}
    )
    _, share, radius, _, from_tracks, *_, signed_d0, _, _ = found["each"].values[:2].T
    np.testing.assert_allclose([share, radius, signed_d0], [[0.75, 0.25], [0.05] * 2, [0.2] * 2], rtol=1e-3)
    np.testing.assert_allclose(10**from_tracks - 0.003, [0.025, 0.075], rtol=1e-3)
    assert 10 ** found["all"][0, -1] == pytest.approx(30e3 * 10e3 * 0.1**2, rel=0.01)


@pytest.mark.parametrize("settings", [POOLED, SMALL], ids=["pooled", "rnn"])
def test_files_without_clusters_train_and_score(samples, tmp_path, caplog, settings):
    taus, jets = (
        ak.with_field(each[:1500], ak.zip({"other": each[:1500].clusters.et}), "clusters") for each in samples
    )
    identifier = train(*files(tmp_path, taus, jets), tmp_path / "m.onnx", overrides=settings)
    assert ("no clusters" in caplog.text, list(identifier.model.inputs)) == (True, ["scalar", "tracks"])
    assert np.mean(identifier(ak.without_field(taus, "clusters")).identifier == 1) > 0.9


def test_negative_weights_cancel_and_unmatched_candidates_are_no_signal(samples, tmp_path):
    taus, jets = samples
    taus = taus[jets.fields]
    impostors = [ak.with_field(jets, np.full(len(jets), w, np.float32), "mcEventWeight") for w in (1, -1, 1)]
    matched = np.repeat([1, 0], [len(taus) + 2 * len(jets), len(jets)])
    signal = ak.with_field(ak.concatenate([taus, *impostors]), matched, "IsTruthMatched")
    identifier = train(*files(tmp_path, signal, jets), tmp_path / "model.onnx", overrides=ONLY_BDT)
    assert list(identifier.model.inputs) == ["scalar"]
    real = held_out(taus, Part.VALIDATION)
    assert ak.mean(identifier(real[real.nTracks > 1]).pass_medium) == pytest.approx(0.865, abs=0.02)
    assert separation(identifier, samples) > 0.85


def test_a_class_that_training_never_saw_is_unscored(samples, tmp_path, caplog):
    one_prong = [each[each.nTracks == 1] for each in samples]
    identifier = train(*files(tmp_path, *one_prong), tmp_path / "model.onnx", overrides=ONLY_BDT)
    assert "leave them unscored" in caplog.text
    # A 0-prong candidate would go to the same forest, but has a sentinel that this has never seen.
    assert identifier(samples[0]).identifier.tolist() == np.where(samples[0].nTracks == 1, 2, 0).tolist()


def test_taus_are_scored_even_if_few_jets_are_of_their_class(samples, tmp_path):
    taus, jets = samples[0][:300], samples[1][:100]
    assert ak.sum(held_out(jets, Part.VALIDATION).nTracks < 2) < 10
    identifier = train(*files(tmp_path, taus, jets), tmp_path / "model.onnx", overrides=ONLY_BDT)
    unseen = [
        each[300:][((each.nTracks == 1) & (each.ChPiEMEOverCaloEME != -1111))[300:]] for each in samples
    ]
    assert set(identifier(unseen[0]).identifier.tolist()) == {2}
    assert separation(identifier, unseen) > 0.75


def test_evaluating_on_the_training_files_uses_only_their_test_events(trained, samples, tmp_path):
    copy = tmp_path / "renamed.root"
    copy.write_bytes(SIGNAL.read_bytes())
    with Job() as job:
        chunks = labelled_chunks(job, copy, BACKGROUND, BranchMap())
        evaluation = study(job, chunks, Identifier.load(trained), EvaluationSettings())
    for kind, candidates in zip(("signal", "background"), samples, strict=True):
        assert sum(evaluation.classes["1p"].candidates[kind].values()) == ak.sum(
            held_out(candidates).nTracks == 1
        )


def test_what_cannot_be_trained_on_is_refused_and_leaves_nothing(samples, tmp_path):
    out = tmp_path / "out" / "model.onnx"
    with pytest.raises(InputError, match="as signal and as background"):
        train(SIGNAL, SIGNAL, out)
    with pytest.raises(InputError, match="too few candidates"):
        train(SIGNAL, BACKGROUND, out, overrides=["selection.min_pt=9000"])
    lacking = files(tmp_path, *(ak.without_field(each[:50], "dRmax") for each in samples))
    with pytest.raises(InputError, match=r"lacks TauJets\.dRmax.*variables\.without=\[dRmax\]"):
        train(*lacking, out)
    with pytest.raises(InputError, match="replace"):
        train(*lacking, lacking[0])
    assert not list(out.parent.iterdir())
