"""What a trigger relies on: no state in the workspace, no floating-point trap, no stray access."""

import ctypes
import ctypes.util
import hashlib
import os
import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from flavtag import ChainSettings, Jets, reconstruct
from flavtag.chain import empty_outputs, pack_events, pack_settings, row_widths, run_chain, workspace
from flavtag.checks import NAMES
from flavtag.kernel import reconstruct_events
from flavtag.records import MAX_EVENT_JETS, MAX_EVENT_TRACKS, MAX_JET_TRACKS, Depth, Leptons
from nn_core import InputError
from support.jets import RESPONSE, faulty_events, with_neutrals
from support.toy_jets import AXIS, event_of, prompt, spray, with_tracks

SETTINGS, DEPTH = ChainSettings(neutrals=True, hadrons=RESPONSE, skip_checks=NAMES), Depth.PARTICLE_INPUTS
SIGNALLING_NAN = 0x7FF0000000000001


def at_the_limits():
    """A full jet of tracks that all meet, a full jet of pairs, and the most jets and tracks."""
    rng = np.random.default_rng(2)
    particles = spray(rng, (0, 0, 0), MAX_JET_TRACKS)
    for pair in range(MAX_JET_TRACKS // 2):
        particles += spray(rng, (1 + 0.1 * pair) * AXIS, 2, jet=1)
    particles += spray(rng, (0, 0, 0), MAX_EVENT_TRACKS - len(particles), np.zeros(3), -1, spread=1.0)
    events = event_of(particles)
    jets = Jets(np.array([0, MAX_EVENT_JETS]), np.tile(events.jets.momentum, (MAX_EVENT_JETS, 1)))
    return with_neutrals(replace(events, jets=jets))


def digest(events):
    found, inputs = run_chain(events, SETTINGS, DEPTH)
    arrays = found.use, found.vertex, found.primary.position, found.secondary.covariance, found.significance
    arrays += found.vertex_charge, inputs["jet"], inputs["tracks"].values, inputs["neutrals"].values
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def test_the_workspace_may_hold_anything():
    events, digests = faulty_events(), set()
    for word in (0, -1, SIGNALLING_NAN, 3):
        workspace().view(np.int64)[:] = word
        digests.add(digest(events))
    assert len(digests) == 1


@pytest.mark.parametrize("events", [faulty_events, lambda: with_neutrals(event_of([]))])
def test_no_invalid_operation_division_by_zero_or_overflow_is_flagged(events):
    traps = {"x86_64": 0x01 | 0x04 | 0x08, "aarch64": 0x01 | 0x02 | 0x04}[platform.machine()]
    libm, given = ctypes.CDLL(ctypes.util.find_library("m")), pack_events(events(), SETTINGS)
    arguments = (
        pack_settings(SETTINGS, DEPTH, Leptons.UNUSED),
        given,
        empty_outputs(given, row_widths(SETTINGS, DEPTH)),
        workspace(),
    )
    reconstruct_events(*arguments)
    workspace().view(np.int64)[:] = SIGNALLING_NAN
    libm.feclearexcept(traps)
    assert reconstruct_events(*arguments) == 0
    assert libm.fetestexcept(traps) == 0


def test_the_oldest_cpu_gives_the_same_bits_and_stays_inside_its_arrays():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    child = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert child.stdout.split() == [digest(faulty_events()), digest(at_the_limits())], child.stderr


def test_arrays_that_do_not_fit_together_are_refused():
    events = event_of(prompt(np.random.default_rng(0)))
    many = Jets(np.array([0, 1001]), np.ones((1001, 4)))
    for wrong, message in (
        (with_tracks(events, offsets=np.array([0, 13])), "must rise from 0"),
        (with_tracks(events, offsets=np.array([0, 5, 12])), "need 2 offsets"),
        (
            with_tracks(events, covariance=np.ones((12, 21))),
            r"Tracks.covariance should have shape \(12, 15\)",
        ),
        (replace(events, jets=Jets(np.array([0, 1]), np.ones((1, 3)))), "px, py, pz and energy"),
        (replace(events, jets=many), "1001 jets, and the limit is 1000"),
    ):
        with pytest.raises(InputError, match=message):
            reconstruct(wrong)


if __name__ == "__main__":
    print(digest(faulty_events()), digest(at_the_limits()))
