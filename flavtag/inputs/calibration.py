"""Fitting a detector's ionisation curve and timing to its tracks. That needs no truth: most are pions."""

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM, Events
from flavtag.inputs.hadrons import LIGHT_SPEED, MASSES, OUTLIER, PRIORS
from flavtag.records import IONISATION_KNOTS, KNOT_STEP, LOWEST_KNOT
from flavtag.settings import HadronResponse
from nn_core.errors import InputError
from nn_core.stats.values import Domain

Doubles = NDArray[np.float64]

MIN_TRACKS = 200
_LEAST_SPREAD, _LEAST_RESOLUTION, _MOST_OFFSET = 0.003, 0.001, 3.0
# The shares keep their priors until the curve has found the pions, and then count them as so many tracks.
_SETTLING_STEPS, _PRIOR_TRACKS = 25, 10


def hadron_measurements(events: Events) -> Doubles:
    """For each track that is no lepton: momentum, ionisation, its error, time and path; NaN where unknown."""
    tracks = events.tracks
    field = np.repeat(np.abs(events.field), np.diff(tracks.offsets))
    with np.errstate(all="ignore"):
        momentum = GEV_PER_TESLA_MM * field * np.hypot(1, tracks.helix[:, 4]) / np.abs(tracks.helix[:, 2])
    pairs = (
        np.zeros((len(tracks), 2)) if pair is None else pair for pair in (tracks.ionisation, tracks.flight)
    )
    rows = np.column_stack([momentum, *pairs]).astype(np.float64)
    rows[~(Domain().measured(rows) & (rows > 0) & (rows < 1e9))] = np.nan
    return rows if tracks.lepton is None else rows[~np.isin(np.abs(tracks.lepton), (11, 13))]


def fit_response(rows: Doubles, ionisation: bool, time: bool) -> HadronResponse:
    """From some `hadron_measurements`. What was not asked for, or hardly ever measured, is left unused."""
    fitted: dict[str, object] = {}
    ionised, timed = (rows[np.isfinite(rows[:, columns]).all(axis=1)] for columns in ([0, 1], [0, 3, 4]))
    if ionisation and len(ionised) >= MIN_TRACKS:
        fitted["ionisation"], fitted["ionisation_spread"] = _fit_ionisation(*ionised[:, :3].T)
    if time and len(timed) >= MIN_TRACKS:
        fitted["time_offset"], fitted["time_resolution"] = _fit_timing(*timed[:, [0, 3, 4]].T)
    return HadronResponse.model_validate(fitted)


def _fit_ionisation(momentum: Doubles, value: Doubles, error: Doubles) -> tuple[list[float], float]:
    """Expectation-maximisation of pions, kaons and protons, which share one curve in beta gamma.

    Their shares are fitted too, for each octave of momentum: the hardest tracks of strange jets are mostly
    kaons, and would drag down the end of the curve that only pions reach.
    """
    square = (momentum / np.array(MASSES)[:, None]) ** 2
    place = np.clip((0.5 * np.log(square) - LOWEST_KNOT) / KNOT_STEP, 0, IONISATION_KNOTS - 1).ravel()
    basis = np.maximum(1 - np.abs(place[:, None] - np.arange(IONISATION_KNOTS)), 0)
    measured, variance = np.log(value * square / (1 + square)), np.nan_to_num(error / value) ** 2
    # A knot that no track reaches follows its neighbour.
    steps = np.diff(np.eye(IONISATION_KNOTS), axis=0)
    curve, spread = np.full(IONISATION_KNOTS, np.median(measured[0])), 0.3
    priors, octave = np.array(PRIORS)[:, None], np.unique(np.floor(np.log2(momentum)), return_inverse=True)[1]
    shares = priors
    for step in range(60):
        residual = measured - (basis @ curve).reshape(measured.shape)
        total = variance + spread**2
        likelihood = shares * np.exp(-0.5 * residual**2 / total)
        chances = likelihood / (likelihood.sum(axis=0) + OUTLIER)
        if step >= _SETTLING_STEPS:
            counts = np.array([np.bincount(octave, each) for each in chances]) + _PRIOR_TRACKS * priors
            shares = (counts / counts.sum(axis=0))[:, octave]
        weight = chances / total + 1e-30
        weighted = basis.T * weight.ravel()
        curve = np.linalg.solve(weighted @ basis + 100 * steps.T @ steps, weighted @ measured.ravel())
        excess = np.average(residual**2 - variance, weights=weight / total)
        spread = float(np.sqrt(max(excess, _LEAST_SPREAD**2)))
    return np.round(curve, 5).tolist(), round(spread, 5)


def _fit_timing(momentum: Doubles, time: Doubles, path: Doubles) -> tuple[float, float]:
    """The peak of the delays against a pion. Heavier particles lie beyond it, and are clipped."""
    core = delay = time - path / LIGHT_SPEED * np.hypot(1, MASSES[0] / momentum)
    for _ in range(5):
        offset = float(np.median(core))
        resolution = max(1.4826 * float(np.median(np.abs(core - offset))), _LEAST_RESOLUTION)
        core = delay[np.abs(delay - offset) < 3 * resolution]
    if not (abs(offset) < _MOST_OFFSET and resolution < _MOST_OFFSET):
        raise InputError(
            f"tracks arrive {offset:.3g} ± {resolution:.3g} ns later than pions would. Track_time must be in"
            " ns since the collision, and Track_path in mm. To train without them: --set input.time=false"
        )
    return round(offset, 5), round(resolution, 5)
