"""Refuse tracks in the wrong units.

Impact parameters differ tenfold between honest detectors and samples, so their size cannot tell cm from mm.
Ratios that physics or geometry fix can.
"""

from dataclasses import dataclass

import numpy as np

from flavtag.directions import angles
from flavtag.events import Events, Floats
from nn_core.errors import InputError
from samples.jets.field import momenta
from samples.jets.settings import MAX_FIELD

JUDGED_EVENTS = 200
VARIANCES = (0, 2, 5, 9, 14)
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
# The error on d0 or z0 is that on the angle times the distance to the first hits, and no beam pipe is thin.
_LEVER_ARMS = {
    (offset, angle): _Ratio(
        f"sqrt(Track_cov{offset} / Track_cov{angle}), the radius of the innermost hits in mm,",
        6,
        500,
        15,
        f"Track_cov{offset} is probably not in mm^2, or the covariance is not the lower triangle by rows."
        f" {_CM}; for this branch alone, 'Track_cov{offset}: {{unit: cm^2}}'",
    )
    for offset, angle in ((0, 2), (9, 14))
}
# Most tracks are prompt. Beams that are off centre widen d0, and pile-up widens z0 without limit.
_D0, _Z0 = (
    _Ratio(
        f"{what} in units of its error",
        0.25,
        high,
        30,
        f"Track_{name} is probably not in mm. Give --branches a YAML file with a line such as"
        f" 'Track_{name}: {{unit: cm}}'",
    )
    for name, what, high in (
        ("d0", "Track_d0", 300),
        ("z0", "the difference of Track_z0 within events", np.inf),
    )
)

_OFF_AXIS = _Ratio(
    "the angle in radians between a jet and the sum of its tracks",
    0,
    0.4,
    6,
    "Track_phi must be in radians, Track_tanLambda must be pz/pT, and Track_jet must index the jets that"
    " Jet_px holds, from 0",
)


def check_tracks(path: str, events: Events) -> None:
    """Refuse the events if their field, helices, errors or assignment to jets cannot be right."""
    count = min(len(events), JUDGED_EVENTS)
    tracks, jets = events.tracks, events.jets
    event = np.repeat(np.arange(count), np.diff(tracks.offsets[: count + 1]))
    rows = slice(len(event))
    helix, covariance, jet = tracks.helix[rows], tracks.covariance[rows], tracks.jet[rows]
    field = np.abs(events.field)
    if len(event) and not np.any((field > 0) & (field <= MAX_FIELD)):
        raise InputError(
            f"{path}: the magnetic field comes to {field[0]:g} T. Give it in tesla with --set input.field=B"
            " or, if it is implied by curvatures in other units, give --branches a YAML file with a line"
            " such as 'Track_omega: {unit: 1/m}'."
        )
    if len(event) >= 15 and np.mean((covariance[:, VARIANCES] < 0).any(axis=1)) > 0.5:
        raise InputError(
            f"{path}: most tracks have a negative variance. Track_cov0 to Track_cov14 must be the lower"
            " triangle by rows, with the variances at 0, 2, 5, 9 and 14. --branches can reorder them."
        )

    with np.errstate(all="ignore"):
        vectors = momenta(helix, field[event])
        momentum = np.linalg.norm(vectors, axis=1)
        in_jet = (jet >= 0) & (jet < np.diff(jets.offsets)[event]) & np.isfinite(momentum)
        owner = (jets.offsets[event] + jet)[in_jet]
        charged = np.bincount(owner, momentum[in_jet])
        total = np.array([np.bincount(owner, component[in_jet]) for component in vectors.T], np.float64).T
        _OFF_AXIS.check(path, angles(total, jets.momentum[: len(charged), :3]))
        _CHARGED_SHARE.check(path, charged / jets.momentum[: len(charged), 3])
        for (offset, angle), ratio in _LEVER_ARMS.items():
            ratio.check(path, np.sqrt(covariance[:, offset] / covariance[:, angle]))
        _D0.check(path, np.abs(helix[:, 0]) / np.sqrt(covariance[:, 0]))
        steps = np.abs(np.diff(helix[:, 3])) / np.sqrt(covariance[1:, 9] + covariance[:-1, 9])
        _Z0.check(path, steps[np.diff(event) == 0])
