"""Refuse branches that were never filled, and helices with another experiment's signs.

Any one track can look like this by accident, and costs only itself. When all do, every jet would still get a
tag that looks sound.
"""

import numpy as np

from flavtag.events import Events
from nn_core.errors import InputError
from samples.jets.sanity import JUDGED_EVENTS, VARIANCES

_LEAST_TRACKS, _LEAST_JETS = 100, 10
_D0, _OMEGA = 0, 2


def check_filled(path: str, events: Events) -> None:
    """Refuse events whose tracks have no errors, no jet, no charge or no vertex-detector hits."""
    tracks, count = events.tracks, min(len(events), JUDGED_EVENTS)
    if (stop := tracks.offsets[count]) < _LEAST_TRACKS:
        return
    helix, covariance = tracks.helix[:stop], tracks.covariance[:stop]
    finite = np.isfinite(helix).all(axis=1) & np.isfinite(covariance).all(axis=1)
    if np.mean(finite & (helix[:, _OMEGA] != 0) & (covariance[:, VARIANCES] > 0).all(axis=1)) < 0.1:
        raise InputError(
            f"{path}: nearly every track has a NaN, no curvature or a variance of 0. Vertex fits need all"
            " five helix parameters and their covariance, Track_cov0 to Track_cov14."
        )
    if events.jets.offsets[count] >= _LEAST_JETS and not np.any(tracks.jet[:stop] >= 0):
        raise InputError(
            f"{path}: no track belongs to a jet. Track_jet must be the index of the track's jet in its event."
        )
    if not tracks.charge[:stop].any():
        raise InputError(
            f"{path}: Track_charge is always 0, which marks the tracks of a V0 and leaves them out."
            " Give +1 or -1."
        )
    if tracks.hits is not None and not tracks.hits[:stop, 0].any():
        raise InputError(
            f"{path}: Track_vertexHits is always 0. If the counts are not known, give -1 or leave it out."
        )


def check_signs(path: str, events: Events) -> None:
    """Refuse events whose omega or d0 has the opposite sign to LCIO's."""
    tracks, count = events.tracks, min(len(events), JUDGED_EVENTS)
    if (stop := tracks.offsets[count]) < _LEAST_TRACKS:
        return
    # A field along -z bends every track the other way.
    along_z = np.repeat(events.field[:count] > 0, np.diff(tracks.offsets[: count + 1]))
    dd, pd, pp = tracks.covariance[:stop, :3].T
    with np.errstate(all="ignore"):
        opposite, correlation = tracks.charge[:stop] * tracks.helix[:stop, _OMEGA] < 0, pd / np.sqrt(dd * pp)
    if np.mean(opposite & along_z) > 0.5:
        raise InputError(
            f"{path}: Track_omega has the opposite sign to Track_charge, and must have the same."
            f" {_remedy(_OMEGA)}."
        )
    # A track is measured far from its perigee, so a larger phi always goes with a smaller d0.
    if np.mean(correlation > 0.3) > 0.5:
        raise InputError(
            f"{path}: Track_cov1 is mostly positive, so Track_d0 has the opposite sign to LCIO's, in which"
            f" the perigee is (-d0 sin phi, d0 cos phi). {_remedy(_D0)}."
        )


def _remedy(parameter: int) -> str:
    row, column = np.tril_indices(5)
    mixed = np.flatnonzero((row == parameter) != (column == parameter))
    return f"Change its sign, and that of {', '.join(f'Track_cov{element}' for element in mixed)}"
