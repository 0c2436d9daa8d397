"""Each form that a tau ntuple takes gives the scores of the clean one, or a message that names the cause."""

import awkward as ak
import numpy as np
import pytest
import uproot

from hltml.tau.score import Decided, score
from nn_core import InputError
from support.taus import FIELDS, assert_same, mixed, nested, replaced, scored, write

ENERGIES = (
    "TauJets.pt",
    "TauJets.ptJetSeed",
    "TauJets.massTrkSys",
    "TauJets.mEflowApprox",
    "TauTracks.pt",
    "TauClusters.et",
)
LENGTHS = {"TauTracks.d0": 1, "TauTracks.z0sinThetaTJVA": 1, "TauClusters.CENTER_LAMBDA": 1}
LENGTHS |= {"TauClusters.SECOND_R": 2, "TauClusters.SECOND_LAMBDA": 2}


@pytest.fixture(scope="module")
def branches():
    return mixed(40)


@pytest.fixture(scope="module")
def clean(branches):
    return scored(branches)


@pytest.fixture
def run(tmp_path):
    """Write a file, score it, and read the result."""

    def call(content, rntuple=False, tree="tree", **options):
        score(write(tmp_path / "in.root", content, tree, rntuple), "demo", tmp_path / "out.root", **options)
        return read(tmp_path / "out.root")

    return call


@pytest.fixture
def refusal(cli, tmp_path):
    """Write a file that must be refused, and return the message."""

    def call(branches):
        result = cli(
            "tau",
            "score",
            write(tmp_path / "in.root", branches),
            "--model",
            "demo",
            "-o",
            tmp_path / "out.root",
        )
        assert result.code == 1
        assert "in.root" in result.err
        assert not (tmp_path / "out.root").exists()
        return result.err

    return call


def read(path):
    with uproot.open(path) as file:
        return file["taus"].arrays(library="np")


def renamed(branches, *changes):
    for old, new in changes:
        branches = {name.replace(old, new): values for name, values in branches.items()}
    return branches


def without(branches, *endings):
    return {name: values for name, values in branches.items() if not name.endswith(endings)}


def test_the_output_has_an_entry_for_each_candidate_in_input_order(cli, tmp_path, branches, clean):
    parts = {"b.root": slice(0, 50), "empty.root": slice(0, 0), "a.root": slice(50, 80)}
    files = [
        write(tmp_path / name, {k: v[rows] for k, v in branches.items()}) for name, rows in parts.items()
    ]
    result = cli("tau", "score", *files, "--model", "demo", "-o", tmp_path / "out.root")
    assert (result.code, "80 candidates" in result.err) == (0, True)
    found = read(tmp_path / "out.root")
    assert list(found) == ["file", "entry", *FIELDS, "file_id"]
    assert found["file"].tolist() == [0] * 50 + [2] * 30
    assert found["entry"].tolist() == [*range(50), *range(30)]
    assert_same(found, clean)


@pytest.mark.parametrize(
    ("tree", "changes"),
    [
        ("tautree", [("Tracks.d0", "Tracks.d0TJVA"), ("sinTheta", "sintheta")]),
        ("tree", [(".", "_")]),
        (
            "taus",
            [
                ("TauJets.", "TAU_"),
                ("TauClusters.", "TAU_cls_"),
                ("TauTracks.pt", "trackPt"),
                ("TauTracks.", "TAU_trk_"),
            ],
        ),
        ("t", [("TauJets.", ""), ("TauTracks.", "trk_"), ("TauClusters.", "cls_"), ("SECOND_R", "second_r")]),
    ],
    ids=["2025 trigger", "underscores", "TAU_", "bare"],
)
def test_other_spellings_need_no_branch_map(run, branches, clean, tree, changes):
    assert_same(run(renamed(branches, *changes), tree=tree), clean)


def test_an_rntuple_of_flat_or_of_nested_fields_is_read(run, branches, clean):
    assert_same(run(renamed(branches, (".", "_")), rntuple=True), clean)
    candidates = nested(branches)
    assert_same(run({name: candidates[name] for name in candidates.fields}, rntuple=True), clean)


def test_doubles_and_other_integers_are_read(run, branches, clean):
    wider = {n: ak.values_astype(x, np.int16 if ".n" in n else np.float64) for n, x in branches.items()}
    assert_same(run(wider), clean)


def test_unsorted_constituents_are_sorted(run, branches):
    # Equal values keep their order, so they would not sort back.
    keys = ("TauTracks.pt", "TauClusters.et")
    untied = branches | {key: branches[key] * (1 - 1e-5 * ak.local_index(branches[key])) for key in keys}
    assert_same(run({name: x[:, ::-1] if x.ndim > 1 else x for name, x in untied.items()}), scored(untied))


def test_a_file_with_an_entry_for_each_event_gives_one_for_each_candidate(run, branches):
    counts, mu = [3, 0, 1, 76, 0], np.array([20, 30, 40, 50, 60], np.float32)
    events = {name: ak.unflatten(x, counts) for name, x in without(branches, ".mu").items()}
    spelling = [
        ("TauJets.", "TauJetsAuxDyn_"),
        ("TauTracks.", "TauJetsAuxDyn_trk_"),
        ("TauClusters.", "TauJetsAuxDyn_cls_"),
    ]
    found = run(renamed(events, *spelling) | {"averageInteractionsPerCrossing": mu}, True, "CollectionTree")
    assert found["entry"].tolist() == np.repeat(range(5), counts).tolist()
    assert_same(found, scored(branches | {"TauJets.mu": np.repeat(mu, counts)}))


def test_arrays_of_fixed_size_lose_their_padding(run, branches, clean):
    def padded(x):
        return ak.to_numpy(ak.fill_none(ak.pad_none(ak.values_astype(x, np.float32), 64, clip=True), -999))

    fixed = {n: padded(x) if x.ndim > 1 else x for n, x in branches.items()}
    assert_same(run(fixed), clean)


def test_a_branch_map_renames(run, tmp_path, branches, clean):
    (tmp_path / "map.yaml").write_text("TauTracks.d0: impact\n")
    assert_same(run(renamed(branches, ("TauTracks.d0", "impact")), branches=tmp_path / "map.yaml"), clean)


@pytest.mark.parametrize(
    ("unit", "sizes"), [("GeV", dict.fromkeys(ENERGIES, 1e3)), ("cm", {k: 10**n for k, n in LENGTHS.items()})]
)
def test_other_units_are_refused_with_the_line_that_mends_them(
    run, refusal, tmp_path, branches, clean, unit, sizes
):
    other = branches | {
        name: ak.values_astype(branches[name], np.float64) / size for name, size in sizes.items()
    }
    line = f"units: [{unit}]"
    assert line in refusal(other)
    (tmp_path / "map.yaml").write_text(line)
    assert_same(run(other, branches=tmp_path / "map.yaml"), clean)


@pytest.mark.parametrize("factor", [0.5, 3])
def test_an_ordinary_difference_between_detectors_is_not_refused(run, branches, factor):
    other = branches | {name: branches[name] * factor for name in (*ENERGIES, *LENGTHS)}
    assert run(other)["identifier"].all()


def test_a_missing_branch_is_an_error_that_points_to_the_bdt(run, refusal, branches):
    lacking = without(branches, "SECOND_R")
    message = refusal(lacking)
    assert "lacks TauClusters.SECOND_R" in message
    assert "--identifier bdt" in message
    assert set(run(lacking, identifier="bdt")["identifier"]) == {2}


@pytest.mark.parametrize(
    ("prefix", "change", "message"),
    [
        ("TauClusters", lambda x: x[:, :0], "all 80 candidates have an empty list of clusters"),
        ("TauTracks", lambda x: x[:, :0], "empty list of tracks"),
        ("TauTracks.d0", lambda x: x * np.nan, "TauTracks.d0 is NaN for all"),
        ("TauTracks.d0", lambda x: x[:, :2], "differ in their number of tracks"),
        ("TauTracks.d0", lambda x: np.full(80, 0.05), "should hold a list of numbers"),
    ],
)
def test_a_fault_in_every_candidate_is_an_error_and_no_fallback(refusal, branches, prefix, change, message):
    assert message in refusal({n: change(x) if n.startswith(prefix) else x for n, x in branches.items()})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TauJets.mu", -999),
        ("TauJets.centFrac", np.nan),
        ("TauJets.nTracks", np.inf),
        ("TauJets.ptJetSeed", np.nan),
        ("TauClusters.SECOND_R", -1111),
    ],
)
def test_a_branch_that_was_never_filled_is_an_error(refusal, name, value):
    branches = mixed()
    assert f"{name} is impossible or undefined" in refusal(branches | {name: branches[name] * 0.0 + value})


def test_a_file_of_one_prong_taus_needs_no_flight_path(run):
    branches = mixed(400)
    one_prong = {name: values[branches["TauJets.nTracks"] == 1] for name, values in branches.items()}
    assert len(one_prong["TauJets.pt"]) > 100
    assert ak.all(one_prong["TauJets.trFlightPathSig"] == -1111)
    assert set(run(one_prong)["identifier"]) == {1}


def test_an_input_is_not_replaced_by_way_of_a_folder_yet_to_be_made(tmp_path, branches):
    before = write(tmp_path / "in.root", branches).read_bytes()
    with pytest.raises(InputError, match="would replace the input"):
        score(tmp_path / "in.root", "demo", tmp_path / "new" / ".." / "in.root")
    assert (tmp_path / "in.root").read_bytes() == before


def test_broken_candidates_are_counted(tmp_path, branches):
    broken = {"TauJets.centFrac": 3, "TauClusters.et": 7}
    changed = branches | {name: replaced(branches[name], row, np.nan) for name, row in broken.items()}
    decided = score(write(tmp_path / "in.root", changed), "demo", tmp_path / "out.parquet")
    assert decided == Decided(network=78, bdt=1, unscored=1)


def test_the_real_atlas_candidates_are_scored_without_a_branch_map(reference_data, tmp_path):
    real = reference_data / "tau" / "atlas_taus.root"
    # Two have a track that misses the vertex by several cm, where our simulation stops at 1 cm.
    assert score(real, "demo", tmp_path / "out.root") == Decided(network=9, bdt=0, unscored=0, far_out=2)
    assert score(f"{real}:hlt", "demo", tmp_path / "hlt.root", identifier="bdt") == Decided(0, 17, 0)


def test_derived_inputs_equal_those_that_atlas_stored(reference_data):
    from tauid.records import from_awkward

    with uproot.open(reference_data / "tau" / "atlas_taus.root") as file:
        stored = file["tree"].arrays(filter_name="Tau*", how=dict)
    derived = [
        name for name in stored if name.endswith((".dEta", ".dPhi", ".et", "AndExp", "absipSigLeadTrk"))
    ]
    found = from_awkward(ak.Array(without(stored, *derived)), ["TauJets.pt", *derived]).columns
    assert len(derived) == 7
    for name in derived:
        assert found[name] == pytest.approx(ak.to_numpy(ak.ravel(stored[name])), rel=1e-5, abs=1e-6), name


def test_the_plain_hit_counts_of_2018_stand_in_for_the_triggers(run, branches, clean):
    changes = [("nIBLHitsAndExp", "nInnermostPixelHits"), ("PlusDeadSensors", "")]
    assert_same(run(renamed(branches, *changes)), clean)


def test_a_constant_branch_is_refused_unless_the_user_vouches_for_it(run, refusal, tmp_path):
    branches = mixed() | {"TauJets.SumPtTrkFrac": np.zeros(300, np.float32)}
    message = refusal(branches)
    assert "in.root" in message and "SumPtTrkFrac is 0 in 300 of 300" in message
    (tmp_path / "map.yaml").write_text(" ".join(message.split()).split('"')[1])
    assert set(run(branches, branches=tmp_path / "map.yaml")["identifier"]) == {1}
