"""Faults of a whole sample: wrong units, other conventions, branches that were never filled.

Any one track or jet can look like this by accident, and costs only itself. When most do, every jet would
still get a tag that looks sound. So each casts a vote on each check, in `flavtag.votes`, and the events are
refused if clearly too many vote against.

Impact parameters differ tenfold between honest detectors, so their size cannot tell cm from mm. Ratios that
physics or geometry fix can.
"""

from dataclasses import dataclass

import numpy as np

from flavtag.events import HELIX

MAX_FIELD = 12.0
"""In tesla: far above any collider's solenoid."""


@dataclass(frozen=True)
class Check:
    """It fails if, of `least` votes or more, significantly more than `share` are against."""

    name: str
    fault: str
    least: int
    share: float = 0.5


def _line(line: str) -> str:
    return f"for a file, give --branches a YAML file with a line such as '{line}'"


def _flip(parameter: int) -> str:
    row, column = np.tril_indices(5)
    mixed = np.flatnonzero((row == parameter) != (column == parameter))
    return f"Change its sign, and that of {', '.join(f'Track_cov{element}' for element in mixed)}"


_CM = f"If all lengths are in cm, convert them or, {_line('units: [cm]')}"
_FIELD = "Give the field in tesla (--set input.field=B)"
_WANTED = dict.fromkeys(HELIX, "Vertex fits need all five helix parameters")
_WANTED |= {"phi": "Track_phi must be in radians", "charge": "Give +1 or -1"}

# The first that fails is reported, so causes come before their effects.
CHECKS = (
    Check(
        "field",
        f"the magnetic field is 0, undefined or above {MAX_FIELD:g} T. {_FIELD}. If it is implied by"
        f" curvatures in other units, {_line('Track_omega: {unit: 1/m}')}",
        2,
    ),
    *(
        Check(f"impossible_{name}", f"Track_{name} is mostly impossible or undefined. {wanted}", 15)
        for name, wanted in _WANTED.items()
    ),
    Check(
        "no_charge",
        "Track_charge is always 0, which marks the tracks of a V0 and leaves them out. Give +1 or -1",
        100,
        1,
    ),
    *(
        Check(
            f"constant_{name}",
            f"Track_{name} is the same for nearly every track, so it was never filled",
            100,
            0.9,
        )
        for name in _WANTED
    ),
    Check(
        "negative_variance",
        "most tracks have a negative variance. Track_cov0 to Track_cov14 must be the lower triangle by rows,"
        " with the variances at 0, 2, 5, 9 and 14. For a file, --branches can reorder them",
        15,
    ),
    Check(
        "no_covariance",
        "most tracks have a variance of 0 or a NaN in their covariance. Vertex fits need all of Track_cov0 to"
        " Track_cov14",
        15,
    ),
    *(
        Check(
            f"{name}_error",
            f"sqrt(Track_cov{offset} / Track_cov{angle}), the radius of the innermost hits, is mostly"
            f" outside 6 to 500 mm. Track_cov{offset} must be in mm^2, and the covariance the lower triangle"
            f" by rows. {_CM}, or 'Track_cov{offset}: {{unit: cm^2}}' for that branch alone",
            10,
        )
        for name, offset, angle in (("d0", 0, 2), ("z0", 9, 14))
    ),
    Check(
        "broken",
        "most tracks are broken: their covariance is not positive definite, or they have no curvature."
        " Track_cov0 to Track_cov14 must be the lower triangle by rows, all in mm and radians",
        15,
    ),
    Check(
        "no_hits",
        "Track_vertexHits is always 0. If the counts are not known, give -1 or leave it out",
        100,
        1,
    ),
    Check("zero_hits", "most tracks have no hit in any detector. If the counts are not known, give -1", 5),
    Check(
        "impossible_jet",
        "most jets have a momentum that is 0 or undefined, or less energy than momentum. Jet_px, Jet_py,"
        " Jet_pz and Jet_e must be a four-momentum in GeV",
        6,
    ),
    Check(
        "empty_jets",
        "no track belongs to a jet. Track_jet must be the index of the track's jet in its event",
        20,
        1,
    ),
    Check(
        "off_axis",
        "most jets are over 0.4 rad from the sum of their tracks. Track_phi must be in radians,"
        " Track_tanLambda must be pz/pT, and Track_jet must index the jets that Jet_px holds, from 0",
        6,
    ),
    Check(
        "charged_share",
        "by Track_omega and the field, most jets have under 0.15 or over 3 times their energy in tracks."
        f" Track_omega must be in 1/mm, the jets in GeV and the field in tesla. {_CM}, or"
        " 'Track_omega: {unit: 1/cm}' for that branch alone",
        6,
    ),
    Check(
        "high_field",
        "in this magnetic field, many jets have more momentum in tracks than they have energy, so it is too"
        f" high. {_FIELD}",
        50,
        0.15,
    ),
    Check(
        "low_field",
        f"in this magnetic field, hardly a jet has 55% of its energy in tracks, so it is too low. {_FIELD}",
        100,
        0.93,
    ),
    Check(
        "d0_unit",
        "Track_d0 is mostly under 0.25 or over 300 times its error. It must be in mm;"
        f" {_line('Track_d0: {unit: cm}')}",
        30,
    ),
    Check(
        "z0_unit",
        "within events, Track_z0 mostly differs by under 0.25 times its error. It must be in mm;"
        f" {_line('Track_z0: {unit: cm}')}",
        30,
    ),
    Check(
        "omega_sign",
        f"Track_omega has the opposite sign to Track_charge, and must have the same. {_flip(2)}",
        15,
    ),
    Check(
        "d0_sign",
        "Track_cov1 is mostly positive, so Track_d0 has the opposite sign to LCIO's, in which the perigee is"
        f" (-d0 sin phi, d0 cos phi). {_flip(0)}",
        15,
    ),
    Check(
        "z0_sign",
        "Track_cov13 is mostly positive, so Track_z0 has the opposite sign to the z of the perigee."
        f" {_flip(3)}",
        15,
    ),
    Check(
        "beam_spot",
        "the tracks mostly miss the beam spot. BeamSpot_x and the others, or chain.beam_spot, must be in mm"
        " and right for these events. Leave the branches out, or set chain.beam_spot.size=null",
        10,
    ),
    Check(
        "primary_z",
        "in most events no collision is within 0.2 mm of PV_z. It must be in mm, or be left out",
        5,
    ),
    Check(
        "no_primary",
        "in most events hardly any tracks meet. Track_d0 and Track_z0 must be in mm, and their variances in"
        " mm^2",
        10,
    ),
    *(
        Check(
            f"{name}_lifetime",
            f"most displaced tracks seem to come from behind the primary vertex, so Track_{name} has the"
            " opposite sign to LCIO's, in which the perigee is (-d0 sin phi, d0 cos phi, z0). Change its"
            " sign",
            60,
            0.6,
        )
        for name in ("d0", "z0")
    ),
    Check(
        "no_leptons",
        "Track_lepton is always 0, but the model was trained with leptons. If their identity is not known,"
        " give -1 or leave it out (--set input.leptons=false)",
        2000,
        1,
    ),
    *(
        check
        for name, remedy in (
            ("ionisation", "It must have the units and the calibration of the training files"),
            ("time", "It must be in ns since the collision, and Track_path in mm"),
        )
        for check in (
            Check(
                f"no_{name}",
                f"the model was trained with Track_{name}, and no track has it. Add it, or train with"
                f" --set input.{name}=false",
                30,
                1,
            ),
            Check(f"odd_{name}", f"Track_{name} is mostly over 3 errors from a pion's. {remedy}", 30, 0.6),
        )
    ),
)

BRANCHES = Check("branches", "a branch that a user has added is unfilled, or in other units", 0)
"""Made in Python, by `flavtag.ranges`."""

NAMES = tuple(check.name for check in (*CHECKS, BRANCHES))
