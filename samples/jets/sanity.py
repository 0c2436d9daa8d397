"""Refuse tracks in the wrong units.

Impact parameters differ tenfold between honest detectors and samples, so their size cannot tell cm from mm.
Ratios that physics or geometry fix can.
"""

from dataclasses import dataclass

import numpy as np

from flavtag.events import Events, Floats
from nn_core.errors import InputError
from samples.jets.field import momenta

JET_ENERGY = (0.5, 2000.0)
JET_MOMENTUM = (0.05, 1000.0)
"""Where the medians lie at any collider, in GeV."""

_EVENTS = 200
_CM = "If all lengths are in cm, give --branches a YAML file with the line 'units: [cm]'"


@dataclass(frozen=True)
class _Ratio:
    """Its median lies between `low` and `high` in any tracker. Fewer than `least` values prove nothing."""

    text: str
    low: float
    high: float
    least: int
    remedy: str

    def check(self, path: str, values: Floats) -> None:
        values = values[np.isfinite(values) & (values > 0)]
        if len(values) >= self.least and not self.low <= (median := float(np.median(values))) <= self.high:
            raise InputError(
                f"{path}: {self.text} has a median of {median:.3g}, but should lie between {self.low:g} and"
                f" {self.high:g}. {self.remedy}."
            )


_CHARGED_SHARE = _Ratio(
    "the share of a jet's energy in its tracks, from Track_omega and the field,",
    0.15,
    3,
    6,
    f"Track_omega is probably not in 1/mm, or the field not in tesla. {_CM}; for this branch alone,"
    " 'Track_omega: {unit: 1/cm}'. To give the field, --set input.field=B",
)
# The error on d0 is that on phi times the distance to the first hits, and no beam pipe is thinner than this.
_LEVER_ARM = _Ratio(
    "sqrt(Track_cov0 / Track_cov2), the radius of the innermost hits in mm,",
    6,
    2000,
    15,
    f"Track_cov0 is probably not in mm^2, or the covariance is not the lower triangle by rows. {_CM};"
    " for this branch alone, 'Track_cov0: {unit: cm^2}'",
)
_SIGNIFICANCES = {
    # Most tracks are prompt, unless the beams are off centre. In z they may be far apart.
    name: _Ratio(
        f"abs(Track_{name}) in units of its error",
        0.25,
        high,
        30,
        f"Track_{name} is probably not in mm. Give --branches a YAML file with a line such as"
        f" 'Track_{name}: {{unit: cm}}'",
    )
    for name, high in (("d0", 300), ("z0", np.inf))
}


def check_tracks(path: str, events: Events) -> None:
    """Refuse the events if their field, curvatures, impact parameters or errors cannot be right."""
    count = min(len(events), _EVENTS)
    tracks, jets = events.tracks, events.jets
    event = np.repeat(np.arange(count), np.diff(tracks.offsets[: count + 1]))
    helix, covariance, jet = (
        column[: len(event)] for column in (tracks.helix, tracks.covariance, tracks.jet)
    )
    if len(event) and not np.any(np.abs(events.field) > 0):
        raise InputError(
            f"{path}: the magnetic field is {events.field[0]}. Give it in tesla: --set input.field=B"
        )

    with np.errstate(all="ignore"):
        momentum = np.linalg.norm(momenta(helix, events.field[event]), axis=1)
        in_jet = (jet >= 0) & (jet < np.diff(jets.offsets)[event]) & np.isfinite(momentum)
        charged = np.bincount((jets.offsets[event] + jet)[in_jet], momentum[in_jet])
        _CHARGED_SHARE.check(path, charged / jets.momentum[: len(charged), 3])
        _LEVER_ARM.check(path, np.sqrt(covariance[:, 0] / covariance[:, 2]))
        _SIGNIFICANCES["d0"].check(path, np.abs(helix[:, 0]) / np.sqrt(covariance[:, 0]))
        _SIGNIFICANCES["z0"].check(path, np.abs(helix[:, 3]) / np.sqrt(covariance[:, 9]))
