"""The call from tracks to tags in a compiled tagger. `make cpp-flavour-everywhere` adds valgrind and ARM."""

import ctypes
import os
import re
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import hltml
from benchmarks.tag_events import build_program, run_program
from flavtag import ChainSettings
from flavtag.chain import pack_events
from flavtag.layout import from_awkward
from flavtag.native.call import EVENT, EVENT_TAGS, JET_TAGS
from hltml.flavour.models import load_tagger
from support.jets import branches, faulty_events, read
from support.native import CC, CXX, STRICT, needs_compilers, output_of
from support.toy_jets import collisions, event_of

pytestmark = needs_compilers
everywhere = pytest.mark.skipif(
    not os.environ.get("HLTML_EVERYWHERE"), reason="run by make cpp-flavour-everywhere"
)

# A track tagger that needs neutral particles, and the nine nets.
MODELS = {"tracks": Path(__file__).parent / "fixtures/format1.onnx", "lcfi": "demo-lcfi"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    taggers = {name: load_tagger(model) for name, model in MODELS.items()}
    return {
        name: (build_program(tagger, tmp_path_factory.mktemp(name)), tagger)
        for name, tagger in taggers.items()
    }


@pytest.mark.parametrize("name", MODELS)
def test_eight_threads_of_cpp_give_the_bits_of_python(programs, name):
    run_program(*programs[name], faulty_events(), threads=8)


def test_the_beam_spot_and_the_primary_vertex_reach_the_chain(programs):
    hard, soft = collisions()
    events = event_of(hard + soft, np.random.default_rng(0))
    run_program(
        *programs["lcfi"],
        replace(events, beam_spot=np.array([[0, 0, 1e-3, 1e-3]]), primary_z=np.array([25.0])),
    )


@pytest.mark.parametrize(
    "file", ["jets/ild_500gev", "jets/edm4hep_fcc_2021", "faults/delphes_ttbar_pileup50"]
)
def test_real_events_pass_the_checks_one_at_a_time(programs, reference_data, file):
    run_program(*programs["lcfi"], read(reference_data / f"{file}.root"))


@everywhere
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("runner", ["valgrind -q --error-exitcode=1", "qemu-x86_64 -cpu Nehalem"])
def test_valgrind_and_the_oldest_cpu(programs, name, runner):
    run_program(*programs[name], faulty_events(), runner=runner.split())


@everywhere
@pytest.mark.parametrize("name", MODELS)
def test_arm_gives_the_same_bits(name, tmp_path):
    tagger = load_tagger(MODELS[name])
    program = build_program(tagger, tmp_path, "aarch64", "aarch64-linux-gnu-g++")
    run_program(program, tagger, faulty_events(), runner=["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])


def test_the_example_finds_its_two_decays_and_the_header_is_c99(tmp_path):
    hltml.model_compile("demo-flav", tmp_path / "btag", name="btag")
    source = Path(__file__).parents[2] / "examples/flavour_tags.cpp"
    output_of(CXX, "-std=c++17", *STRICT, "-Ibtag", source, "btag/libbtag.a", "-o", "example", cwd=tmp_path)
    printed = output_of(tmp_path / "example")
    assert "3 tracks at (2.40, 1.20, 0.90) mm\n  2 tracks at (4.00, 2.10, 1.40) mm\njet 1" in printed
    heavy, light = map(float, re.findall(r"btag ([\d.]+)", printed))
    assert heavy > 0.9 > 0.1 > light
    output_of(CC, "-std=c99", *STRICT, "-fsyntax-only", "-xc", "btag/btag.h", cwd=tmp_path)


class Call:
    """The arguments of `tagger_tag` for one sound event, to be spoilt."""

    def __init__(self, program):
        self.library = ctypes.CDLL(str(program.with_name("libtagger.so")))
        self.library.tagger_error.restype = ctypes.c_char_p
        self.library.tagger_tag.argtypes = [ctypes.c_void_p] * 3
        self.workspace = np.full(self.library.tagger_workspace_size() + 1, 0xFF, np.uint8)[1:]
        given = pack_events(from_awkward(ak.Array(branches(slice(1)))), ChainSettings())
        self.jets, self.tracks = given.jets, np.resize(given.tracks, 10_001)
        self.neutrals, self.out = np.zeros(1, given.neutrals.dtype), np.zeros(2, JET_TAGS)
        self.event, self.tags = np.zeros(1, EVENT), np.zeros(1, EVENT_TAGS)
        self.event["whole"], self.event["n_jets"], self.event["n_tracks"] = given.events, 2, len(given.tracks)
        for name in ("jets", "tracks", "neutrals"):
            self.event[name] = getattr(self, name).ctypes.data
        self.tags["jets"] = self.out.ctypes.data

    def __call__(self, null=None):
        addresses = [
            None if name == null else getattr(self, name).ctypes.data
            for name in ("event", "tags", "workspace")
        ]
        status = self.library.tagger_tag(*addresses)
        return status and self.library.tagger_error(status).decode()


@pytest.fixture
def call(programs):
    return Call(programs["tracks"][0])


def test_only_the_jets_results_need_room_and_an_event_may_be_empty(call):
    assert call() == 0
    assert call.out["n_vertices"].all()
    call.event["n_jets"] = call.event["n_tracks"] = call.event["jets"] = call.event["tracks"] = call.tags[
        "jets"
    ] = 0
    assert call() == 0


@pytest.mark.parametrize("null", ["event", "tags", "workspace"])
def test_a_null_argument_gives_a_status(call, null):
    assert "null" in call(null)


@pytest.mark.parametrize(
    ("array", "field", "value", "message"),
    [
        ("event", "jets", 0, "null"),
        ("event", "tracks", 0, "null"),
        ("tags", "jets", 0, "null"),
        ("event", "n_tracks", -1, "negative"),
        ("event", "n_neutrals", -(2**62), "negative"),
        ("event", "n_jets", 2**40, "more than 1000 jets"),
    ],
)
def test_bad_pointers_and_counts_give_a_status(call, array, field, value, message):
    getattr(call, array)[field] = value
    assert message in call()


@pytest.mark.parametrize(
    ("array", "field", "value", "message"),
    [
        ("event", "neutrals", 0, "neutral particles"),
        ("event", "n_tracks", 10_001, "more than 10000 tracks"),
        ("event", "n_tracks", 5000, "more than 500 tracks"),
        ("tracks", "jet", 2, "a track belongs to a jet"),
        ("neutrals", "jet", 2, "a neutral particle belongs to a jet"),
        ("tracks", "hits", 0, "not known, give -1"),
        ("tracks", "covariance", 0, "variance of 0"),
    ],
)
def test_a_refused_event_passes_no_cut_and_spoils_no_later_one(call, array, field, value, message):
    call.event["n_neutrals"] = array == "neutrals"
    call()
    good, kept = call.out.copy(), getattr(call, array).copy()
    getattr(call, array)[field] = value
    assert message in call()
    assert np.isnan(call.out["tags"]).all()
    getattr(call, array)[...] = kept
    assert call() == 0
    assert call.out.tobytes() == good.tobytes()
