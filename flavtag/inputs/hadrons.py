"""Pion, kaon or proton: what a track's ionisation and its time of flight say."""

from flavtag.inputs.variables import Row
from flavtag.records import IONISATION_KNOTS, KNOT_STEP, LOWEST_KNOT, HadronResponse, InputTrack
from flavtag.vertexing.elementary import exp, log, sqrt
from flavtag.vertexing.helix import KAON_MASS, PION_MASS, PROTON_MASS
from flavtag.vertexing.selection import is_measured
from flavtag.vertexing.workspace import Workspace
from flavtag.votes import vote_on_identity
from nn_core.freestanding import subroutine

MASSES, PRIORS = (PION_MASS, KAON_MASS, PROTON_MASS), (0.8, 0.13, 0.07)
LIGHT_SPEED = 299.792458
"""In mm/ns."""
OUTLIER = 1e-3
"""The least likelihood of a measurement, relative to that of a perfect one."""


@subroutine
def _is_given(value: float) -> bool:
    return is_measured(value, 1e9) and value > 0.0


@subroutine
def _ionisation_pull(response: HadronResponse, given: InputTrack, beta_gamma: float) -> float:
    place = (log(beta_gamma) - LOWEST_KNOT) / KNOT_STEP
    place = 0.0 if place < 0.0 else IONISATION_KNOTS - 1.0 if place > IONISATION_KNOTS - 1.0 else place
    knot = int(place * (1.0 - 1e-12))
    curve = response.ionisation[knot] + (place - knot) * (
        response.ionisation[knot + 1] - response.ionisation[knot]
    )
    value, square = given.ionisation[0], beta_gamma * beta_gamma
    error = given.ionisation[1] / (value + 1e-30) if _is_given(given.ionisation[1]) else 0.0
    width = sqrt(error * error + response.ionisation_spread * response.ionisation_spread)
    return (log(value * square / (1.0 + square)) - curve) / width


@subroutine
def _time_pull(response: HadronResponse, given: InputTrack, beta_gamma: float) -> float:
    expected = given.flight[1] / LIGHT_SPEED * sqrt(1.0 + 1.0 / (beta_gamma * beta_gamma))
    return (given.flight[0] - response.time_offset - expected) / response.time_resolution


@subroutine
def identify(work: Workspace, given: InputTrack, momentum: float, out: Row) -> None:
    """Fill in the chances of being a kaon and a proton. They are the priors if nothing was measured."""
    response, lepton = work.settings.hadrons, out.electron > 0.0 or out.muon > 0.0
    ionised = response.ionisation_spread > 0.0 and _is_given(given.ionisation[0])
    timed = response.time_resolution > 0.0 and _is_given(given.flight[0]) and _is_given(given.flight[1])
    odds = work.odds
    for kind in range(3):
        beta_gamma = (momentum + 1e-6) / MASSES[kind]
        by_ionisation = _ionisation_pull(response, given, beta_gamma) if ionised else 0.0
        by_time = _time_pull(response, given, beta_gamma) if timed else 0.0
        odds[kind] = PRIORS[kind] * (exp(-0.5 * by_ionisation * by_ionisation) + OUTLIER)
        odds[kind] *= exp(-0.5 * by_time * by_time) + OUTLIER
        if kind == 0 and not lepton:
            vote_on_identity(work, ionised, by_ionisation, timed, by_time)
    total = odds[0] + odds[1] + odds[2]
    out.kaon, out.proton, out.identified = odds[1] / total, odds[2] / total, ionised or timed
    out.kaon_odds = log(odds[1] / odds[0])
