"""The settings of the chain. The defaults are those of LCFIVertex in ILD production; lengths are in mm."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
)

from flavtag.checks import NAMES
from flavtag.records import IONISATION_KNOTS, MAX_EXTRAS
from nn_core.settings import Strict

Fraction = Annotated[float, Field(gt=0, lt=1)]
Size = Annotated[float, Field(ge=0, le=1e4)]


class Selection(Strict):
    """Which tracks a stage sees. Impact parameters are measured from the fitted primary vertex."""

    max_d0: PositiveFloat = 20.0
    """In mm."""
    max_z0: PositiveFloat = 20.0
    """In mm."""
    min_pt: NonNegativeFloat = 0.1
    """In GeV."""


class HitRule(Strict):
    """A track needs one of these counts. A count that the file lacks is taken as met."""

    vertex: NonNegativeInt = 3
    """A track needs so many hits in the vertex detector,"""
    forward: NonNegativeInt = 3
    """or so many in the forward disks,"""
    tpc: NonNegativeInt = 20
    """or so many in the TPC."""


class PrimaryFit(Strict):
    """The fit of each event's primary vertex."""

    max_distance: PositiveFloat = 50.0
    """The largest d0, and the largest distance of z0 from the event's median."""
    min_probability: Fraction = 0.01
    """The worst tracks are dropped until the fit is this probable."""


class BeamSpot(Strict):
    """Where the beams collide, for events that do not say. It constrains the primary vertex."""

    centre: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0, 0, 0)
    """Its x, y and z."""
    size: tuple[Size, Size, Size] | None = None
    """Its widths in x, y and z. Without them there is no constraint."""


class PileUp(Strict):
    """What is done in an event with several collisions."""

    beam_size: PositiveFloat = 0.02
    """The width of the beam spot in x and y, for events that do not give it."""
    max_distance: PositiveFloat = 3.0
    """A track whose z0 sin(theta) is further from the primary vertex is left out."""


class Vertexing(Selection):
    """The ZVRES vertex finder."""

    max_d0: PositiveFloat = 10.0
    """In mm."""
    max_d0_error: PositiveFloat = 0.5
    """In mm."""
    primary_size: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.005, 0.005, 0.02)
    """Widths in x, y and z that are added to the errors of the fitted primary vertex."""
    primary_weight: PositiveFloat = 1.0
    """Of the primary vertex against a track, in the vertex function."""
    angle_weight: NonNegativeFloat = 0.125
    """Per GeV of jet energy and square radian from the jet axis."""
    pair_chi2: PositiveFloat = 10.0
    """The most for a track of a two-track candidate."""
    trim_chi2: PositiveFloat = 10.0
    """The most for a track of a final vertex."""
    resolver_cut: Fraction = 0.6
    """Two maxima are apart if the vertex function between them falls below this share of the lower."""


Shape = tuple[PositiveFloat, NonNegativeFloat, PositiveFloat, NonNegativeFloat, PositiveFloat]


class Resolution(Strict):
    """How the significances of prompt tracks are distributed, for the joint probabilities."""

    rphi: Shape = (0.943512, 0.191583, 0.334776, 0.168117, 0.0196978)
    """A share erfc(s / (sqrt(2) p0)) + p1 exp(-p2 s) + p3 exp(-p4 s), normalised, lies above s."""
    z: Shape = (1.09571, 0.220066, 0.292588, 0.15417, 0.0251253)
    """Likewise for the significances in z. Training fits both to the negative ones."""


class HadronResponse(Strict):
    """How the detector sees pions, kaons and protons. Training fits it; a width of 0 means unused."""

    ionisation: tuple[FiniteFloat, ...] = Field(
        default=(0.0,) * IONISATION_KNOTS, min_length=IONISATION_KNOTS, max_length=IONISATION_KNOTS
    )
    """log(ionisation times beta squared), at log(beta gamma) = -1, -0.5, ..., 6.5."""
    ionisation_spread: NonNegativeFloat = 0
    """Relative, beyond each track's own error."""
    time_offset: FiniteFloat = 0
    """In ns."""
    time_resolution: NonNegativeFloat = 0
    """In ns."""


Branches = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(max_length=MAX_EXTRAS),
]


def _known_check(name: str) -> str:
    if name not in NAMES:
        raise ValueError(f"the checks are {', '.join(NAMES)}")
    return name


class ChainSettings(Strict):
    """Everything that decides how tracks become tag inputs. A trained model carries its own."""

    hits: HitRule = HitRule()
    primary: PrimaryFit = PrimaryFit()
    beam_spot: BeamSpot = BeamSpot()
    pile_up: PileUp = PileUp()
    vertexing: Vertexing = Vertexing()
    inputs: Selection = Selection()
    resolution: Resolution = Resolution()
    neutrals: bool = False
    """Whether the track tagger is shown the jets' neutral particles."""
    hadrons: HadronResponse = HadronResponse()
    jet_branches: Branches = ()
    """Further inputs of the track tagger: branches with a value for each jet, or for each event."""
    track_branches: Branches = ()
    """Likewise, with a value for each track."""
    skip_checks: tuple[Annotated[str, AfterValidator(_known_check)], ...] = ()
    """Checks of units and conventions that an unusual detector or sample fails although it is right."""
