"""What the chain gives back, stage by stage."""

from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag.events import Floats, Integers

INPUTS = (
    "JointProbRPhi",
    "JointProbZ",
    "D0Significance1",
    "D0Significance2",
    "Z0Significance1",
    "Z0Significance2",
    "Momentum1",
    "Momentum2",
    "NumTracksInVertices",
    "DecayLength",
    "DecayLengthSignificance",
    "RawMomentum",
    "PTCorrectedMass",
    "SecondaryVertexProbability",
    "NumVertices",
    "JetEnergy",
)
"""The tag inputs under LCFIVertex's names, in mm and GeV."""

TAGS = ("btag", "ctag", "bctag")
PROBABILITIES, PASS = "probabilities", "pass"
"""The outputs that a model may have beside ``tags``."""


class Use(IntFlag):
    """What became of a track."""

    BROKEN = 1
    """A parameter is impossible or a sentinel, or the covariance is unusable. No other flag is set."""
    PRIMARY_FIT = 2
    """Kept by the fit of the event's primary vertex."""
    VERTEXING = 4
    """Selected for the vertex finder."""
    INPUTS = 8
    """Selected for the tag inputs."""
    VETOED = 16
    """One of a pair that looks like a K0S decay or a photon conversion."""
    ATTACHED = 32
    """Counted in the vertex momentum and mass."""
    PILE_UP = 64
    """From another collision, and left out. No other flag is set."""


@dataclass(frozen=True)
class Vertices:
    """Fitted vertices.

    Attributes
    ----------
    position : (vertices, 3), in mm
    covariance : (vertices, 3, 3), in mm^2
    chi2 : (vertices,)
    n_tracks : (vertices,)
    """

    position: Floats
    covariance: Floats
    chi2: Floats
    n_tracks: Integers


@dataclass(frozen=True)
class Reconstruction:
    """Everything between the tracks and the networks, in the order of the events' own jets and tracks.

    Attributes
    ----------
    use : (tracks,)
        The `Use` flags of each track.
    impact, significance : (tracks, 2)
        Signed r-phi and z impact parameters in mm, and their significances; NaN unless `Use.INPUTS` is set.
    primary : Vertices
        One for each event.
    secondary : Vertices
        Jet j has ``secondary_offsets[j]:secondary_offsets[j + 1]``, the nearest to the primary first.
    vertex : (tracks,)
        The vertex that a track joined in its jet: 0 the primary, 1 the first secondary, ...; -1 none.
    inputs : (jets, len(INPUTS))
        A jet that cannot be tagged, because its momentum or the field cannot be right, has NumVertices 0.
    vertex_charge : (jets, 2)
        Under the b and the c hypothesis.
    """

    use: Integers
    impact: Floats
    significance: Floats
    primary: Vertices
    secondary: Vertices
    secondary_offsets: Integers
    vertex: Integers
    inputs: NDArray[np.float32]
    vertex_charge: Integers

    def input(self, name: str) -> NDArray[np.float32]:
        """The column of `inputs` that has this name."""
        return self.inputs[:, INPUTS.index(name)]

    @property
    def n_vertices(self) -> Integers:
        """The vertices of each jet, the primary included; 0 where the jet cannot be tagged."""
        return self.input("NumVertices").astype(np.int32)


@dataclass(frozen=True)
class Tagged:
    """The tags of each jet, and how they came about.

    Attributes
    ----------
    tags : (jets, 3)
        In the order of `TAGS`; NaN, which passes no cut, where the jet cannot be tagged.
    far_out : (jets,)
        Whether an input lies far outside the range that the model was trained on.
    probabilities, passes : arrays of shape (jets,)
        By class and by working point.
    """

    reconstruction: Reconstruction
    tags: NDArray[np.float32]
    far_out: NDArray[np.bool_]
    probabilities: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    passes: dict[str, NDArray[np.bool_]] = field(default_factory=dict)

    @property
    def untagged(self) -> NDArray[np.bool_]:
        """Which jets could not be tagged."""
        return np.asarray(np.isnan(next(iter(self.probabilities.values()), self.tags[:, 0])))

    def columns(self) -> dict[str, NDArray[Any]]:
        """All that is said of each jet, under the names that ``hltml flav score`` writes."""
        b_charge, c_charge = self.reconstruction.vertex_charge.T.copy()
        return {
            **dict(zip(TAGS, self.tags.T.copy(), strict=True)),
            **{f"p_{name}": values for name, values in self.probabilities.items()},
            **{f"pass_{name}": values for name, values in self.passes.items()},
            "n_vertices": self.reconstruction.n_vertices,
            "b_vertex_charge": b_charge,
            "c_vertex_charge": c_charge,
            "far_out": self.far_out,
        }
