"""Varied copies of training events. They go through the whole chain, so their vertices are found anew.

The copies are not what the detector sees, and the network is told which jets they are. So it learns from
them what a decay looks like, and from the real jets how often each look occurs.
"""

from dataclasses import replace

import numpy as np

from flavtag.events import Events, Floats, Tracks, without
from flavtag.results import Reconstruction, Use

VARIED = "varied"
"""In training, the input that is 1 for the jets of a copy."""
LOST, LOST_DISPLACED = 0.15, 0.3
"""The shares of the particles that a copy lacks. A b jet that is short of tracks is the hard case for c."""
SHORTEST = 0.2
"""A copy's decay lengths are this to 1 times the event's."""
# In mm. Tracks beyond these are from V0s or material, or are too vague to move.
_WIDEST_D0, _WIDEST_ERROR = 3.0, 0.3
_D0, _PHI, _Z0, _SLOPE, _D0_VARIANCE, _Z0_VARIANCE = 0, 1, 3, 4, 0, 9


def varied(events: Events, found: Reconstruction, rng: np.random.Generator, whole: bool = False) -> Events:
    """With shorter decays and fewer particles. `found` is the reconstruction of the events as they are.

    With `whole` no track is lost, since a quark's charge is read from the sum of them all.
    """
    tracks = replace(events.tracks, helix=_shortened(events.tracks, found, rng))
    if neutrals := events.neutrals:
        neutrals = without(neutrals, rng.random(len(neutrals)) < LOST)
    lost = rng.random(len(tracks)) < np.where(found.use & Use.PRIMARY_FIT, LOST, LOST_DISPLACED) * (not whole)
    return replace(events, tracks=without(tracks, lost), neutrals=neutrals)


def _shortened(tracks: Tracks, found: Reconstruction, rng: np.random.Generator) -> Floats:
    """Shrink each event towards its primary vertex. That shrinks the errors too, and noise restores them."""
    counts, helix = np.diff(tracks.offsets), np.array(tracks.helix, np.float64)
    rows = np.flatnonzero(found.use & (Use.BROKEN | Use.PILE_UP) == 0)
    event = np.repeat(np.arange(len(counts)), counts)[rows]
    (x, y, z), factor = found.primary.position[event].T, rng.uniform(SHORTEST, 1, len(counts))[event]
    sin, cos = np.sin(helix[rows, _PHI]), np.cos(helix[rows, _PHI])
    prompt = np.column_stack([y * cos - x * sin, z - (x * cos + y * sin) * helix[rows, _SLOPE]])
    misses = helix[rows][:, [_D0, _Z0]] - prompt
    errors = np.sqrt(tracks.covariance[rows][:, [_D0_VARIANCE, _Z0_VARIANCE]])
    factor[(np.abs(misses[:, 0]) > _WIDEST_D0) | (errors[:, 0] > _WIDEST_ERROR)] = 1
    noise = errors * rng.normal(size=errors.shape) * np.sqrt(1 - factor**2)[:, None]
    helix[rows[:, None], [_D0, _Z0]] = prompt + factor[:, None] * misses + noise
    return helix
